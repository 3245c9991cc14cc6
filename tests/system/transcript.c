#include "tests/system/transcript.h"

#include <inttypes.h>

#include "capture/pgoutput/restart.h"
#include "capture/pgoutput/view.h"
#include "capture/physical/checkpoint.h"
#include "dataplane/base/lsn.h"
#include "dataplane/message/log_reader.h"
#include "store/control/moves.h"
#include "store/control/tables.h"
#include "store/queue/queue.h"
#include "store/topology/course.h"
#include "store/topology/topology.h"
#include "tests/support/test.h"

enum {
    PUBLIC_SCHEMA = 2200
};

#define require(call) cr_assert(call, "%s", error.text)

static void add_table(const struct table *table, GString *text)
{
    g_string_append_printf(text, " %s.%s", table->shape.name.schema, table->shape.name.name);
    for (size_t index = 0; index < table->shape.column_count; index++) {
        const struct column *column = &table->shape.columns[index];
        g_string_append_printf(text, " %s:%s:%u", column->name, column->type.name, column->flags);
    }
}

static void add_courses(const json_t *courses, GString *text)
{
    g_autofree char *json = json_dumps(courses, JSON_SORT_KEYS);
    g_string_append_printf(text, "courses %s\n", json);
}

/* ---- The restart state ---- */

static void add_mirror(const struct catalog *catalog, GString *text)
{
    for (uint32_t oid = 0; (oid = catalog_linked(catalog, LINK_SCHEMA, PUBLIC_SCHEMA, oid)) != 0;) {
        union catalog_row table;
        cr_assert(catalog_find(catalog, CATALOG_CLASS, oid, 0, &table));
        g_string_append_printf(text, "mirror has %s in file %u:", table.class.name,
                               table.class.file_number);
        for (int number = 1; number <= table.class.attribute_count; number++) {
            union catalog_row column;
            cr_assert(catalog_find(catalog, CATALOG_ATTRIBUTE, oid, number, &column));
            g_string_append_printf(text, " %s:%u", column.attribute.name, column.attribute.type);
        }
        g_string_append_c(text, '\n');
    }
}

static void add_checkpoint(struct state *state, GString *text)
{
    struct error error;
    struct checkpoint at;
    bool found = false;
    require(checkpoint_load(state, &at, &found, &error));
    if (!found)
        return;
    g_string_append_printf(
        text,
        "checkpoint of system %" PRIu64 ", timeline %u, segments of %u, version %u, tablespace %u, "
        "incarnation %" PRIu64 "\ncheckpoint from %s, published %s at %" PRId64
        ", place %s after %s, restart %s\ncheckpoint parts %" PRIu64 " to %" PRIu64 ", of %" PRIu64
        " and %" PRIu64 " bytes\n",
        at.identity.system_identifier, at.identity.timeline, at.identity.segment_size,
        at.identity.version, at.tablespace, at.incarnation, lsn_text(at.start).text,
        lsn_text(at.published).text, at.published_time, lsn_text(at.place.position).text,
        lsn_text(at.place.previous).text, lsn_text(at.place.restart).text, at.first_part,
        at.next_part, at.first_part_size, at.later_parts_size);
    struct mirror *mirror = checkpoint_load_mirror(state, &at, &error);
    require(mirror != NULL);
    add_mirror(mirror->catalog, text);
    mirror_free(mirror);
}

static void add_restart_record(struct state *state, uint64_t incarnation, GString *text)
{
    struct error error;
    struct restart restart = {0};
    g_autoptr(GBytes) bytes = NULL;
    const struct database database = {.state = state};
    const struct capture_options options = {.database = &database, .incarnation = incarnation};
    require(restart_load(&options, &restart, &bytes, &error));
    g_string_append_printf(text, "pgoutput from %s, timeline %u\n", lsn_text(restart.start).text,
                           restart.timeline);
    struct view *view = view_open(bytes);
    cr_assert_not_null(view);
    for (unsigned index = 0; index < view->tables->len; index++) {
        const struct seen_table *seen = view->tables->pdata[index];
        g_string_append_printf(text, "view has %u in file %u:", seen->oid, seen->file);
        add_table(seen->table, text);
        g_string_append_c(text, '\n');
    }
    view_free(view);
}

static void add_source(struct state *state, GString *text)
{
    struct error error;
    struct log_plan plan = {0};
    struct stream stream;
    require(log_plan_load(state, &plan, &error));
    if (plan.source == LOG_SOURCE_AUTO)
        return;
    require(topology_stream(state, &stream, &error));
    g_string_append_printf(text, "log %s, slot %s, because %s\nstream %" PRIu64 ", began as %u\n",
                           log_source_name(plan.source), plan.slot, plan.reason, stream.incarnation,
                           stream.beginning);
    if (plan.source == LOG_SOURCE_PGOUTPUT)
        add_restart_record(state, stream.incarnation, text);
    add_checkpoint(state, text);
}

static void add_state(const char *data_dir, const char *node, GString *text)
{
    struct error error;
    struct state *state = state_open(data_dir, &error);
    require(state != NULL);
    g_autoptr(GPtrArray) names = state_names(state, "", &error);
    require(names != NULL);
    for (unsigned index = 0; index < names->len; index++)
        g_string_append_printf(text, "record %s\n", (const char *)names->pdata[index]);
    unsigned roles = 0;
    g_autofree char *source = NULL;
    require(topology_check_owner(state, "shop", node, &roles, &error) &&
            topology_source(state, "orders", &source, &error));
    g_string_append_printf(text, "roles %u, first source %s\n", roles, source);
    add_source(state, text);
    state_close(state);
}

