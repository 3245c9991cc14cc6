#include "tests/capture/rig.h"

#include "capture/physical/checkpoint.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/lsn.h"
#include "dataplane/message/log_reader.h"
#include "dataplane/message/row.h"

static bool has_room(struct appender *appender)
{
    return !atomic_load(&((struct rig *)appender)->full);
}

static void append(struct appender *appender, struct message *message, struct log_mark mark)
{
    struct rig *rig = (struct rig *)appender;
    pthread_mutex_lock(&rig->lock);
    g_ptr_array_add(rig->messages, message);
    if (mark.last)
        rig->position = mark.through;
    if (mark.last && !atomic_load(&rig->stalled)) {
        rig->durable = mark.through;
        rig->durable_count = rig->messages->len;
    }
    pthread_mutex_unlock(&rig->lock);
}

static uint64_t read_locked(const struct appender *appender, const uint64_t *field)
{
    struct rig *rig = (struct rig *)appender;
    pthread_mutex_lock(&rig->lock);
    uint64_t value = *field;
    pthread_mutex_unlock(&rig->lock);
    return value;
}

static uint64_t position(const struct appender *appender)
{
    return read_locked(appender, &((const struct rig *)appender)->position);
}

static uint64_t durable_position(const struct appender *appender)
{
    return read_locked(appender, &((const struct rig *)appender)->durable);
}

struct rig *rig_new(struct server *server, const char *tables)
{
    static const struct appender_operations operations = {has_room, append, position,
                                                          durable_position, NULL};
    struct error error;
    struct rig *rig = g_new0(struct rig, 1);
    rig->appender.operations = &operations;
    pthread_mutex_init(&rig->lock, NULL);
    rig->messages = g_ptr_array_new_with_free_func(message_release);
    rig->server = server;
    rig->plan = (struct log_plan){.source = LOG_SOURCE_FILES, .slot = "tailrace_test"};
    rig->source = server_connection_string(server, "postgres");
    rig->database = (struct database){.node = "east", .connection_string = rig->source};
    rig->database.state = state_open(scratch_path("data%p", (void *)server), &error);
    rig->selection = selection_new(tables, NULL, &error);
    cr_assert(rig->database.state != NULL && rig->selection != NULL, "%s", error.text);
    sql_run(rig->source, "SELECT pg_create_physical_replication_slot('tailrace_test', true)");
    return rig;
}

void rig_free(struct rig *rig)
{
    rig_stop(rig);
    state_close(rig->database.state);
    selection_free(rig->selection);
    g_ptr_array_unref(rig->messages);
    g_free(rig);
}

void rig_launch(struct rig *rig)
{
    rig->halt = halt_new();
    rig->database.halt = rig->halt;
    rig->runner = runner_new("capture", RUNNER_UNPINNED);
    rig->capture = capture_new(&(struct capture_options){
        .memory_limit = CAPTURE_USUAL_MEMORY,
        .cluster = "shop",
        .database = &rig->database,
        .plan = &rig->plan,
        .incarnation = 7,
        .selections = (const struct selection *const *)&rig->selection,
        .selection_count = 1,
        .retained_limit = rig->retained_limit,
        .audit_interval = rig->audit_interval,
        .queue = &rig->appender,
        .waker = runner_waker(rig->runner),
    });
    runner_add(rig->runner, capture_stage(rig->capture));
    struct error error;
    cr_assert(runner_start(rig->runner, &error));
    capture_start(rig->capture);
}

static void keep_waiting(struct rig *rig, uint64_t since, bool problems_pass, const char *what)
{
    struct error problem;
    health_read(capture_health(rig->capture), &problem);
    if ((problem.kind == ERROR_OPERATOR && !problems_pass) ||
        clock_now() - since > TEST_PATIENCE_SECONDS * SECOND)
        cr_assert_fail("waited in vain for %s; capture says \"%s\"", what, problem.text);
    halt_pause(NULL, 2 * MILLISECOND);
}

void rig_start(struct rig *rig)
{
    rig_launch(rig);
    for (uint64_t since = clock_now(); counter_read(&capture_counters(rig->capture)->ready) == 0;)
        keep_waiting(rig, since, false, "readiness");
}

