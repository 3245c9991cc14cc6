/* switch-log. An item is the source, with the log that it has and the one that it is to have. */
#include "capture/changeover.h"
#include "ctl/errand/errand.h"
#include "ctl/monitor/grid.h"
#include "ctl/monitor/wait.h"
#include "ctl/node/report.h"
#include "ctl/node/source.h"
#include "ctl/setup/setup.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"

#define TARGET_PATIENCE (600 * SECOND)

static bool check_words(const struct errand *errand, const struct config *config,
                        struct error *error)
{
    if (log_source_parse(errand->words[0]) == LOG_SOURCE_AUTO)
        return fail(error, ERROR_USAGE,
                    "there is no log source \"%s\"; choose from: files, "
                    "stream, pgoutput",
                    errand->words[0]);
    return errand_require_one_source(errand, config, error);
}

static bool check_node(const struct site *site, enum log_source wanted, struct error *error)
{
    const struct node_config *node = site->node;
    bool changes_slot = !log_sources_share_slot(site->plan.source, wanted);
    if (node->log != LOG_SOURCE_AUTO && node->log != wanted &&
        log_sources_share_slot(node->log, wanted))
        return fail(error, ERROR_OPERATOR,
                    "its file says `log = %s`, which would undo the switch; change that, and run "
                    "`tailrace reconfigure`%s",
                    log_source_name(node->log), changes_slot ? " and then this again" : "");
    if (changes_slot && node_has_mirrors(node))
        return fail(error, ERROR_OPERATOR,
                    "it has mirrors; take them out of the file for the switch, and add them again "
                    "with empty data_dirs");
    return wanted != LOG_SOURCE_PGOUTPUT || node->slot == NULL ||
           fail(error, ERROR_OPERATOR,
                "it must make its own slot for that; take `slot` out of the file, and run "
                "`tailrace reconfigure`");
}

static bool list_findings(const struct inspection *inspection, json_t *item, struct error *error)
{
    json_t *lines = json_array();
    json_t *warnings = json_array();
    json_object_set_new(item, "changes", lines);
    json_object_set_new(item, "warnings", warnings);
    for (unsigned index = 0; index < inspection->findings->len; index++) {
        const struct finding *finding = inspection->findings->pdata[index];
        if (finding->kind == FINDING_PROBLEM)
            return fail(error, ERROR_OPERATOR, "%s", finding->text);
        json_array_append_new(finding->kind == FINDING_CHANGE ? lines : warnings,
                              report_text(finding->text));
    }
    return true;
}

/* The WAL has them, so a target may have been doing without their expressions. */
static void warn_of_withheld_columns(struct inspection *inspection, const struct inspected_site *at)
{
    g_autoptr(GPtrArray) tables = inspected_tables(at);
    for (unsigned index = 0; index < tables->len; index++) {
        const struct source_table *source = tables->pdata[index];
        const struct table_shape *shape = &source->table->shape;
        for (size_t place = 0; place < shape->column_count; place++) {
            if ((shape->columns[place].flags & COLUMN_VIRTUAL) != 0)
                inspection_add(inspection, FINDING_WARNING, at,
                               "pgoutput does not carry column \"%s\" of %s, so events lack it, "
                               "and a target stops unless it generates it too",
                               shape->columns[place].name, source->label);
        }
    }
}

static bool await_targets(const struct errand *errand, uint64_t *reached, struct error *error)
{
    uint64_t deadline = clock_now() + TARGET_PATIENCE;
    log_info("log_switching", errand->site->node->name,
             "is ready to switch its log source, once the targets have caught up");
    return wait_for_cluster(errand->node, deadline, -1, error) &&
           source_reach_present(node_source(errand->node), deadline, reached, error);
}

static bool change_over(const struct errand *errand, const struct inspected_site *at,
                        const struct log_plan *next, struct error *error)
{
    const struct capture_options *options =
        capture_own_options(source_capture(node_source(errand->node)));
    uint64_t reached = 0;
    if (!changeover_begin(options, at->pg, next, error))
        return false;
    if (setup_source(at, error) && changeover_prepare(options, at->pg, error) &&
        await_targets(errand, &reached, error) && changeover_order(options, reached, error))
        return true;
    struct error leftover;
    if (!changeover_abandon(options->database, &leftover))
        log_warning("slot_left", errand->site->node->name, "%s", leftover.text);
    return fail_within(error, "it keeps %s", log_source_name(options->plan->source));
}

