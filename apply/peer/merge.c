#include "apply/peer/merge.h"

#include "apply/peer/clash.h"
#include "apply/peer/ruling.h"
#include "store/control/marker.h"

#define REFUSED_SQLSTATE "TR004"

enum {
    /* Of one write, while local ones keep getting in its way. */
    TRY_LIMIT = 4
};

struct merge {
    struct bench *bench;
    GPtrArray *fields;     /* Of struct source_rows, for each step; NULL where it has none. */
    GHashTable *rows;      /* Of struct merged_row. */
    GPtrArray *tables;     /* Of arrays of those, in the order first touched. */
    GHashTable *by_table;  /* The same arrays, by binding. */
    GHashTable *unwritten; /* The changes that were left out. */
    GArray *claims;        /* Of the writes that no lock protected. */
    bool deletes;
};

static const struct binding *binding_of(const struct source_change *change)
{
    return change->route->binding;
}

/* ---- Locking ---- */

static struct merged_row *find_row(struct merge *merge, const struct binding *binding,
                                   const struct slice *key)
{
    const struct merged_row new = {identity_of_row(binding->table, binding->rules.identity, key),
                                   binding, key, false};
    struct merged_row *row = g_hash_table_lookup(merge->rows, &new);
    if (row != NULL)
        return row;
    row = g_memdup2(&new, sizeof new);
    g_hash_table_add(merge->rows, row);
    GPtrArray *table = g_hash_table_lookup(merge->by_table, binding);
    if (table == NULL) {
        g_ptr_array_add(merge->tables, table = g_ptr_array_new());
        g_hash_table_insert(merge->by_table, (void *)binding, table);
    }
    g_ptr_array_add(table, row);
    return row;
}

static void list_rows(struct merge *merge)
{
    const struct batch *batch = merge->bench->batch;
    for (unsigned number = 0; number < batch->steps->len; number++) {
        const struct step *step = batch_step(batch, number);
        bool is_keyed = step->binding != NULL && step->binding->rules.among_peers &&
                        step->binding->by_key && step->kind != CHANGE_TRUNCATE;
        struct source_rows *rows = is_keyed ? source_change_rows(step->change) : NULL;
        g_ptr_array_add(merge->fields, rows);
        if (rows == NULL)
            continue;
        const struct merged_row *old =
            rows->old_fields != NULL ? find_row(merge, step->binding, rows->old_fields) : NULL;
        const struct merged_row *new =
            rows->new_fields != NULL ? find_row(merge, step->binding, rows->new_fields) : NULL;
        merge->deletes |= old != NULL && old != new;
    }
}

void merge_lock(struct bench *bench, const struct merged_row *row)
{
    route_ask_for_row(bench_route(bench, row->binding), VERB_LOCK, row->key, bench->part);
}

/* Table by table, as the application's own transactions most likely go. */
static bool lock_rows(struct merge *merge)
{
    struct bench *bench = merge->bench;
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    for (unsigned index = 0; index < merge->tables->len; index++)
        g_ptr_array_extend(rows, merge->tables->pdata[index], NULL, NULL);
    for (unsigned index = 0; index < rows->len; index++)
        merge_lock(bench, rows->pdata[index]);
    if (!bench_run(bench))
        return false;
    for (unsigned index = 0; index < rows->len; index++)
        ((struct merged_row *)rows->pdata[index])->is_present =
            batch_step(bench->done, index)->answer != NULL;
    return true;
}

/* ---- Writing ---- */

static void add_change(struct bench *bench, const struct source_change *source,
                       enum change_kind kind, const struct slice *fields)
{
    const struct row_change change = {.kind = kind,
                                      .old_fields = fields,
                                      .new_fields = fields,
                                      .position = source->position,
                                      .late = true,
                                      .source = source};
    route_write_change(bench_route(bench, binding_of(source)), &change, bench->part);
}

void merge_bury(struct bench *bench, const struct source_change *cause, const struct slice *key)
{
    const struct binding *binding = binding_of(cause);
    struct identity row = identity_of_row(binding->table, binding->rules.identity, key);
    bench_signal(bench, MARKER_BURIAL, identity_text(row).text);
    add_change(bench, cause, CHANGE_DELETE, key);
    g_hash_table_add(bench->buried, g_memdup2(&row, sizeof row));
}