/* ---- Queues ---- */

static void add_row(const char *label, struct slice row, GString *text)
{
    g_string_append(text, row.size > 0 ? label : "");
    for (struct reader reader = reader_of(row); reader.left > 0;) {
        struct slice field = read_field(&reader);
        cr_assert_not(reader.failed);
        g_string_append(text, field_word(field) == FIELD_NULL ? " null" : " ");
        struct slice value = field_value(field);
        for (size_t index = 0; index < value.size; index++)
            g_string_append_printf(text, g_ascii_isalpha(value.bytes[index]) ? "%c" : "%02x",
                                   value.bytes[index]);
    }
}

static void add_change(const struct log_reader *reader, const struct change *change, GString *text)
{
    if (change->kind == CHANGE_BEGIN) {
        const struct transaction *begun = &change->transaction;
        g_string_append_printf(text, "  transaction %u to %s at %" PRId64 ", version %" PRIu64 "\n",
                               begun->xid, lsn_text(begun->position).text, begun->commit_time,
                               begun->version);
        return;
    }
    struct table *table = table_decode(log_reader_table(reader, change->table));
    cr_assert_not_null(table);
    g_string_append_printf(text, "  change %u of", change->kind);
    add_table(table, text);
    table_release(table);
    if (change_is_notice(change->kind)) {
        g_string_append_printf(text, ", because %s", change->reason);
    } else if (change->kind != CHANGE_TRUNCATE) {
        add_row(", old", change->old_row, text);
        add_row(", new", change->new_row, text);
    }
    g_string_append_c(text, '\n');
}

static bool add_message(void *text, struct message *message)
{
    struct error error;
    struct log_reader reader = {0};
    require(message_verify(message, &error) && log_reader_open(&reader, message, &error));
    const struct log_header *header = &reader.header;
    g_string_append_printf(text, "message of %" PRIu64 " from %s to %s, flags %u, restart %s\n",
                           header->incarnation, lsn_text(header->after).text,
                           lsn_text(header->through).text, header->flags,
                           lsn_text(header->restart).text);
    struct change change;
    enum log_step step;
    while ((step = log_reader_next(&reader, &change, &error)) == LOG_STEP_CHANGE)
        add_change(&reader, &change, text);
    require(step == LOG_STEP_END);
    log_reader_clear(&reader);
    return true;
}

static void add_queue(const char *data_dir, const char *name, GString *text)
{
    g_autofree char *directory = g_build_filename(data_dir, "queues", name, NULL);
    if (!g_file_test(directory, G_FILE_TEST_IS_DIR))
        return;
    struct error error;
    struct waker *waker = waker_new();
    struct queue *queue = queue_open(
        &(struct queue_options){
            .directory = directory, .subject = name, .quota = UINT32_MAX, .writer = waker},
        &error);
    require(queue != NULL);
    struct queue_report report = queue_report(queue);
    g_string_append_printf(text, "queue %s has %" PRIu64 " messages, from %s to %s\n", name,
                           report.messages, lsn_text(report.start).text,
                           lsn_text(report.position).text);
    require(queue_browse(queue, 0, &(struct queue_visitor){add_message, NULL, text}, &error));
    cr_assert_eq(queue_report(queue).damages, 0);
    queue_close(queue);
    waker_free(waker);
}

void transcribe_data_dir(const char *data_dir, const char *node, GString *text)
{
    struct error error;
    json_auto_t *courses = json_object();
    g_string_append_printf(text, "== node %s\n", node);
    add_state(data_dir, node, text);
    require(courses_read(data_dir, "shop", courses, &error));
    add_courses(courses, text);
    add_queue(data_dir, "send", text);
    add_queue(data_dir, "receive-orders", text);
}

void transcribe_control_schema(const char *database, GString *text)
{
    struct error error;
    const struct progress_key key = {"shop", "orders"};
    const struct database target = {.node = "east", .connection_string = database};
    g_autoptr(pg_handle) pg = pg_connect(&target, PG_MODE_SQL, "sample", &error);
    json_auto_t *courses = json_object();
    struct progress progress = {0};
    require(pg != NULL && moves_read_courses(pg, key.cluster, courses, &error) &&
            progress_claim(pg, &key, &progress, &error));
    g_string_append_printf(text,
                           "== control schema\nprogress of %" PRIu64
                           " at %s, anchored at %s, epoch %" PRIu64 "\n",
                           progress.incarnation, lsn_text(progress.position).text,
                           lsn_text(progress.anchor.position).text, progress.epoch);
    add_courses(courses, text);
    g_autoptr(PGresult) tables = tables_read(pg, &key, &error);
    require(tables != NULL);
    for (int row = 0; row < PQntuples(tables); row++)
        g_string_append_printf(
            text, "table %s is %s, with contents %s\n", PQgetvalue(tables, row, STORED_NAME),
            PQgetvalue(tables, row, STORED_PHASE), PQgetvalue(tables, row, STORED_CONTENTS));
    g_string_append_printf(text, "exceptions %s\n",
                           sql_value(database, "SELECT string_agg(operation || ' ' || reason, ', ')"
                                               " FROM tailrace.exceptions"));
}
