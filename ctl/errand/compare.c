/* diff and repair. An item is one subscription's comparison (ctl/node/target/auditor.h). */
#include <inttypes.h>

#include "ctl/compare/account.h"
#include "ctl/errand/errand.h"
#include "ctl/monitor/grid.h"
#include "ctl/node/move/steward.h"
#include "ctl/node/report.h"
#include "ctl/node/target/subscriber.h"
#include "dataplane/base/clock.h"
#include "store/control/marker.h"

#define LOOK_PAUSE (20 * MILLISECOND)
/* The stop may be the one that the repair is about to end. */
#define STOP_PATIENCE (3 * SECOND)

static uint64_t count_rows(const json_t *difference)
{
    return member_count(difference, "missing") + member_count(difference, "extra") +
           member_count(difference, "changed");
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* ---- Repairing ---- */

/* Whether any is still loading. One that has not come back is the item's problem. */
static bool is_repairing(const json_t *report, json_t *item)
{
    const json_t *tables = json_object_get(report, "tables");
    const json_t *differences = json_object_get(item, "differences");
    for (size_t index = 0; index < json_array_size(differences); index++) {
        const char *label = member_text(json_array_get(differences, index), "table");
        const char *state = member_text(json_object_get(tables, "list"), label);
        if (strcmp(state, "loading") == 0)
            return true;
        if (strcmp(state, "active") != 0)
            json_object_set_new(
                item, "problem",
                json_sprintf("%s was not repaired: %s", label,
                             member_text(json_object_get(tables, "details"), label)));
    }
    return false;
}

static bool await_repairs(const struct errand *errand, struct subscriber *subscriber, json_t *item,
                          struct error *error)
{
    uint64_t flowed_at = clock_now();
    do {
        json_auto_t *problems = json_array();
        json_auto_t *report = subscriber_report(subscriber, true, problems);
        const char *state = member_text(report, "state");
        if (!is_repairing(report, item))
            return true;
        if (strcmp(state, "paused") != 0 && strcmp(state, "stopped") != 0)
            flowed_at = clock_now();
        else if (clock_now() - flowed_at > STOP_PATIENCE)
            return fail(error, ERROR_OPERATOR,
                        "the repair is ordered, but waits while apply is %s; `tailrace status` "
                        "says why",
                        state);
    } while (halt_pause(errand->site->database.halt, LOOK_PAUSE));
    return fail(error, ERROR_UNAVAILABLE,
                "it is stopping, and goes on with the repair at its start");
}

static bool repair(const struct errand *errand, struct subscriber *subscriber, json_t *item,
                   struct error *error)
{
    const json_t *differences = json_object_get(item, "differences");
    g_autoptr(GString) tables = g_string_new(NULL);
    for (size_t index = 0; index < json_array_size(differences); index++)
        g_string_append_printf(tables, "%s ",
                               member_text(json_array_get(differences, index), "table"));
    g_autofree char *id = g_uuid_string_random();
    json_auto_t *order =
        json_pack("{ss ss ss ss sb}", "id", id, "subscription", subscriber_name(subscriber), "verb",
                  "repair", "tables", tables->str, "confirmed", true);
    json_auto_t *outcome = errand_give_order(errand->node, errand->site->node, order, error);
    bool repaired = outcome != NULL && await_repairs(errand, subscriber, item, error);
    json_object_set_new(item, "repaired",
                        json_boolean(repaired && json_object_get(item, "problem") == NULL));
    return repaired;
}

/* The marker keeps the statements from being sent back, should the target be a source too. */
static json_t *compose_script(const struct errand *errand,
                              const struct subscription_config *subscription, const json_t *item)
{
    const json_t *differences = json_object_get(item, "differences");
    g_autofree char *origin =
        marker_origin(errand->site->config->cluster, subscription->source->name);
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql, "-- For the database of node %s: subscription %s, as of %s.\n",
                    errand->site->node->name, subscription->name, member_text(item, "position"));
    if (json_array_size(differences) == 0)
        return json_sprintf("%s-- No rows differ.\n", sql->str);
    g_string_append_printf(
        sql, "BEGIN;\n" ACCOUNT_SETTINGS "SELECT FROM " MARKER_EMIT("'%s'") ";\n", origin);
    for (size_t index = 0; index < json_array_size(differences); index++) {
        g_string_append(sql, member_text(json_array_get(differences, index), "sql"));
        json_object_del(json_array_get(differences, index), "sql");
    }
    return json_string(g_string_append(sql, "COMMIT;\n")->str);
}

/* ---- Comparing ---- */

static void note_problem(json_t *item, bool differences_count, bool were_named)
{
    const json_t *differences = json_object_get(item, "differences");
    const json_t *failure = json_array_get(json_object_get(item, "failed"), 0);
    size_t count = json_array_size(differences);
    if (failure == NULL && were_named && member_count(item, "compared") == 0)
        failure = json_array_get(json_object_get(item, "skipped"), 0);
    if (failure != NULL)
        json_object_set_new(item, "problem",
                            json_sprintf("%s was not compared: %s", member_text(failure, "table"),
                                         member_text(failure, "reason")));
    else if (differences_count && count > 0)
        json_object_set_new(
            item, "problem",
            json_sprintf("%zu table%s from the source; `tailrace repair` mends that", count,
                         count == 1 ? " differs" : "s differ"));
}

