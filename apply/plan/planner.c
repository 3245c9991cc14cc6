#include "apply/plan/planner.h"

#include "apply/plan/expectations.h"
#include "apply/plan/sets.h"
#include "dataplane/base/lsn.h"
#include "dataplane/message/row.h"
#include "dataplane/value/text.h"
#include "store/control/schema.h"

enum {
    BATCH_CHANGE_LIMIT = 100000,
    BATCH_BYTE_LIMIT = 32 << 20,
    /* The batch being planned counts as this many: its messages, its rows, and its parameters. */
    PLANNING_SHARES = 3,
    STAMP_MEMORY_DIVISOR = 32,
    STAMP_MEMORY_LIMIT = 16 << 20,
    /* Up to this many changes, one round trip less is worth a costlier statement for each. */
    CHECKED_CHANGE_LIMIT = 6,
    /* To find a row, the server walks every version of it that the same transaction has made. So
     * unfolded changes to a hot row, or a trigger's, would take quadratic time without a limit. */
    UNFOLDED_CHANGE_LIMIT = 1000,
    /* How many target transactions a table is taken care with. */
    CARE_TURNS = 100,
    /* A larger row goes by itself, so that no array nears the server's limit of 1 GB. */
    FOLDED_ROW_LIMIT = 1 << 20,
};

enum form {
    FORM_BINARY = 1,
    FORM_TEXT = 2
};

/* The rows waiting for one target table. Its descriptor can change in mid-batch, so this belongs to
 * the name, and holds rows of one descriptor at a time. */
struct waiting {
    struct fold fold;
    struct route *route;
    bool listed;
    struct table_history history;
    uint64_t counted_turn;
    uint64_t careful_until;
    /* Once any of its values is text: for each column, the forms (of enum form) that it holds. */
    struct buffer forms;
};

struct planned_table {
    struct route route;
    struct waiting *waiting;
    GArray *key_columns; /* Of size_t. */
    uint64_t claimed_in; /* The last batch that has a claim on it. */
};

struct planner {
    GPtrArray *tables;
    GHashTable *waiting_by_name;
    unsigned statement_count;
    struct statement *empty_tables;
    struct dependencies *dependencies;
    struct key_checks *key_checks;
    size_t byte_limit;
    unsigned turn_tables;
    size_t turn_unfolded;
    bool defers;     /* What it has written is judged only at the commit. */
    bool continuing; /* The target transaction began with an earlier batch. */

    uint64_t position; /* Of the last change's transaction, and its number there. */
    uint64_t ordinal;

    struct batch *batch;
    uint64_t batch_number;
    GPtrArray *listed; /* Of struct waiting, in the order first touched. */
    GPtrArray *held;   /* The messages that folded rows point into. */
    struct arena arena;
    GString *truncated; /* The tables of the TRUNCATE being read. */
    struct step truncate_step;
    size_t changes;
    size_t bytes;
    bool reports_keys; /* Its foreign keys' checks refer to its changes, and so cannot wait. */

    bool has_text; /* Of the change being added. */
    struct slice old_fields[TABLE_COLUMN_LIMIT];
    struct slice new_fields[2 * TABLE_COLUMN_LIMIT]; /* And what is expected. */
};

static void free_table(void *item)
{
    struct planned_table *table = item;
    route_free(&table->route);
    g_array_unref(table->key_columns);
    g_free(table);
}

static void free_waiting(void *item)
{
    fold_free(&((struct waiting *)item)->fold);
    buffer_free(&((struct waiting *)item)->forms);
    g_free(item);
}

struct planner *planner_new(uint64_t memory, unsigned agents)
{
    struct planner *planner = g_new0(struct planner, 1);
    planner->tables = g_ptr_array_new_with_free_func(free_table);
    planner->waiting_by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_waiting);
    planner->empty_tables =
        statement_new("", CONTROL_EMPTY_TABLES_SQL, (const Oid[]){TEXT_TYPE, 0});
    planner->dependencies = dependencies_new(
        agents > 1 ? MIN(memory / STAMP_MEMORY_DIVISOR, (uint64_t)STAMP_MEMORY_LIMIT) : 0);
    planner->byte_limit = MIN(memory / (agents + PLANNING_SHARES), (uint64_t)BATCH_BYTE_LIMIT);
    planner->key_checks = key_checks_new();
    planner->batch = batch_new();
    planner->batch_number = 1;
    planner->listed = g_ptr_array_new();
    planner->held = g_ptr_array_new_with_free_func(message_release);
    planner->truncated = g_string_new(NULL);
    return planner;
}

