/* What a source does to its log on request: ignore, with list and cancel, and the signals that
 * other commands send. */
#include <inttypes.h>

#include "ctl/errand/errand.h"
#include "ctl/monitor/grid.h"
#include "ctl/node/report.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"
#include "store/control/claim.h"
#include "store/control/marker.h"

static bool emit_signal(const struct errand *errand, struct error *error)
{
    g_autoptr(pg_handle) pg = pg_connect(&errand->site->database, PG_MODE_SQL, "signal", error);
    g_autofree char *position = pg != NULL ? marker_emit_signal(pg, errand->words[0], error) : NULL;
    if (position != NULL)
        errand_add(errand, json_pack("{ss}", "position", position));
    return position != NULL;
}

/* ---- Ignoring ---- */

/* With or without its epoch, as pg_current_xact_id and pg_stat_activity give it. */
static bool parse_xid(const char *text, uint32_t *xid)
{
    guint64 number = 0;
    bool parsed = g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT64, &number, NULL);
    *xid = (uint32_t)number;
    return parsed && *xid >= 3;
}

static bool check_xid(const struct errand *errand, const struct config *config, struct error *error)
{
    uint32_t xid = 0;
    if (!parse_xid(errand->words[0], &xid))
        return fail(
            error, ERROR_USAGE,
            "\"%s\" is not a transaction's id; give it as pg_stat_activity.backend_xid does",
            errand->words[0]);
    return errand_require_one_source(errand, config, error);
}

/* Its status, the log's end after that, and what its session is doing. */
static const char status_sql[] =
    "SELECT CASE WHEN age($1::text::xid) > 0 THEN"
    " pg_xact_status((pg_current_xact_id()::text::int8 - age($1::text::xid))::text::xid8) END,"
    " pg_current_wal_flush_lsn(), (SELECT format('process %s of %s, since %s: %s', pid, usename,"
    " date_trunc('second', xact_start), left(query, 100)) FROM pg_stat_activity"
    " WHERE backend_xid = $1::text::xid LIMIT 1) FROM pg_current_xact_id()";

static bool has_been_read(const struct errand *errand, uint64_t position)
{
    json_auto_t *report =
        errand->node != NULL ? node_ask(errand->node, errand->site->node, NODE_BRIEF_REPORT) : NULL;
    return member_position(json_object_get(report, "capture"), "read") >= position;
}

static json_t *describe(const struct errand *errand, struct pg *pg, uint32_t xid,
                        struct error *error)
{
    g_autoptr(PGresult) row = pg_query(pg, status_sql, PG_ARGUMENTS(number_text(xid).text), error);
    if (row == NULL)
        return NULL;
    const char *status = PQgetvalue(row, 0, 0);
    if (status[0] == '\0' || strcmp(status, "aborted") == 0)
        fail(error, ERROR_OPERATOR, "transaction %u %s, so there is nothing to ignore", xid,
             status[0] == '\0' ? "is not one that the source knows" : "was rolled back");
    else if (strcmp(status, "committed") == 0 &&
             has_been_read(errand, lsn_parse(PQgetvalue(row, 0, 1))))
        fail(error, ERROR_OPERATOR,
             "transaction %u has been captured already; if a target has yet to apply it, use "
             "`tailrace skip`",
             xid);
    else
        return json_pack("{sI ss so}", "xid", (json_int_t)xid, "status", status, "session",
                         report_text(PQgetvalue(row, 0, 2)));
    return NULL;
}

static bool store_order(const struct errand *errand, struct ignore_list *list, uint32_t xid,
                        bool is_ignored, struct error *error)
{
    const struct database *database = &errand->site->database;
    return ignore_list_set(list, xid, is_ignored, error) &&
           state_await_mirrors(database->state, database->halt, error);
}

static bool order(const struct errand *errand, struct ignore_list *list, uint32_t xid,
                  struct error *error)
{
    g_autoptr(pg_handle) pg = pg_connect(&errand->site->database, PG_MODE_SQL, "ignore", error);
    json_t *item = pg != NULL ? describe(errand, pg, xid, error) : NULL;
    if (item == NULL)
        return false;
    errand_add(errand, item);
    if (errand->confirmed)
        log_warning("ordered", errand->site->node->name, "will ignore transaction %u, as ordered",
                    xid);
    return !errand->confirmed || store_order(errand, list, xid, true, error);
}

/* Lists those that are pending. With an id, only that one, which is taken back. */
static bool review(const struct errand *errand, struct ignore_list *list, uint32_t cancelled,
                   struct error *error)
{
    g_autoptr(GArray) pending = ignore_list_pending(list);
    for (unsigned index = 0; index < pending->len; index++) {
        uint32_t xid = g_array_index(pending, uint32_t, index);
        if (cancelled != 0 && xid != cancelled)
            continue;
        if (cancelled != 0 && !store_order(errand, list, xid, false, error))
            return false;
        errand_add(errand, json_pack("{sI}", "xid", (json_int_t)xid));
    }
    return true;
}

static bool perform(const struct errand *errand, struct error *error)
{
    uint32_t xid = 0;
    parse_xid(errand->words[0], &xid);
    struct ignore_list *list = errand->node != NULL
                                   ? node_host(errand->node)->ignored
                                   : ignore_list_load(errand->site->database.state, error);
    bool done =
        list != NULL && (errand->kind->verb[0] == '\0' ? order : review)(errand, list, xid, error);
    if (errand->node == NULL)
        ignore_list_free(list);
    return done;
}

static void render(const json_t *items, GString *text)
{
    for (size_t index = 0; index < json_array_size(items); index++) {
        const json_t *item = json_array_get(items, index);
        g_autofree char *session = printable_text(member_text(item, "session"));
        g_string_append_printf(text, "  transaction %" PRIu64 " on %s", member_count(item, "xid"),
                               member_text(item, "node"));
        if (strcmp(member_text(item, "status"), "committed") == 0)
            g_string_append(text, ", which has committed, unless capture has read it already");
        else if (session[0] != '\0')
            g_string_append_printf(text, " (%s)", session);
        g_string_append_c(text, '\n');
    }
}

#define IGNORE_ERRAND(word, words)                                                           \
    .command = "ignore", .verb = (word), .list = "ignored", .least_words = (words),          \
    .most_words = (words), .roles = ROLE_SOURCE, .need = NEEDS_DATA_DIR,                     \
    .check = (words) > 0 ? check_xid : NULL, .needs_items = (words) > 0, .perform = perform, \
    .render = render

const struct errand_kind log_errands[] = {
    {IGNORE_ERRAND("", 1),
     .plan = "Tailrace will leave this out, so that the targets differ from the source:",
     .done = "To be left out, and recorded in tailrace.ignored on each target:",
     .empty = "that node is not a source; name one that is"},
    {IGNORE_ERRAND("list", 0),
     .done = "Still to be left out:", .empty = "No transaction is to be ignored."},
    {IGNORE_ERRAND("cancel", 1), .done = "To be captured after all:",
     .empty =
         "no such transaction is to be ignored; one that was is made up for by `tailrace repair`"},
    {.command = "signal", .verb = "", .least_words = 1, .most_words = 1, .perform = emit_signal},
    {0},
};