static void add_deltas(struct bench *bench, const struct merged_write *write, bool overwrites)
{
    const struct binding *binding = write->row->binding;
    struct route *route = bench_route(bench, binding);
    for (size_t index = 0; index < route->column_count; index++) {
        const struct bound_column *column = &binding->columns[index];
        bool is_plain = column->written && !column->key && !column->always_identity;
        route_set_usage(route, index, column->counter || (overwrites && is_plain), column->key);
        if (column->counter && write->kind == CHANGE_UPDATE)
            route_add_check(route, index);
    }
    struct buffer *parameters = batch_add(
        bench->part,
        (struct step){.statement = route_statement(route, VERB_MERGE, MANNER_ROW, bench->part),
                      .expected_rows = 1,
                      .late = true,
                      .binding = binding,
                      .kind = write->change->kind,
                      .position = write->change->position,
                      .change = write->change});
    route_put_fields(route, USAGE_WRITE, write->new_fields, parameters);
    route_put_fields(route, USAGE_MATCH, write->new_fields, parameters);
    route_put_fields(route, USAGE_CHECK, write->old_fields, parameters);
}

static void add_write(struct bench *bench, const struct merged_write *write, enum ruling ruling)
{
    if (ruling == RULING_MERGE || ruling == RULING_ADD)
        add_deltas(bench, write, ruling == RULING_MERGE);
    else if (ruling == RULING_BURY)
        merge_bury(bench, write->change, write->old_fields);
    else if (ruling == RULING_DELETE)
        add_change(bench, write->change, CHANGE_DELETE, write->old_fields);
    else
        add_change(bench, write->change, ruling == RULING_INSERT ? CHANGE_INSERT : CHANGE_UPDATE,
                   write->new_fields);
}

/* Its own burial has no version yet, and will have one above all. */
static enum ruling judge(const struct merge *merge, const struct merged_write *write)
{
    struct seat *seat = merge->bench->seat;
    const struct bound_rules *rules = &write->row->binding->rules;
    struct situation situation = {.kind = write->kind,
                                  .given = seat_stamp(seat, write->change->version),
                                  .known = seat_find(seat, write->row->identity),
                                  .truncated = seat_find(seat, rules->identity).tombstone,
                                  .is_present = write->row->is_present,
                                  .counts = rules->counts};
    if (g_hash_table_contains(merge->bench->buried, write->row))
        return write->kind == CHANGE_DELETE ? RULING_NOTHING : RULING_LOSE;
    enum ruling ruling = ruling_on(&situation);
    situation.is_settled = ruling == RULING_WAIT && seat_is_settled(seat, write->change->version);
    return situation.is_settled ? ruling_on(&situation) : ruling;
}

static bool changes_only_counters(const struct merged_write *write)
{
    const struct binding *binding = write->row->binding;
    for (size_t index = 0; index < binding->table->shape.column_count; index++) {
        if (binding->columns[index].written && !binding->columns[index].counter &&
            !slice_equal(write->old_fields[index], write->new_fields[index]))
            return false;
    }
    return write->kind == CHANGE_UPDATE;
}

static bool record_ruling(struct merge *merge, const struct merged_write *write, enum ruling ruling)
{
    static const struct exception records[RULING_BURY + 1] = {
        [RULING_LOSE] = {.reason = REASON_OLDER_VERSION,
                         .state = EXCEPTION_KEPT,
                         .message = "another node has made a later write to the row"},
        [RULING_MISS] = {.reason = REASON_NOT_FOUND,
                         .state = EXCEPTION_KEPT,
                         .message = "another node has deleted the row, and its counters with it"},
        [RULING_ADD] = {.reason = REASON_OLDER_VERSION,
                        .state = EXCEPTION_KEPT,
                        .message = "another node has made a later write to the row, so only the "
                                   "changes to its counters were added"},
        [RULING_BURY] = {.reason = REASON_CHECK_FAILED,
                         .state = EXCEPTION_FORCED,
                         .message =
                             "another node has made a later write to the row, which is lost, "
                             "since in a table with counters a delete always wins"},
    };
    if (records[ruling].reason == NULL || (ruling == RULING_ADD && changes_only_counters(write)) ||
        (ruling != RULING_BURY && !g_hash_table_add(merge->unwritten, (void *)write->change)))
        return true;
    return bench_record(merge->bench, write->change, records[ruling]);
}