void rig_stop(struct rig *rig)
{
    if (rig->capture == NULL)
        return;
    halt_raise(rig->halt);
    runner_stop(rig->runner);
    capture_free(g_steal_pointer(&rig->capture));
    runner_free(rig->runner);
    halt_free(rig->halt);
    rig->database.halt = NULL;
}

void rig_lose_tail(struct rig *rig)
{
    g_ptr_array_set_size(rig->messages, (int)rig->durable_count);
    rig->position = rig->durable;
    atomic_store(&rig->stalled, false);
}

static uint64_t commit_marker(struct rig *rig)
{
    return lsn_parse(
        sql_value(rig->source, "SELECT pg_logical_emit_message(true, 'tailrace', 'wait')"));
}

void rig_catch_up(struct rig *rig)
{
    uint64_t marker = commit_marker(rig);
    for (uint64_t since = clock_now(); position(&rig->appender) <= marker;)
        keep_waiting(rig, since, false, "the marker");
}

void rig_await_checkpoint(struct rig *rig)
{
    uint64_t marker = commit_marker(rig);
    struct checkpoint checkpoint = {0};
    for (uint64_t since = clock_now(); checkpoint.place.position <= marker;) {
        bool found = false;
        struct error error;
        keep_waiting(rig, since, false, "a checkpoint");
        if (!checkpoint_load(rig->database.state, &checkpoint, &found, &error))
            cr_assert_fail("%s", error.text);
    }
}

enum error_kind rig_await_problem(struct rig *rig, const char *text)
{
    struct error problem;
    for (uint64_t since = clock_now();;) {
        if (health_read(capture_health(rig->capture), &problem) &&
            strstr(problem.text, text) != NULL)
            return problem.kind;
        keep_waiting(rig, since, true, text);
    }
}

void rig_show_value(GString *text, struct slice value)
{
    for (size_t index = 0; index < value.size; index++) {
        if (g_ascii_isprint(value.bytes[index]))
            g_string_append_c(text, (char)value.bytes[index]);
        else
            g_string_append_printf(text, "\\%02x", value.bytes[index]);
    }
}

/* Without generated columns, which the server's decoder leaves out. */
static void show_row(GString *text, const char *label, const struct table *table, struct slice row)
{
    struct reader reader = reader_of(row);
    const char *separator = "";
    g_string_append_printf(text, " %s(", label);
    for (size_t index = 0; index < table->shape.column_count; index++) {
        struct slice field = read_field(&reader);
        if (reader.failed || (table->shape.columns[index].flags & COLUMN_GENERATED) != 0)
            continue;
        g_string_append(text, separator);
        separator = ",";
        if (field_word(field) >= FIELD_UNCHANGED)
            g_string_append_c(text, field_word(field) == FIELD_NULL ? '~' : '?');
        rig_show_value(text, field_value(field));
    }
    g_string_append(text, reader_finished(&reader) ? ")" : " MALFORMED)");
}

static void show_change(GString *text, const struct table *table, const struct change *change)
{
    static const char *const kinds[] = {
        [CHANGE_INSERT] = "insert",     [CHANGE_UPDATE] = "update", [CHANGE_DELETE] = "delete",
        [CHANGE_TRUNCATE] = "truncate", [CHANGE_RELOAD] = "reload", [CHANGE_GONE] = "gone",
    };
    g_string_append_printf(text, "%s %s.%s", kinds[change->kind], table->shape.name.schema,
                           table->shape.name.name);
    if (change->kind == CHANGE_RELOAD || change->kind == CHANGE_GONE)
        g_string_append_printf(text, " %s", change->reason);
    if (change->kind <= CHANGE_DELETE && change->old_kind != OLD_ROW_ABSENT)
        show_row(text, change->old_kind == OLD_ROW_KEY ? "key" : "old", table, change->old_row);
    if (change->kind <= CHANGE_UPDATE)
        show_row(text, "", table, change->new_row);
    g_string_append_c(text, '\n');
}

