#include "ctl/setup/choice.h"

#include "capture/codec/live_catalog.h"
#include "capture/requirements.h"

#define decide(plan, chosen, ...) \
    ((plan)->source = (chosen), g_snprintf((plan)->reason, sizeof(plan)->reason, __VA_ARGS__))

/* The name of the log source that switch-log had chosen when the node last was a source. */
static const char wish_name[] = "log wish";

/* Adds the first column whose type the WAL sources do not decode. */
static bool find_undecoded(struct inspected_site *at, GPtrArray *obstacles, struct error *error)
{
    struct live_catalog *catalog = live_catalog_new(at->pg);
    g_autoptr(GPtrArray) tables = inspected_tables(at);
    for (unsigned index = 0; index < tables->len && obstacles->len == 0; index++) {
        const struct source_table *source = tables->pdata[index];
        const struct table_shape *shape = &source->table->shape;
        for (size_t place = 0; place < shape->column_count && obstacles->len == 0; place++) {
            if (!live_catalog_decodes(catalog, source->column_types[place], error))
                g_ptr_array_add(obstacles,
                                g_strdup_printf("the type of column \"%s\" of %s is not decoded",
                                                shape->columns[place].name, source->label));
        }
    }
    bool asked = live_catalog_check(catalog, error);
    live_catalog_free(catalog);
    return asked;
}

bool choice_remember(const struct site *site, struct error *error)
{
    const struct log_plan *plan = &site->plan;
    bool is_switched = strcmp(plan->reason, SITE_REASON_SWITCHED) == 0;
    return plan->source == LOG_SOURCE_AUTO ||
           state_put_text(site->database.state, wish_name,
                          log_source_name(is_switched ? plan->source : LOG_SOURCE_AUTO), error);
}

static bool recall(const struct site *site, enum log_source *wish, struct error *error)
{
    g_autofree char *name = NULL;
    if (site->database.state != NULL &&
        !state_get_text(site->database.state, wish_name, &name, error))
        return false;
    *wish = name != NULL ? log_source_parse(name) : LOG_SOURCE_AUTO;
    return true;
}

static bool choose(struct inspected_site *at, struct error *error)
{
    enum log_source wish = LOG_SOURCE_AUTO;
    g_autoptr(GPtrArray) of_stream = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) of_files = g_ptr_array_new_with_free_func(g_free);
    bool has_standbys = false;
    if (!recall(at->site, &wish, error) || !inspection_finds_standbys(at, &has_standbys, error) ||
        !capture_find_obstacles(at->pg, LOG_SOURCE_STREAM, of_stream, error) ||
        (of_stream->len == 0 && !find_undecoded(at, of_stream, error)) ||
        (of_stream->len == 0 && !capture_find_obstacles(at->pg, LOG_SOURCE_FILES, of_files, error)))
        return false;
    struct log_plan *plan = &at->site->plan;
    if (wish == LOG_SOURCE_PGOUTPUT || (wish == LOG_SOURCE_STREAM && of_stream->len == 0) ||
        (wish == LOG_SOURCE_FILES && of_stream->len + of_files->len == 0))
        decide(plan, wish, SITE_REASON_SWITCHED);
    else if (of_stream->len > 0)
        decide(plan, LOG_SOURCE_PGOUTPUT, "neither files nor stream would work: %s",
               (const char *)of_stream->pdata[0]);
    else if (has_standbys)
        decide(plan, LOG_SOURCE_STREAM, "the source has standbys");
    else if (of_files->len > 0)
        decide(plan, LOG_SOURCE_STREAM, "files would not work: %s",
               (const char *)of_files->pdata[0]);
    else
        decide(plan, LOG_SOURCE_FILES, "it is the first that works");
    return true;
}

/* A DBA may have made the slot from an earlier choice, or the data_dir may be on another machine.
 */
static bool respect_slot(struct inspection *inspection, struct inspected_site *at,
                         struct error *error)
{
    struct log_plan *plan = &at->site->plan;
    g_autofree char *family = log_plan_family(plan);
    g_autofree char *kind =
        pg_value(at->pg, "SELECT slot_type FROM pg_replication_slots WHERE slot_name ~ $1 LIMIT 1",
                 PG_ARGUMENTS(family), error);
    if (kind == NULL)
        return false;
    bool logical = strcmp(kind, "logical") == 0;
    if (kind[0] == '\0' || plan->slot_supplied || logical == (plan->source == LOG_SOURCE_PGOUTPUT))
        return true;
    if (at->site->node->log == LOG_SOURCE_AUTO)
        decide(plan, logical ? LOG_SOURCE_PGOUTPUT : LOG_SOURCE_STREAM,
               "the node's slot was made as a %s one", kind);
    else
        inspection_add(inspection, FINDING_PROBLEM, at,
                       "the node's slot %s is a %s one, which `log = %s` cannot use; put `log` "
                       "back, and run `tailrace switch-log` once the node runs",
                       plan->slot, kind, log_source_name(plan->source));
    return true;
}

bool choice_settle(struct inspection *inspection, struct inspected_site *at, struct error *error)
{
    struct site *site = at->site;
    if (site->tries_plan)
        return true;
    site_name_slot(site, at->pg);
    if (site->has_chosen) {
        struct error problem;
        if (!site_follow_config(site, &problem))
            inspection_add(inspection, FINDING_PROBLEM, at, "%s", problem.text);
        else if (!site_check_log(site, &problem))
            inspection_add(inspection, FINDING_WARNING, at, "%s", problem.text);
        return true;
    }
    if (site->node->log != LOG_SOURCE_AUTO)
        decide(&site->plan, site->node->log, SITE_REASON_CONFIGURED);
    else if (site->plan.publication_supplied)
        decide(&site->plan, LOG_SOURCE_PGOUTPUT, "the configuration names a publication");
    else if (!choose(at, error))
        return false;
    return respect_slot(inspection, at, error);
}
