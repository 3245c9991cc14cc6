#include "tests/apply/rig.h"

#include <inttypes.h>

#include "apply/agent/pg_agent.h"
#include "dataplane/base/clock.h"
#include "dataplane/message/row.h"
#include "store/control/schema.h"

enum {
    START = 1000,
    INCARNATION = 7,
    INT4_TYPE = 23
};

struct rig *rig_new(const char *schema)
{
    return rig_new_within(schema, 256 << 20);
}

struct rig *rig_new_within(const char *schema, uint64_t memory)
{
    struct rig *rig = g_new0(struct rig, 1);
    rig->target = server_create_database(server_new(), "target");
    g_autofree char *control = control_schema_sql("postgres");
    sql_run(rig->target, "%s %s; INSERT INTO tailrace.progress VALUES ('c', 's', 0, %d, 1, '0/%X')",
            control, schema, INCARNATION, START);
    rig->database = (struct database){.node = "west", .connection_string = rig->target};
    rig->key = (struct progress_key){"c", "s"};
    struct error error;
    rig->queue = queue_open(
        &(struct queue_options){scratch_path("queue"), "test", UINT64_MAX, NULL}, &error);
    cr_assert_not_null(rig->queue, "%s", error.text);
    rig->apply =
        apply_new(&(struct apply_options){.cursor = queue_cursor(rig->queue, "apply", NULL),
                                          .source = "east",
                                          .agents = RIG_AGENTS,
                                          .memory = memory,
                                          .key = &rig->key});
    queue_start(rig->queue);
    rig->position = START;
    rig->writer = log_writer_new(INCARNATION, START);
    rig->tables = g_ptr_array_new_with_free_func(table_release);
    return rig;
}

void rig_free(struct rig *rig)
{
    apply_free(rig->apply);
    queue_close(rig->queue);
    pg_close(rig->control);
    log_writer_free(rig->writer);
    apply_outcome_clear(&rig->outcome);
    g_ptr_array_unref(rig->tables);
    g_free(rig);
}

struct table *rig_table(struct rig *rig, const char *name, const char *columns)
{
    g_auto(GStrv) words = g_strsplit(columns, " ", -1);
    struct column described[16];
    size_t count = 0;
    for (; words[count] != NULL; count++) {
        char *rest = words[count];
        const char *column = strsep(&rest, ":");
        const char *type = strsep(&rest, ":");
        described[count] = (struct column){
            column, {"pg_catalog", type}, -1, rest != NULL ? COLUMN_KEY : 0, 0, .recipe = NULL};
    }
    struct table *table = table_new(&(struct table_shape){
        .name = {"public", name}, .columns = described, .column_count = count});
    g_ptr_array_add(rig->tables, table);
    return table;
}

void rig_begin(struct rig *rig)
{
    rig->position += 10;
    log_writer_begin(rig->writer, &(struct transaction){.position = rig->position,
                                                        .commit_time = clock_wall(),
                                                        .origin = ""});
}

void rig_commit(struct rig *rig)
{
    log_writer_commit(rig->writer);
}

static void put_value(struct buffer *row, const char *type, const char *value, bool as_text)
{
    if (strcmp(value, "N") == 0 || strcmp(value, "U") == 0) {
        put_be32(row, value[0] == 'N' ? FIELD_NULL : FIELD_UNCHANGED);
        return;
    }
    size_t start = field_begin(row);
    if (as_text) {
        put_bytes(row, value, strlen(value));
        field_end_text(row, start);
        return;
    }
    const uint32_t array_of_one[] = {1, 0, INT4_TYPE, 1, 1, sizeof(uint32_t)};
    for (size_t index = 0; type[0] == '_' && index < G_N_ELEMENTS(array_of_one); index++)
        put_be32(row, array_of_one[index]);
    if (strcmp(type, "text") == 0)
        put_bytes(row, value, strlen(value));
    else
        put_be32(row, (uint32_t)g_ascii_strtoll(value, NULL, 10));
    field_end(row, start);
}

static void put_row(struct buffer *row, const struct table *table, const char *values, bool as_text)
{
    g_auto(GStrv) words = g_strsplit(values != NULL ? values : "", as_text ? "\t" : ",", -1);
    for (size_t index = 0; words[index] != NULL; index++)
        put_value(row, table->shape.columns[index].type.name, words[index], as_text);
}

