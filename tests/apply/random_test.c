/* Random changes on a few hot rows, against a model: whatever is folded, overlapped, replayed or
 * interrupted, the target must pass only through states that the model had, and end in its last. */
#include <inttypes.h>

#include "dataplane/base/clock.h"
#include "dataplane/base/lsn.h"
#include "tests/apply/rig.h"

enum {
    KEYS = 12,
    CODES = 14
};

struct model_row {
    bool present;
    int code; /* Unique. */
    int doc;
};

struct model {
    GRand *random;
    struct rig *rig;
    struct table *table;
    struct table *log; /* Gives every batch something to write early. */
    bool keyless;
    struct table *padding; /* If set, some transactions come in pieces, a batch for each. */
    struct model_row rows[KEYS];
};

static int pick(struct model *model, int limit)
{
    return g_rand_int_range(model->random, 0, limit);
}

static int free_code(struct model *model, int own_key)
{
    for (;;) {
        int code = pick(model, CODES);
        bool taken = false;
        for (int key = 0; key < KEYS; key++)
            taken |= key != own_key && model->rows[key].present && model->rows[key].code == code;
        if (!taken)
            return code;
    }
}

static char *row_text(int key, const struct model_row *row, bool doc_unchanged)
{
    return doc_unchanged ? g_strdup_printf("%d,%d,U", key, row->code)
                         : g_strdup_printf("%d,%d,%d", key, row->code, row->doc);
}

static void change_row(struct model *model, int key)
{
    struct model_row *row = &model->rows[key];
    g_autofree char *old_row =
        model->keyless ? row_text(key, row, false) : g_strdup_printf("%d,N,N", key);
    if (row->present && pick(model, 4) == 0) {
        rig_change(model->rig, CHANGE_DELETE, model->table, old_row, NULL);
        row->present = false;
        return;
    }
    bool inserting = !row->present;
    bool keeps_doc = !inserting && pick(model, 2) == 0;
    struct model_row next = {true,
                             inserting || pick(model, 6) == 0 ? free_code(model, key) : row->code,
                             keeps_doc ? row->doc : pick(model, 1000)};
    int next_key = pick(model, KEYS);
    if (inserting || model->rows[next_key].present || pick(model, 3) != 0)
        next_key = key;
    g_autofree char *new_row = row_text(next_key, &next, keeps_doc);
    bool logs_old = !inserting && (model->keyless || next_key != key);
    rig_change(model->rig, inserting ? CHANGE_INSERT : CHANGE_UPDATE, model->table,
               logs_old ? old_row : NULL, new_row);
    row->present = false;
    model->rows[next_key] = next;
}

static void end_piece(struct model *model)
{
    g_autofree char *row = g_strnfill(LOG_MESSAGE_TARGET_SIZE, 'p');
    rig_change(model->rig, CHANGE_INSERT, model->padding, NULL, row);
}

static char *write_transaction(struct model *model)
{
    rig_begin(model->rig);
    g_autofree char *entry = g_strdup_printf("%" PRIu64, model->rig->position);
    rig_change(model->rig, CHANGE_INSERT, model->log, NULL, entry);
    for (int count = 1 + pick(model, 4); count > 0; count--) {
        if (model->padding != NULL && pick(model, 25) == 0)
            end_piece(model);
        if (pick(model, 150) != 0) {
            change_row(model, pick(model, KEYS));
            continue;
        }
        log_writer_truncate(model->rig->writer, model->table);
        memset(model->rows, 0, sizeof model->rows);
    }
    rig_commit(model->rig);
    GString *state = g_string_new(NULL);
    for (int key = 0; key < KEYS; key++) {
        if (model->rows[key].present)
            g_string_append_printf(state, " %d,%d,%d", key, model->rows[key].code,
                                   model->rows[key].doc);
    }
    return g_string_free(state, FALSE);
}

/* Returns false if an uncommitted TRUNCATE is in the way: this thread is the one to commit it. */
static bool check_target(PGconn *reader, GHashTable *states)
{
    g_autoptr(PGresult) seen =
        PQexec(reader, "SET lock_timeout = '20ms'; SELECT position, (SELECT string_agg(format("
                       "' %s,%s,%s', id, code, btrim(doc::text, '{}')), '' ORDER BY id) FROM t)"
                       " FROM tailrace.progress");
    if (PQntuples(seen) == 0)
        return false;
    void *position = GSIZE_TO_POINTER(lsn_parse(PQgetvalue(seen, 0, 0)));
    cr_assert_str_eq(PQgetvalue(seen, 0, 1), (const char *)g_hash_table_lookup(states, position));
    return true;
}