void planner_free(struct planner *planner)
{
    if (planner == NULL)
        return;
    batch_free(planner->batch);
    g_ptr_array_unref(planner->listed);
    g_ptr_array_unref(planner->held);
    g_string_free(planner->truncated, TRUE);
    arena_free(&planner->arena);
    statement_free(planner->empty_tables);
    dependencies_free(planner->dependencies);
    key_checks_free(planner->key_checks);
    g_hash_table_unref(planner->waiting_by_name);
    g_ptr_array_unref(planner->tables);
    g_free(planner);
}

struct planned_table *planner_adopt(struct planner *planner, struct binding *binding)
{
    struct planned_table *table = g_new0(struct planned_table, 1);
    route_init(&table->route, binding, &planner->statement_count);
    table->key_columns = g_array_new(FALSE, FALSE, sizeof(size_t));
    for (size_t index = 0; index < binding->table->shape.column_count; index++) {
        if (binding->columns[index].key)
            g_array_append_val(table->key_columns, index);
    }
    table->waiting = g_hash_table_lookup(planner->waiting_by_name, binding->label);
    if (table->waiting == NULL) {
        table->waiting = g_new0(struct waiting, 1);
        fold_init(&table->waiting->fold);
        table->waiting->fold.seed = binding->oid;
        g_hash_table_insert(planner->waiting_by_name, g_strdup(binding->label), table->waiting);
    }
    g_ptr_array_add(planner->tables, table);
    return table;
}

static void write_fold(struct planner *planner, struct waiting *waiting, bool checked)
{
    waiting->forms.size = 0;
    if (waiting->fold.rows->len == 0)
        return;
    dependencies_judge_fold(planner->dependencies, &waiting->history, waiting->route->binding,
                            &waiting->fold);
    sets_write(waiting->route, &waiting->fold, checked, planner->batch);
    fold_clear(&waiting->fold);
}

static void write_waiting(struct planner *planner, struct waiting *waiting)
{
    write_fold(planner, waiting, false);
}

static void write_all_waiting(struct planner *planner, bool checked)
{
    for (unsigned index = 0; index < planner->listed->len; index++) {
        struct waiting *waiting = planner->listed->pdata[index];
        write_fold(planner, waiting, checked);
        waiting->listed = false;
    }
    g_ptr_array_set_size(planner->listed, 0);
}

/* Tables that refer to one another can be truncated only together. */
static void write_truncate(struct planner *planner)
{
    if (planner->truncated->len == 0)
        return;
    pg_put_text(batch_add(planner->batch, planner->truncate_step), planner->truncated->str);
    g_string_truncate(planner->truncated, 0);
}

/* Returns whether it took the step. */
static bool write_emptying(struct planner *planner, struct step step, int64_t commit_time)
{
    g_autofree char *time = value_time_text(commit_time);
    g_autofree char *time_sql = g_strdup_printf("'%s'", time);
    g_autofree char *position = g_strdup_printf("'" LSN_FORMAT "'", LSN_PARTS(step.position));
    g_autofree char *sql = statement_emptying_sql(step.binding, position, time_sql);
    if (sql == NULL)
        return false;
    struct statement *statement = statement_new("", sql, NULL);
    g_ptr_array_add(planner->batch->own_statements, statement);
    step.statement = statement;
    write_truncate(planner);
    batch_add(planner->batch, step);
    return true;
}

static void add_truncate(struct planner *planner, const struct planned_table *table,
                         const struct transaction *transaction, const struct source_change *kept)
{
    const struct step step = {.statement = planner->empty_tables,
                              .expected_rows = ANY_ROW_COUNT,
                              .late = true,
                              .binding = table->route.binding,
                              .kind = CHANGE_TRUNCATE,
                              .position = transaction->position,
                              .change = kept};
    write_all_waiting(planner, false);
    dependencies_hold_back(planner->dependencies);
    dependencies_judge_change(planner->dependencies, &table->waiting->history);
    if (write_emptying(planner, step, transaction->commit_time))
        return;
    if (step.position != planner->truncate_step.position)
        write_truncate(planner);
    pg_list_add(planner->truncated, step.binding->sql_name);
    planner->truncate_step = step;
    if (step.binding->rules.among_peers) /* Each table is judged by itself. */
        write_truncate(planner);
}