static bool compare_subscription(const struct errand *errand,
                                 const struct subscription_config *subscription,
                                 const struct audit_order *order, struct error *error)
{
    struct subscriber *subscriber = node_subscriber(errand->node, subscription->name);
    json_t *item = subscriber_compare(subscriber, order, error);
    if (item == NULL)
        return false;
    bool repairs = errand->kind->plan != NULL;
    bool done = true;
    if (errand->sql)
        json_object_set_new(item, "sql", compose_script(errand, subscription, item));
    else if (repairs && errand->confirmed &&
             json_array_size(json_object_get(item, "differences")) > 0)
        done = repair(errand, subscriber, item, error);
    note_problem(item, !repairs, order->tables != NULL);
    bool is_equal = order->tables == NULL && json_object_get(item, "problem") == NULL &&
                    !errand->sql && (!repairs || errand->confirmed);
    errand_add(errand, item);
    return done && (!is_equal || steward_note_breach(node_steward(errand->node), subscription->name,
                                                     false, error));
}

static bool perform(const struct errand *errand, struct error *error)
{
    const struct site *site = errand->site;
    g_autoptr(selection_handle) tables = NULL;
    if (errand->words[0][0] != '\0' &&
        (tables = selection_new(errand->words[0], NULL, error)) == NULL)
        return false;
    const struct audit_order order = {tables, errand->limit, errand->sql};
    for (unsigned index = 0; index < site->config->subscriptions->len; index++) {
        const struct subscription_config *subscription = site->config->subscriptions->pdata[index];
        if (subscription->lead == NULL && errand_is_for(errand, subscription) &&
            !compare_subscription(errand, subscription, &order, error))
            return false;
    }
    return true;
}

static bool has_differences(const json_t *items)
{
    for (size_t index = 0; index < json_array_size(items); index++) {
        if (json_array_size(json_object_get(json_array_get(items, index), "differences")) > 0)
            return true;
    }
    return false;
}

/* ---- For people ---- */

static void G_GNUC_PRINTF(2, 3) add_line(GString *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *shown = printable_vprintf(format, arguments);
    va_end(arguments);
    g_string_append_printf(text, "%s\n", shown);
}

static void render_row(const json_t *row, GString *text)
{
    const json_t *columns = json_object_get(row, "columns");
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t index = 0; index < json_array_size(columns); index++)
        g_string_append_printf(names, "%s%s", index > 0 ? ", " : "  in ",
                               json_string_value(json_array_get(columns, index)));
    add_line(text, "    %-8s%s%s", member_text(row, "kind"), member_text(row, "key"), names->str);
}

static void render_table(const json_t *difference, GString *text)
{
    const char *table = member_text(difference, "table");
    const char *target = member_text(difference, "target_table");
    bool renamed = strcmp(table, target) != 0;
    add_line(text, "  %s%s%s: %" PRIu64 " missing, %" PRIu64 " extra, %" PRIu64 " changed%s", table,
             renamed ? " -> " : "", renamed ? target : "", member_count(difference, "missing"),
             member_count(difference, "extra"), member_count(difference, "changed"),
             member_flag(difference, "behind")
                 ? " (it is not taking changes, so those that wait count too)"
                 : "");
    const json_t *rows = json_object_get(difference, "rows");
    for (size_t index = 0; index < json_array_size(rows); index++)
        render_row(json_array_get(rows, index), text);
    if (count_rows(difference) > json_array_size(rows))
        add_line(text, "    and %" PRIu64 " more", count_rows(difference) - json_array_size(rows));
}

static void render_left_out(const json_t *tables, const char *prefix, GString *text)
{
    for (size_t index = 0; index < json_array_size(tables); index++) {
        const json_t *table = json_array_get(tables, index);
        add_line(text, "%s%s was not compared: %s", prefix, member_text(table, "table"),
                 member_text(table, "reason"));
    }
}

static void render_comparison(const json_t *item, GString *text)
{
    const json_t *differences = json_object_get(item, "differences");
    uint64_t tables = member_count(item, "compared");
    uint64_t rows = member_count(item, "rows");
    add_line(text, "%s on %s, at %s: compared %" PRIu64 " table%s with %" PRIu64 " row%s%s",
             member_text(item, "subscription"), member_text(item, "node"),
             member_text(item, "position"), tables, plural(tables), rows, plural(rows),
             tables == 0                         ? ""
             : json_array_size(differences) == 0 ? ", and found no difference"
             : member_flag(item, "repaired")     ? ", and repaired these"
                                                 : ", and these differ");
    for (size_t index = 0; index < json_array_size(differences); index++)
        render_table(json_array_get(differences, index), text);
}

static void render(const json_t *items, GString *text)
{
    for (size_t index = 0; index < json_array_size(items); index++) {
        const json_t *item = json_array_get(items, index);
        bool is_script = json_object_get(item, "sql") != NULL;
        if (member_count(item, "matched") == 0 &&
            json_array_size(json_object_get(item, "unmatched")) > 0)
            continue;
        if (is_script)
            g_string_append(text, member_text(item, "sql"));
        else
            render_comparison(item, text);
        render_left_out(json_object_get(item, "skipped"), is_script ? "-- " : "  ", text);
        render_left_out(json_object_get(item, "failed"), is_script ? "-- " : "  ", text);
    }
}

#define COMPARE_ERRAND(name)                                                                     \
    .command = (name), .verb = "", .list = "comparisons", .most_words = 1, .roles = ROLE_TARGET, \
    .need = NEEDS_RUNNING_NODE, .needs_items = true, .perform = perform,                         \
    .judge = errand_check_matched, .render = render,                                             \
    .empty = "no node that was asked is a target of such a subscription; leave out any -n"

const struct errand_kind compare_errands[] = {
    {COMPARE_ERRAND("diff")},
    {COMPARE_ERRAND("repair"), .has_work = has_differences,
     .plan = "Tailrace will insert the missing rows, delete the extra ones, and overwrite the "
             "changed:"},
    {0},
};