void rig_change(struct rig *rig, enum change_kind kind, struct table *table, const char *old_row,
                const char *new_row)
{
    enum old_row old_kind =
        (table->shape.columns[0].flags & COLUMN_KEY) != 0 ? OLD_ROW_KEY : OLD_ROW_FULL;
    struct buffer *row =
        log_writer_begin_row(rig->writer, kind, table, old_row != NULL ? old_kind : OLD_ROW_ABSENT);
    put_row(row, table, old_row, rig->as_text);
    log_writer_new_row(rig->writer);
    put_row(row, table, new_row, rig->as_text);
    cr_assert(log_writer_end_row(rig->writer));
}

void rig_write(struct rig *rig, enum change_kind kind, struct table *table, const char *old_row,
               const char *new_row)
{
    rig_begin(rig);
    rig_change(rig, kind, table, old_row, new_row);
    rig_commit(rig);
}

void rig_publish(struct rig *rig)
{
    struct appender *appender = queue_appender(rig->queue);
    while (log_writer_ready(rig->writer)) {
        if (appender_has_room(appender))
            appender_append_log(appender, log_writer_take(rig->writer));
    }
}

static struct agent *connect_agent(struct rig *rig)
{
    struct error error;
    struct agent *agent = pg_agent_new(&rig->database, &rig->key, rig->epoch, false, &error);
    cr_assert_not_null(agent, "%s", error.text);
    return agent;
}

void rig_start(struct rig *rig)
{
    struct error error;
    struct progress progress = {0};
    pg_close(rig->control);
    rig->control = pg_connect(&rig->database, PG_MODE_SQL, "control", &error);
    cr_assert(rig->control != NULL && progress_claim(rig->control, &rig->key, &progress, &error),
              "%s", error.text);
    rig->epoch = progress.epoch;
    apply_start(rig->apply, connect_agent(rig),
                &(struct apply_terms){.incarnation = progress.incarnation,
                                      .anchor.position = progress.position});
    apply_outcome_clear(&rig->outcome);
    rig->running = true;
}

bool rig_step(struct rig *rig)
{
    struct stage stage = apply_stage(rig->apply);
    if (stage.poll(stage.self, clock_now() + rig->time_gained) == 0)
        halt_pause(NULL, 50 * MICROSECOND);
    if (apply_collect(rig->apply, &rig->outcome))
        rig->running = false;
    if (rig->running && apply_wants_agent(rig->apply)) {
        apply_hire(rig->apply, rig->refuses_agents ? NULL : connect_agent(rig));
        rig->refusals += rig->refuses_agents;
    }
    struct table *question = rig->running ? apply_question(rig->apply) : NULL;
    if (question != NULL) {
        struct binding *binding = NULL;
        struct error error;
        cr_assert_neq(binding_new(rig->control, question, false, &binding, &error), FIT_UNKNOWN,
                      "%s", error.text);
        apply_answer(rig->apply, binding, 0);
    }
    return rig->running;
}

void rig_await(struct rig *rig, const char *condition)
{
    PGconn *watcher = sql_connect(rig->target);
    uint64_t deadline = clock_now() + TEST_PATIENCE_SECONDS * SECOND;
    do {
        cr_assert(rig_step(rig), "%s", rig->outcome.error.text);
        cr_assert_lt(clock_now(), deadline, "never true: %s", condition);
    } while (sql_session_value(watcher, "SELECT %s", condition)[0] != 't');
    PQfinish(watcher);
}

void rig_await_counter(struct rig *rig, const struct counter *watched, uint64_t least)
{
    uint64_t deadline = clock_now() + TEST_PATIENCE_SECONDS * SECOND;
    while (counter_read(watched) < least) {
        cr_assert(rig_step(rig), "%s", rig->outcome.error.text);
        cr_assert_lt(clock_now(), deadline, "a count stays below %" PRIu64, least);
    }
}

bool rig_apply(struct rig *rig)
{
    log_writer_flush(rig->writer);
    rig_publish(rig);
    if (!rig->running)
        rig_start(rig);
    uint64_t deadline = clock_now() + TEST_PATIENCE_SECONDS * SECOND;
    while (rig_count(rig, position) < log_writer_position(rig->writer)) {
        if (clock_now() > deadline)
            test_abort("apply is stuck");
        if (!rig_step(rig))
            break;
    }
    return rig_count(rig, position) >= log_writer_position(rig->writer);
}

void rig_apply_all(struct rig *rig)
{
    cr_assert(rig_apply(rig), "%s", rig->outcome.error.text);
}

const char *rig_rows(struct rig *rig, const char *table)
{
    return sql_value(rig->target, "SELECT string_agg(r::text, ' ' ORDER BY r) FROM %s r", table);
}