static bool split_fields(struct planner *planner, struct slice row, size_t count,
                         bool may_be_unchanged, struct slice *fields)
{
    if (!row_split(row, count, fields))
        return false;
    for (size_t index = 0; index < count; index++) {
        if (!may_be_unchanged && field_word(fields[index]) == FIELD_UNCHANGED)
            return false;
        if (!field_is_text(fields[index]))
            continue;
        planner->has_text = true;
        struct slice text = field_value(fields[index]);
        if (memchr(text.bytes, 0, text.size) != NULL) /* libpq would stop there. */
            return false;
    }
    return true;
}

/* Fills in what the source left out because it had not changed: the old key, or a large key. */
static bool read_row_change(struct planner *planner, const struct planned_table *table,
                            const struct change *change, struct row_change *row)
{
    size_t count = table->route.binding->table->shape.column_count;
    bool has_old = change->old_kind != OLD_ROW_ABSENT;
    bool has_new = change->kind != CHANGE_DELETE;
    planner->has_text = false;
    if ((has_old && !split_fields(planner, change->old_row, count, false, planner->old_fields)) ||
        (has_new && !split_fields(planner, change->new_row, count, change->kind == CHANGE_UPDATE,
                                  planner->new_fields)))
        return false;
    row->old_fields = has_old ? planner->old_fields : planner->new_fields;
    row->new_fields = has_new ? planner->new_fields : planner->old_fields;
    row->old_is_full = change->old_kind == OLD_ROW_FULL;
    for (unsigned place = 0; has_new && place < table->key_columns->len; place++) {
        size_t index = g_array_index(table->key_columns, size_t, place);
        if (field_word(planner->new_fields[index]) != FIELD_UNCHANGED)
            continue;
        if (!has_old)
            return false;
        planner->new_fields[index] = planner->old_fields[index];
    }
    return change->kind == CHANGE_INSERT || table->key_columns->len > 0 || row->old_is_full;
}

static bool keeps_key(const struct planned_table *table, const struct row_change *row)
{
    for (unsigned place = 0; row->old_fields != row->new_fields && place < table->key_columns->len;
         place++) {
        size_t index = g_array_index(table->key_columns, size_t, place);
        if (!slice_equal(row->old_fields[index], row->new_fields[index]))
            return false;
    }
    return true;
}

static struct slice key_of(struct planner *planner, const struct planned_table *table,
                           const struct slice *fields)
{
    const size_t *columns = (const size_t *)table->key_columns->data;
    if (table->key_columns->len == 1)
        return fields[columns[0]];
    size_t size = 0;
    for (unsigned place = 0; place < table->key_columns->len; place++)
        size += fields[columns[place]].size;
    uint8_t *key = arena_allocate(&planner->arena, size);
    uint8_t *at = key;
    for (unsigned place = 0; place < table->key_columns->len; place++)
        at = mempcpy(at, fields[columns[place]].bytes, fields[columns[place]].size);
    return (struct slice){key, size};
}

static uint8_t form_of(struct slice field)
{
    if (field_word(field) >= FIELD_UNCHANGED)
        return 0;
    return field_is_text(field) ? FORM_TEXT : FORM_BINARY;
}

/* An array holds values of one form, and a key in two forms would be taken for two rows. So a value
 * in another form than those before it makes them go first. */
static void keep_forms_apart(struct planner *planner, struct waiting *waiting,
                             const struct slice *fields)
{
    size_t count = fold_width(&waiting->fold);
    bool agree = waiting->forms.size > 0;
    for (size_t index = 0; agree && index < count; index++) {
        waiting->forms.bytes[index] |= form_of(fields[index]);
        agree = waiting->forms.bytes[index] != (FORM_BINARY | FORM_TEXT);
    }
    if (agree)
        return;
    write_waiting(planner, waiting);
    for (size_t index = 0; index < count; index++)
        put_u8(&waiting->forms, form_of(fields[index]));
}

static bool try_to_fold(struct planner *planner, struct planned_table *table,
                        const struct row_change *row, struct message *holder)
{
    const struct binding *binding = table->route.binding;
    struct waiting *waiting = table->waiting;
    if (row->kind != CHANGE_INSERT &&
        (!binding->by_key || !keeps_key(table, row) ||
         waiting->careful_until > dependencies_turn(planner->dependencies)))
        return false;
    if (waiting->route != &table->route) {
        write_waiting(planner, waiting);
        waiting->route = &table->route;
        waiting->fold.compares = binding->rules.compares;
        waiting->fold.overwrites = binding->overwrites;
        waiting->fold.column_count = binding->table->shape.column_count;
    }
    if (planner->has_text || waiting->forms.size > 0)
        keep_forms_apart(planner, waiting, row->new_fields);
    if (!waiting->listed)
        g_ptr_array_add(planner->listed, waiting);
    waiting->listed = true;
    if (planner->held->len == 0 || planner->held->pdata[planner->held->len - 1] != holder) {
        g_ptr_array_add(planner->held, message_retain(holder));
        planner->bytes += holder->size;
    }
    planner->bytes += sizeof(struct folded_row) + fold_width(&waiting->fold) * sizeof(struct slice);
    struct slice key =
        binding->by_key ? key_of(planner, table, row->new_fields) : (struct slice){0};
    return fold_add(&waiting->fold, &planner->arena, row->kind, binding->by_key ? &key : NULL,
                    row->new_fields);
}

