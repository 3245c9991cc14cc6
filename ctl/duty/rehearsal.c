/* A node's set-up for the role that a move is to give it. */
#include "ctl/config/courses.h"
#include "ctl/config/differences.h"
#include "ctl/config/publications.h"
#include "ctl/duty/duties.h"
#include "ctl/node/move/upkeep.h"
#include "ctl/node/report.h"
#include "ctl/setup/setup.h"
#include "store/control/fence.h"
#include "store/control/schema.h"

/* The node as it would be. It shares the running one's data_dir. */
struct trial {
    struct config *config;
    struct site site;
    struct inspection *inspection;
};

static void trial_clear(struct trial *trial)
{
    inspection_free(trial->inspection);
    config_free(trial->config);
}

typedef struct trial trial_handle;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(trial_handle, trial_clear)

static bool would_lead(const struct duty *duty)
{
    return strcmp(member_text(duty->request, "source"), duty->site->node->name) == 0;
}

/* An earlier move may have set it up, or tidied that away, since it started. */
static bool try_out(const struct duty *duty, struct trial *trial, struct error *error)
{
    struct course course = {.serial = 1};
    g_strlcpy(course.source, member_text(duty->request, "source"), sizeof course.source);
    json_auto_t *courses = steward_courses(duty->steward);
    json_object_set_new(courses, duty->subscription->name, course_encode(&course));
    if ((trial->config = config_with_courses(duty->site->config, courses, error)) == NULL)
        return false;
    struct site *site = &trial->site;
    *site = (struct site){.config = trial->config,
                          .node = config_node(trial->config, duty->site->node->name, error),
                          .database = duty->site->database};
    if (!topology_check_owner(site->database.state, trial->config->cluster, site->node->name,
                              &site->approved, error) ||
        !log_plan_load(site->database.state, &site->plan, error))
        return false;
    site->has_chosen = site->plan.source != LOG_SOURCE_AUTO;
    g_autoptr(GPtrArray) sites = g_ptr_array_new();
    g_ptr_array_add(sites, site);
    trial->inspection = inspect(sites);
    const struct inspected_site *at = trial->inspection->sites->pdata[0];
    *error = at->absence;
    return at->pg != NULL || at->absence.kind != ERROR_UNAVAILABLE;
}

static void add_finding(const struct duty *duty, const char *list, const char *text)
{
    json_array_append_new(json_object_get(duty->outcome, list), report_text(text));
}

/* It starts again during the move, and reads the file then. */
static void check_file(const struct duty *duty)
{
    const struct config *running = duty->site->config;
    struct error error;
    g_autoptr(config_handle) stored = config_reload(running, &error);
    json_auto_t *changes = stored != NULL ? config_changes(running, stored) : NULL;
    if (stored != NULL && json_array_size(changes) > 0)
        fail(&error, ERROR_OPERATOR, "%s has changed since it started; run `tailrace reconfigure`",
             running->path);
    if (stored == NULL || json_array_size(changes) > 0)
        add_finding(duty, "objections", error.text);
}

/* What another subscription applies would pass the fence, and never reach the new source. */
static bool require_no_feeder(const struct duty *duty, struct pg *pg, const char *tables,
                              struct error *error)
{
    bool exists = false;
    if (!control_schema_exists(pg, &exists, error))
        return false;
    g_autofree char *feeder =
        exists ? pg_value(pg,
                          "SELECT subscription FROM tailrace.tables WHERE " CONTROL_OWNED_TABLE
                          " AND table_oid::oid = ANY ($3) AND (cluster, subscription) <> ($1, $2)",
                          PG_ARGUMENTS(duty->key.cluster, duty->key.subscription, tables), error)
               : g_strdup("");
    return feeder != NULL &&
           (feeder[0] == '\0' || fail(error, ERROR_OPERATOR,
                                      "subscription %s writes to these tables too, and no fence "
                                      "stops it; stop or move that first",
                                      feeder));
}