static void step_or_interrupt(struct model *model)
{
    struct rig *rig = model->rig;
    if (!rig->running)
        rig_start(rig);
    if (pick(model, 25) == 0)
        apply_interrupt(rig->apply);
    for (int steps = pick(model, pick(model, 2) == 0 ? 40 : 4); steps > 0 && rig->running;
         steps--) {
        rig->time_gained += (uint64_t)pick(model, 30) * MILLISECOND;
        if (!rig_step(rig))
            cr_assert_eq(rig->outcome.kind, APPLY_INTERRUPTED, "%s", rig->outcome.error.text);
    }
}

/* Returns the number of replays, yields and retries. */
static uint64_t run_model_within(const char *schema, const char *columns, bool little_memory)
{
    struct model model = {.random = g_rand_new_with_seed(test_seed()),
                          .rig = little_memory ? rig_new_within(schema, LOG_MESSAGE_TARGET_SIZE)
                                               : rig_new(schema),
                          .keyless = strstr(columns, "key") == NULL};
    struct rig *rig = model.rig;
    sql_run(rig->target, "ALTER DATABASE target SET deadlock_timeout = '20ms';"
                         "CREATE TABLE log (position int PRIMARY KEY);"
                         "CREATE TABLE padding (mass text)");
    model.padding = little_memory ? rig_table(rig, "padding", "mass:text") : NULL;
    model.table = rig_table(rig, "t", columns);
    model.log = rig_table(rig, "log", "position:int4:key");
    PGconn *reader = sql_connect(rig->target);
    g_autoptr(GHashTable) states = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_hash_table_insert(states, GSIZE_TO_POINTER(rig->position), g_strdup(""));
    for (int round = 0; round < (test_full() ? 3000 : 250); round++) {
        for (int count = 1 + pick(&model, 12); count > 0; count--) {
            char *state = write_transaction(&model);
            g_hash_table_insert(states, GSIZE_TO_POINTER(rig->position), state);
        }
        log_writer_flush(rig->writer);
        rig_publish(rig);
        step_or_interrupt(&model);
        check_target(reader, states);
    }
    while (!rig_apply(rig))
        cr_assert_eq(rig->outcome.kind, APPLY_INTERRUPTED, "%s", rig->outcome.error.text);
    while (!check_target(reader, states))
        cr_assert(PQstatus(reader) == CONNECTION_OK &&
                      strstr(PQerrorMessage(reader), "lock") != NULL,
                  "%s", PQerrorMessage(reader));
    cr_assert_gt(rig_count(rig, overlaps), 0);
    uint64_t setbacks = rig_count(rig, replays) + rig_count(rig, yields) + rig_count(rig, retries);
    PQfinish(reader);
    g_rand_free(model.random);
    rig_free(rig);
    return setbacks;
}

static uint64_t run_model(const char *schema, const char *columns)
{
    return run_model_within(schema, columns, false);
}

Test(random_apply, transactions_of_several_batches_stand_in_line_like_others)
{
    cr_assert_gt(run_model_within("CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE, doc text)",
                                  "id:int4:key code:int4 doc:text", true),
                 0);
}

Test(random_apply, with_a_key_alone_no_order_is_ever_wrong)
{
    cr_assert_eq(run_model("CREATE TABLE t (id int PRIMARY KEY, code int, doc text)",
                           "id:int4:key code:int4 doc:text"),
                 0);
}

Test(random_apply, unique_values_change_hands_by_replays)
{
    cr_assert_gt(run_model("CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE, doc text)",
                           "id:int4:key code:int4 doc:text"),
                 0);
}

Test(random_apply, excluded_values_change_hands_by_replays)
{
    cr_assert_gt(
        run_model("CREATE TABLE t (id int PRIMARY KEY, code int, doc text, EXCLUDE (code WITH =))",
                  "id:int4:key code:int4 doc:text"),
        0);
}

Test(random_apply, array_columns_and_identity_columns)
{
    run_model("CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,"
              " code int GENERATED ALWAYS AS IDENTITY, doc int[])",
              "id:int4:key code:int4 doc:_int4");
}

Test(random_apply, a_table_with_no_key)
{
    cr_assert_eq(
        run_model("CREATE TABLE t (id int NOT NULL, code int, doc text); CREATE INDEX ON t (id)",
                  "id:int4 code:int4 doc:text"),
        0);
}

Test(random_apply, a_partitioned_target_with_no_index_on_the_key)
{
    cr_assert_eq(run_model("CREATE TABLE t (id int, code int, doc text) PARTITION BY RANGE (id);"
                           "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (6);"
                           "CREATE TABLE high PARTITION OF t DEFAULT",
                           "id:int4:key code:int4 doc:text"),
                 0);
}