static void count_table(struct planner *planner, struct waiting *waiting)
{
    uint64_t turn = dependencies_turn(planner->dependencies);
    planner->turn_tables += waiting->counted_turn != turn;
    waiting->counted_turn = turn;
}

/* A replay must fail in source order, and a trigger must see all that came before, and no more. */
static void write_alone(struct planner *planner, struct planned_table *table,
                        struct row_change *row, bool row_by_row)
{
    if (table->route.binding->observed)
        write_all_waiting(planner, false);
    write_waiting(planner, table->waiting);
    if (row_by_row || table->route.binding->observed)
        dependencies_hold_back(planner->dependencies);
    row->late = dependencies_judge_change(planner->dependencies, &table->waiting->history);
    route_write_change(&table->route, row, planner->batch);
    planner->turn_unfolded++;
}

static const struct source_change *keep_change(struct planner *planner, struct source_change kept,
                                               const struct change *change,
                                               const struct transaction *transaction)
{
    kept.kind = change->kind;
    kept.position = transaction->position;
    kept.xid = transaction->xid;
    kept.commit_time = transaction->commit_time;
    kept.version = transaction->version;
    if (change->kind != CHANGE_TRUNCATE) {
        kept.old_kind = change->old_kind;
        kept.old_row = change->old_row;
        kept.new_row = change->new_row;
    }
    planner->bytes += sizeof kept + kept.old_row.size + kept.new_row.size;
    return batch_keep(planner->batch, &kept, change->holder);
}

void planner_skip(struct planner *planner, struct table *table, struct planned_table *planned,
                  const struct change *change, const struct transaction *transaction)
{
    struct route *route = planned != NULL ? &planned->route : NULL;
    const struct source_change skipped = {.table = table, .route = route, .skipped = true};
    write_truncate(planner);
    dependencies_hold_back(planner->dependencies);
    planner->changes++;
    planner->batch->guarded = true;
    batch_add(planner->batch,
              (struct step){.late = true,
                            .binding = route != NULL ? route->binding : NULL,
                            .kind = change->kind,
                            .position = transaction->position,
                            .change = keep_change(planner, skipped, change, transaction)});
}

/* NULL for a TRUNCATE. A batch that goes row by row is judged change by change instead. */
static void claim(struct planner *planner, struct planned_table *table,
                  const struct row_change *row, uint64_t version)
{
    const struct binding *binding = table->route.binding;
    planner->batch->self_checking = false;
    if (table->claimed_in != planner->batch_number)
        expectations_claim_table(binding, version, planner->batch);
    table->claimed_in = planner->batch_number;
    expectations_claim(binding, row, version, planner->batch);
    planner->bytes += sizeof(struct claim);
}

static bool read_by_rules(struct planner *planner, const struct planned_table *table,
                          const struct change *change, struct row_change *row, struct error *error)
{
    const struct binding *binding = table->route.binding;
    if (!read_row_change(planner, table, change, row))
        return fail(error, ERROR_OPERATOR,
                    "a change to %s at " LSN_FORMAT
                    " does not match its descriptor; " FIX_SAME_RELEASE,
                    binding->label, LSN_PARTS(row->position));
    if (!binding->rules.needs_old_rows)
        return true;
    if (change->kind != CHANGE_INSERT && !row->old_is_full)
        return fail(error, ERROR_OPERATOR,
                    "a change to %s at " LSN_FORMAT " lacks the old values that tell a conflict; "
                    "give the table REPLICA IDENTITY FULL where it was made, and `tailrace skip` "
                    "the transaction",
                    binding->label, LSN_PARTS(row->position));
    expectations_set(binding, row, planner->new_fields);
    return true;
}