/* Inspects the node as if it were to be set up with that log. */
static bool try_log(const struct errand *errand, enum log_source wanted, json_t *item,
                    struct error *error)
{
    const struct site *site = errand->site;
    struct site trial = {site->config, site->node, site->database, .approved = site->approved,
                         .tries_plan = true};
    g_autoptr(GPtrArray) sites = g_ptr_array_new();
    g_ptr_array_add(sites, &trial);
    g_autoptr(inspection_handle) inspection = inspection_begin(sites);
    struct inspected_site *at = inspection->sites->pdata[0];
    if (at->pg == NULL)
        return list_findings(inspection, item, error);
    bool keeps_slot = log_sources_share_slot(site->plan.source, wanted);
    struct log_plan next = keeps_slot ? site->plan : site_plan_for(site, wanted, at->pg);
    next.source = wanted;
    g_strlcpy(next.reason, SITE_REASON_SWITCHED, sizeof next.reason);
    trial.plan = keeps_slot ? next : changeover_spare_plan(&next);
    if (!inspect_source(inspection, at, error))
        return false;
    if (wanted == LOG_SOURCE_PGOUTPUT)
        warn_of_withheld_columns(inspection, at);
    if (site->plan.slot_supplied)
        inspection_add(inspection, FINDING_WARNING, at, CHANGEOVER_OWN_SLOT, site->plan.slot);
    if (!list_findings(inspection, item, error))
        return false;
    return !errand->confirmed || (keeps_slot ? log_plan_save(site->database.state, &next, error)
                                             : change_over(errand, at, &next, error));
}

static bool perform(const struct errand *errand, struct error *error)
{
    const struct site *site = errand->site;
    enum log_source wanted = log_source_parse(errand->words[0]);
    if (!node_has_started(errand->node))
        return fail(error, ERROR_OPERATOR, "it is still starting; try again after `tailrace wait`");
    if (wanted == site->plan.source)
        return true;
    json_auto_t *own = node_ask(errand->node, site->node, NODE_FULL_REPORT);
    json_auto_t *item = json_pack("{ss ss ss}", "from", log_source_name(site->plan.source), "to",
                                  log_source_name(wanted), "started", member_text(own, "started"));
    if (!check_node(site, wanted, error) || !try_log(errand, wanted, item, error))
        return false;
    errand_add(errand, json_incref(item));
    if (errand->confirmed) {
        log_info("restarting", site->node->name, "starts again, to read its log by %s",
                 log_source_name(wanted));
        node_order_restart(errand->node);
    }
    return true;
}

static bool has_work(const json_t *items)
{
    return json_array_size(items) > 0;
}

static void render_lines(const json_t *lines, const char *mark, GString *text)
{
    for (size_t index = 0; index < json_array_size(lines); index++) {
        g_autofree char *line = printable_text(json_string_value(json_array_get(lines, index)));
        g_string_append_printf(text, "  %s %s\n", mark, line);
    }
}

static void render(const json_t *items, GString *text)
{
    const json_t *item = json_array_get(items, 0);
    const char *wanted = member_text(item, "to");
    g_string_append_printf(text, "  node %s, from %s to %s\n", member_text(item, "node"),
                           member_text(item, "from"), wanted);
    render_lines(json_object_get(item, "changes"), "-", text);
    render_lines(json_object_get(item, "warnings"), "Warning:", text);
    for (const char *const *limit = log_source_limits(log_source_parse(wanted)); *limit != NULL;
         limit++)
        g_string_append_printf(text, "  The log source %s %s.\n", wanted, *limit);
}

const struct errand_kind switch_log_errands[] = {
    {.command = "switch-log",
     .verb = "",
     .list = "sources",
     .least_words = 1,
     .most_words = 1,
     .roles = ROLE_SOURCE,
     .need = NEEDS_RUNNING_NODE,
     .check = check_words,
     .perform = perform,
     .has_work = has_work,
     .render = render,
     .plan = "Tailrace will switch the log source, with no reload, and start the node again:",
     .empty = "No source needs that: it has that log source already, or the node is no source."},
    {0},
};