static void note_written(struct merge *merge, const struct merged_write *write, enum ruling ruling)
{
    const struct claim claim = {write->row->identity, write->change->version, false};
    if (ruling == RULING_INSERT)
        g_array_append_val(merge->claims, claim);
    write->row->is_present = write->kind != CHANGE_DELETE;
}

/* Unless the batch is wary, a step only waits in the part, and its failure is the order's. */
static bool begin_trial(struct bench *bench)
{
    return !bench->batch->is_wary || bench_save(bench);
}

static enum trial end_trial(struct bench *bench)
{
    return bench->batch->is_wary ? bench_try(bench) : TRIAL_PASSED;
}

static bool merge_write(struct merge *merge, const struct merged_write *write)
{
    struct bench *bench = merge->bench;
    for (unsigned tries = 1;; tries++) {
        enum ruling ruling = judge(merge, write);
        if (ruling == RULING_WAIT)
            return bench_fail(bench, write->change, AGENT_LATER_SQLSTATE, "it may be early");
        if (!record_ruling(merge, write, ruling))
            return false;
        if (ruling < RULING_INSERT)
            return true;
        if (!begin_trial(bench))
            return false;
        add_write(bench, write, ruling);
        enum trial trial = end_trial(bench);
        if (trial == TRIAL_PASSED)
            note_written(merge, write, ruling);
        if (trial != TRIAL_REFUSED)
            return trial == TRIAL_PASSED;
        bool is_lost = tries == TRY_LIMIT || !pg_is_clash(bench->event.sqlstate);
        if (is_lost ? !bench_excuse(bench, write->change)
                    : !clash_settle(bench, write, merge->rows, &is_lost))
            return false;
        if (is_lost) {
            g_hash_table_add(merge->unwritten, (void *)write->change);
            return true;
        }
    }
}

static bool merge_keyed(struct merge *merge, const struct source_change *change,
                        const struct source_rows *rows)
{
    const struct slice *old = rows->old_fields;
    const struct slice *new = rows->new_fields;
    struct merged_row *former = old != NULL ? find_row(merge, binding_of(change), old) : NULL;
    struct merged_row *row = new != NULL ? find_row(merge, binding_of(change), new) : NULL;
    if (row != NULL && row == former)
        return merge_write(merge, &(struct merged_write){change, CHANGE_UPDATE, row, old, new});
    return (former == NULL ||
            merge_write(merge, &(struct merged_write){change, CHANGE_DELETE, former, old, old})) &&
           (row == NULL ||
            merge_write(merge, &(struct merged_write){change, CHANGE_INSERT, row, new, new}));
}

static bool write_as_planned(struct bench *bench, unsigned number)
{
    if (!begin_trial(bench))
        return false;
    batch_copy_step(bench->part, bench->batch, number);
    enum trial trial = end_trial(bench);
    return trial == TRIAL_REFUSED ? bench_excuse(bench, batch_step(bench->batch, number)->change)
                                  : trial == TRIAL_PASSED;
}

/* It cannot keep the rows that are later than it, since nothing says which those are. */
static bool merge_truncate(struct merge *merge, unsigned number)
{
    struct bench *bench = merge->bench;
    const struct source_change *change = batch_step(bench->batch, number)->change;
    const struct claim claim = {binding_of(change)->rules.identity, change->version, false};
    struct row_version known = seat_find(bench->seat, claim.row);
    stamp given = seat_stamp(bench->seat, change->version);
    if (stamp_beats(known.tombstone, given))
        return true;
    if (stamp_beats(known.latest, given))
        return bench_fail(bench, change, REFUSED_SQLSTATE,
                          "another node has written to the table since, and the two cannot be "
                          "merged; after a skip, `tailrace repair` makes the peers equal");
    const GPtrArray *rows = g_hash_table_lookup(merge->by_table, binding_of(change));
    for (unsigned index = 0; rows != NULL && index < rows->len; index++)
        ((struct merged_row *)rows->pdata[index])->is_present = false;
    g_array_append_val(merge->claims, claim);
    batch_copy_step(bench->part, bench->batch, number);
    return true;
}