/* Row by row, a transaction commits alone, so that it can be written again for its suspects. */
static void watch_keys(struct planner *planner, struct planned_table *table,
                       const struct row_change *row)
{
    const struct bound_rules *rules = &table->route.binding->rules;
    if (rules->references == NULL)
        return;
    planner->batch->self_checking = false;
    planner->defers |= row->source != NULL && !rules->among_peers;
    planner->reports_keys |= row->source != NULL && rules->among_peers;
    if (!row->checks_keys)
        key_checks_add(planner->key_checks, &table->route, row, planner->ordinal);
}

bool planner_add(struct planner *planner, struct planned_table *table, const struct change *change,
                 const struct transaction *transaction, bool row_by_row, struct error *error)
{
    uint64_t position = transaction->position;
    const struct binding *binding = table->route.binding;
    bool claims = binding->rules.among_peers && !row_by_row;
    planner->changes++;
    planner->ordinal = position == planner->position ? planner->ordinal + 1 : 1;
    planner->position = position;
    planner->defers |= binding->defers;
    count_table(planner, table->waiting);
    struct source_change source = {.table = binding->table, .route = &table->route};
    if (change->kind == CHANGE_TRUNCATE) {
        planner->batch->ends_counts |= binding->rules.counts;
        if (claims)
            claim(planner, table, NULL, transaction->version);
        add_truncate(planner, table, transaction,
                     row_by_row ? keep_change(planner, source, change, transaction) : NULL);
        return true;
    }
    write_truncate(planner);
    struct row_change row = {.kind = change->kind, .position = position};
    if (!read_by_rules(planner, table, change, &row, error))
        return false;
    planner->batch->ends_counts |= binding->rules.counts && expectations_end_row(binding, &row);
    if (claims)
        claim(planner, table, &row, transaction->version);
    if (row_by_row) {
        source.suspect = key_checks_is_suspect(planner->key_checks, position, planner->ordinal);
        row.checks_keys = source.suspect;
        row.source = keep_change(planner, source, change, transaction);
    }
    watch_keys(planner, table, &row);
    bool foldable = !row_by_row && !binding->observed &&
                    change->old_row.size + change->new_row.size < FOLDED_ROW_LIMIT;
    if (!foldable || !try_to_fold(planner, table, &row, change->holder))
        write_alone(planner, table, &row, row_by_row);
    return true;
}

bool planner_is_full(const struct planner *planner)
{
    return planner->changes >= BATCH_CHANGE_LIMIT ||
           planner->bytes + planner->batch->parameters.size >= planner->byte_limit;
}

bool planner_should_commit(const struct planner *planner)
{
    return planner_is_full(planner) || planner->defers ||
           planner->turn_tables >= BATCH_TABLE_LIMIT ||
           planner->turn_unfolded >= UNFOLDED_CHANGE_LIMIT;
}

struct batch *planner_take(struct planner *planner, bool commits)
{
    struct batch *batch = planner->batch;
    batch->self_checking &= commits && !planner->continuing;
    write_all_waiting(planner, batch->self_checking && planner->changes <= CHECKED_CHANGE_LIMIT);
    write_truncate(planner);
    uint64_t checked =
        key_checks_write(planner->key_checks, commits || planner->reports_keys, batch);
    dependencies_note_key_checks(planner->dependencies, checked);
    batch->commits = commits;
    batch->tables = planner->turn_tables;
    g_ptr_array_set_size(planner->held, 0);
    arena_reset(&planner->arena);
    planner->changes = 0;
    planner->bytes = 0;
    planner->reports_keys = false;
    planner->batch = batch_new();
    planner->batch_number++;
    planner->continuing = !commits;
    if (commits) {
        planner->turn_tables = 0;
        planner->turn_unfolded = 0;
        planner->defers = false;
        dependencies_end_turn(planner->dependencies);
    }
    return batch;
}

void planner_note_commit(struct planner *planner)
{
    dependencies_commit(planner->dependencies);
}

void planner_rewind(struct planner *planner)
{
    batch_free(planner_take(planner, true));
    dependencies_rewind(planner->dependencies);
    planner->position = 0;
}

void planner_take_care(struct planner *planner, const struct binding *binding, bool within)
{
    struct waiting *waiting = g_hash_table_lookup(planner->waiting_by_name, binding->label);
    waiting->history.wary_until = dependencies_turn(planner->dependencies) + CARE_TURNS;
    if (within)
        waiting->careful_until = waiting->history.wary_until;
}

struct key_checks *planner_key_checks(const struct planner *planner)
{
    return planner->key_checks;
}

struct late_rows planner_take_late_rows(struct planner *planner)
{
    return dependencies_take_late_rows(planner->dependencies);
}