static void show_message(GString *text, struct log_reader *reader)
{
    struct change change;
    struct error error;
    enum log_step step;
    while ((step = log_reader_next(reader, &change, &error)) == LOG_STEP_CHANGE) {
        if (change.kind != CHANGE_BEGIN) {
            struct table *table = table_decode(log_reader_table(reader, change.table));
            show_change(text, table, &change);
            table_release(table);
        } else if (change.transaction.origin[0] != '\0') {
            g_string_append_printf(text, "from %s\n", change.transaction.origin);
        }
    }
    cr_assert_eq(step, LOG_STEP_END, "%s", error.text);
}

/* Also checks that the intervals leave no gap and repeat nothing. */
const char *rig_queued(struct rig *rig)
{
    GString *text = g_string_new(NULL);
    size_t whole = 0;
    uint64_t through = 0;
    struct log_reader reader = {0};
    struct error error;
    pthread_mutex_lock(&rig->lock);
    for (unsigned index = 0; index < rig->messages->len; index++) {
        struct log_header header;
        cr_assert(log_header_read(rig->messages->pdata[index], &header, &error));
        cr_assert(through == 0 || header.after == through);
        if (header.piece == 0) {
            g_string_truncate(text, whole);
            log_reader_clear(&reader);
        }
        if (header.through > rig->reported) {
            cr_assert(log_reader_open(&reader, rig->messages->pdata[index], &error));
            show_message(text, &reader);
        }
        if ((header.flags & LOG_MORE) == 0) {
            through = header.through;
            whole = text->len;
        }
    }
    pthread_mutex_unlock(&rig->lock);
    log_reader_clear(&reader);
    rig->reported = through;
    return scratch_keep(g_string_free(g_string_truncate(text, whole), FALSE));
}

const char *rig_changes(struct rig *rig)
{
    rig_catch_up(rig);
    return rig_queued(rig);
}

GPtrArray *rig_take_durable(struct rig *rig)
{
    GPtrArray *taken = g_ptr_array_new_with_free_func(message_release);
    pthread_mutex_lock(&rig->lock);
    for (; rig->durable_count > 0; rig->durable_count--)
        g_ptr_array_add(taken, g_ptr_array_steal_index(rig->messages, 0));
    pthread_mutex_unlock(&rig->lock);
    return taken;
}

void rig_expect(struct rig *rig, const char *sql, const char *changes)
{
    sql_run(rig->source, "%s", sql);
    const char *captured = rig_changes(rig);
    cr_expect_str_eq(captured, changes, "after %s\ncaptured:\n%sexpected:\n%s", sql, captured,
                     changes);
}

static void show_shape(GString *text, const struct table_shape *shape)
{
    g_string_truncate(text, 0);
    for (size_t index = 0; index < shape->column_count; index++) {
        const struct column *column = &shape->columns[index];
        g_string_append_printf(text, "%s%s:%s.%s:%d:%u", index > 0 ? " " : "", column->name,
                               column->type.schema, column->type.name, column->type_modifier,
                               column->flags);
    }
    for (size_t index = 0; index < shape->ancestor_count; index++)
        g_string_append_printf(text, " < %s", shape->ancestors[index].name);
}

const char *rig_descriptor(struct rig *rig, const char *table)
{
    GString *text = g_string_new(NULL);
    struct error error;
    pthread_mutex_lock(&rig->lock);
    for (unsigned index = 0; index < rig->messages->len; index++) {
        struct log_reader reader = {0};
        cr_assert(log_reader_open(&reader, rig->messages->pdata[index], &error));
        for (uint32_t number = 0; number < log_reader_table_count(&reader); number++) {
            struct table *found = table_decode(log_reader_table(&reader, number));
            if (strcmp(found->shape.name.name, table) == 0)
                show_shape(text, &found->shape);
            table_release(found);
        }
        log_reader_clear(&reader);
    }
    pthread_mutex_unlock(&rig->lock);
    return scratch_keep(g_string_free(text, FALSE));
}

void assert_same_changes(const char *captured, const char *expected)
{
    cr_assert_str_not_empty(expected);
    size_t line = 0;
    size_t at = 0;
    for (; captured[at] == expected[at] && captured[at] != '\0'; at++) {
        if (captured[at] == '\n')
            line = at + 1;
    }
    cr_assert(captured[at] == expected[at],
              "at byte %zu of a line\ncaptured: %.300s\nexpected: %.300s", at - line,
              captured + line, expected + line);
}