static bool merge_keyless(struct merge *merge, unsigned number)
{
    struct bench *bench = merge->bench;
    const struct source_change *change = batch_step(bench->batch, number)->change;
    const struct claim claim = {binding_of(change)->rules.identity, change->version, true};
    if (change->kind != CHANGE_INSERT) {
        bench_fail(bench, change, REFUSED_SQLSTATE,
                   "among peers a table without a primary key takes only inserts; give it one");
        return bench_excuse(bench, change);
    }
    if (stamp_beats(seat_find(bench->seat, claim.row).tombstone,
                    seat_stamp(bench->seat, change->version)))
        return record_ruling(merge, &(struct merged_write){.change = change}, RULING_LOSE);
    g_array_append_val(merge->claims, claim);
    return write_as_planned(bench, number);
}

static bool merge_step(struct merge *merge, unsigned number)
{
    const struct step *step = batch_step(merge->bench->batch, number);
    if (step->asks)
        return true;
    if (merge->fields->pdata[number] != NULL)
        return merge_keyed(merge, step->change, merge->fields->pdata[number]);
    if (!step->binding->rules.among_peers)
        return write_as_planned(merge->bench, number);
    return step->kind == CHANGE_TRUNCATE ? merge_truncate(merge, number)
                                         : merge_keyless(merge, number);
}

/* ---- The batch ---- */

static bool record_orphan(struct bench *bench, const struct step *check)
{
    g_autofree char *message = g_strdup_printf(
        "it has broken the foreign key \"%s\", since %s here; peers do not enforce them, so mend "
        "that on any one",
        check->reference->name,
        check->reference->is_parent ? "the row still had children" : "the row had no parent");
    return bench_record(bench, check->change,
                        (struct exception){.reason = REASON_ORPHAN,
                                           .state = EXCEPTION_FORCED,
                                           .sqlstate = "23503",
                                           .message = message});
}

static bool report_orphans(struct merge *merge)
{
    struct bench *bench = merge->bench;
    unsigned before = bench->part->steps->len;
    for (unsigned number = 0; number < bench->batch->steps->len; number++) {
        const struct step *step = batch_step(bench->batch, number);
        if (step->asks && !g_hash_table_contains(merge->unwritten, step->change))
            batch_copy_step(bench->part, bench->batch, number);
    }
    if (bench->part->steps->len == before)
        return true;
    bool sound = bench_run(bench);
    g_autoptr(GArray) breaches = g_array_new(FALSE, FALSE, sizeof(struct step));
    for (unsigned number = before; sound && number < bench->done->steps->len; number++) {
        if (batch_step(bench->done, number)->answer != NULL)
            g_array_append_val(breaches, *batch_step(bench->done, number));
    }
    for (unsigned index = 0; sound && index < breaches->len; index++)
        sound = record_orphan(bench, &g_array_index(breaches, struct step, index));
    return sound;
}

static bool vouch(struct merge *merge)
{
    struct bench *bench = merge->bench;
    if (merge->claims->len == 0)
        return true;
    if (!bench_await_barrier(bench))
        return false;
    if (seat_upholds(bench->seat, merge->claims))
        return true;
    agent_fail(&bench->event, AGENT_AGAIN_SQLSTATE, "a local write has crossed it");
    return false;
}

/* A delete of a row that is not there locks nothing, so the floor must come before the look. */
static bool merge_all(struct merge *merge)
{
    struct bench *bench = merge->bench;
    list_rows(merge);
    bool sound = (!merge->deletes || bench_await_barrier(bench)) && lock_rows(merge) &&
                 bench_await_barrier(bench);
    for (unsigned number = 0; sound && number < bench->batch->steps->len; number++)
        sound = merge_step(merge, number);
    if (!sound || !report_orphans(merge) || !vouch(merge))
        return false;
    bench->part->commits = bench->batch->commits;
    return bench_run(bench);
}

bool merge_batch(struct bench *bench)
{
    g_autoptr(GPtrArray) fields = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) rows = identity_set_new();
    g_autoptr(GPtrArray) tables = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GHashTable) by_table = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) unwritten = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) claims = g_array_new(FALSE, FALSE, sizeof(struct claim));
    return merge_all(
        &(struct merge){bench, fields, rows, tables, by_table, unwritten, claims, false});
}