static void check_fence(const struct duty *duty, struct pg *pg)
{
    struct error error;
    g_autofree char *tables = upkeep_list_tables(pg, &duty->key, duty->subscription, true, &error);
    if (tables == NULL || !fence_require_rights(pg, tables, &error) ||
        (!would_lead(duty) &&
         !(require_no_feeder(duty, pg, tables, &error) && fence_require_none_prepared(pg, &error))))
        add_finding(duty, "problems", error.text);
}

/* A table that the subscription leaves out would still be written here, and published nowhere. */
static void check_publication(const struct duty *duty, struct pg *pg,
                              const struct publication_config *publication)
{
    struct error error = {0};
    g_autoptr(inventory_handle) inventory =
        inventory_take(pg, publication->flow->selection, &error);
    for (unsigned index = 0; inventory != NULL && index < inventory->tables->len; index++) {
        const struct source_table *source = inventory->tables->pdata[index];
        if (!selection_matches(duty->subscription->selection, &source->table->shape))
            fail(
                &error, ERROR_OPERATOR,
                "publication %s would move with the writes, but has %s, which subscription %s does "
                "not; give such tables a publication of their own, with `follows = none`",
                publication->flow->name, source->label, duty->subscription->name);
    }
    if (error.kind != ERROR_NONE)
        add_finding(duty, "problems", error.text);
}

/* The move would wait until the sink is mended. */
static void check_room(const struct duty *duty, const char *name)
{
    json_auto_t *whole = node_ask(duty->node, duty->site->node, NODE_BRIEF_REPORT);
    const json_t *report = find_by_member(json_object_get(whole, "publications"), "name", name);
    bool is_stuck = strcmp(member_text(report, "phase"), "awaiting") == 0 &&
                    strcmp(member_text(report, "state"), "awaiting") != 0;
    struct error error;
    fail(&error, ERROR_OPERATOR, "publication %s %s; get its sink going first", name,
         is_stuck ? "has not finished with the last switchover" : "has a full queue");
    if (is_stuck || member_at(report, "queue/full") == json_true())
        add_finding(duty, "problems", error.text);
}

static void check_publications(const struct duty *duty, struct pg *pg)
{
    const GPtrArray *publications = duty->site->config->publications;
    for (unsigned index = 0; index < publications->len; index++) {
        const struct publication_config *publication = publications->pdata[index];
        if (publication->follows != duty->subscription ||
            publication->flow->source != duty->site->node)
            continue;
        check_publication(duty, pg, publication);
        check_room(duty, publication->flow->name);
    }
}

bool duty_rehearse(const struct duty *duty, struct error *error)
{
    g_auto(trial_handle) trial = {0};
    if (!try_out(duty, &trial, error))
        return false;
    json_object_update_new(duty->outcome, json_pack("{s[] s[] s[] s[]}", "problems", "objections",
                                                    "warnings", "changes"));
    for (unsigned index = 0; index < trial.inspection->findings->len; index++) {
        const struct finding *finding = trial.inspection->findings->pdata[index];
        add_finding(duty, finding_lists[finding->kind], finding->text);
    }
    const struct inspected_site *at = trial.inspection->sites->pdata[0];
    if (at->pg != NULL && member_flag(duty->request, "fences"))
        check_fence(duty, at->pg);
    if (at->pg != NULL && !would_lead(duty))
        check_publications(duty, at->pg);
    if (!would_lead(duty) && duty->site->node->slot != NULL)
        add_finding(duty, "warnings",
                    "its `slot` is yours, and goes on keeping WAL once it is no longer a source");
    check_file(duty);
    return true;
}

bool duty_set_up(const struct duty *duty, struct error *error)
{
    if (!would_lead(duty))
        return setup_control_schema(duty->pg, error);
    g_auto(trial_handle) trial = {0};
    if (!try_out(duty, &trial, error))
        return false;
    for (unsigned index = 0; index < trial.inspection->findings->len; index++) {
        const struct finding *finding = trial.inspection->findings->pdata[index];
        if (finding->kind == FINDING_PROBLEM)
            return fail(error, ERROR_OPERATOR, "node %s: %s", finding->node->name, finding->text);
    }
    return setup_perform(trial.inspection, error);
}
