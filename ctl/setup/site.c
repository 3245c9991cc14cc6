#include "ctl/setup/site.h"

#include <xxhash.h>

#include "ctl/setup/formats.h"
#include "dataplane/base/log.h"
#include "dataplane/runtime/secret.h"
#include "store/control/progress.h"
#include "store/lmdb/format.h"
#include "store/queue/queue.h"

bool site_impose_source(const struct config *config, const struct node_config *node,
                        struct subscription_config *subscription, const char *source,
                        struct error *error)
{
    if (subscription->course.serial != 0 || strcmp(source, subscription->source->name) == 0)
        return true;
    if (subscription->policy.mode != MODE_ONE_WAY)
        return fail(error, ERROR_USAGE,
                    "subscription %s was set up with node %s as its `source`, where its loads and "
                    "schema changes come from; put that back in %s, or give the new subscription "
                    "another name",
                    subscription->name, source, config->path);
    if (!subscription_turn(subscription, source))
        return fail(error, ERROR_USAGE,
                    "subscription %s was set up with node %s as its source, which %s no longer has "
                    "in it; put that back, or give the new subscription another name",
                    subscription->name, source, config->path);
    log_warning("direction_kept", node->name,
                "the source of subscription %s stays %s, as stored in the data_dir, although %s "
                "says otherwise",
                subscription->name, source, config->path);
    return true;
}

bool site_impose_directions(const struct site *site, struct config *config,
                            const struct node_config *node, struct error *error)
{
    for (unsigned index = 0; index < config->subscriptions->len; index++) {
        struct subscription_config *subscription = config->subscriptions->pdata[index];
        g_autofree char *source = NULL;
        if (subscription_has_node(subscription, node) &&
            !(topology_source(site->database.state, subscription->name, &source, error) &&
              (source == NULL || site_impose_source(config, node, subscription, source, error))))
            return false;
    }
    return true;
}

/* Nothing in it can be trusted, and all of it can be made again. */
static bool renew_if_damaged(const struct site *site, struct error *error)
{
    const char *damage = state_damage(site->database.state);
    if (damage == NULL)
        return true;
    log_warning("files_damaged", site->node->name,
                "the restart state in %s is damaged (%s), so the node starts as if it had lost its "
                "data_dir; check the disk",
                site->node->data_dir, damage);
    return state_renew(site->database.state, error);
}

/* A target keeps its position in its database, so the data_dir serves any copy of that. */
static bool is_restored_target(struct pg *pg, const void *context)
{
    const struct site *site = context;
    return ((config_roles(site->config, site->node) | site->approved) & ROLE_SOURCE) == 0 &&
           progress_names_node(pg, site->config->cluster);
}

static bool open_data_dir(struct site *site, struct config *config, enum site_access access,
                          struct error *error)
{
    /* Only `run` opens the queues, but `check` must foresee its refusal, and `remove` must not
     * delete what a later release wrote. */
    uint32_t version = 0;
    if (!data_dir_check_format(site->node->data_dir, &version, error))
        return false;
    site->database.state = state_open(site->node->data_dir, error);
    site->database.vouch = is_restored_target;
    site->database.context = site;
    if (site->database.state == NULL || !formats_check_records(site->database.state, error) ||
        (access == SITE_CREATE && !renew_if_damaged(site, error)) ||
        !topology_check_owner(site->database.state, config->cluster, site->node->name,
                              &site->approved, error) ||
        !log_plan_load(site->database.state, &site->plan, error))
        return false;
    log_plan_enter(&site->plan, 0);
    site->has_chosen = site->plan.source != LOG_SOURCE_AUTO;
    return site_impose_directions(site, config, site->node, error);
}

struct site *site_open(struct config *config, const struct node_config *node,
                       enum site_access access, const struct halt *halt, struct error *error)
{
    if (node->database_problem.kind != ERROR_NONE) {
        *error = node->database_problem;
        return NULL;
    }
    char *outline = node->database != NULL ? secret_outline(node->database, halt, error) : NULL;
    if (node->database != NULL && outline == NULL) {
        fail(error, ERROR_OPERATOR, "the `database` of node %s: %s", node->name, error->text);
        return NULL;
    }
    struct site *site = g_new0(struct site, 1);
    site->outline = outline;
    site->config = config;
    site->node = node;
    site->database = (struct database){.node = node->name,
                                       .connection_string = outline,
                                       .login = node->database,
                                       .halt = halt,
                                       .favourite = &site->favourite,
                                       .promotable = node->promotable,
                                       .successor = &site->successor};
    g_autofree char *lock = g_build_filename(node->data_dir, STATE_LOCK_FILE, NULL);
    bool opens =
        access == SITE_CREATE || (access == SITE_EXISTING && g_file_test(lock, G_FILE_TEST_EXISTS));
    if (!opens || open_data_dir(site, config, access, error))
        return site;
    site_close(site);
    return NULL;
}

void site_close(void *site)
{
    struct site *self = site;
    if (self == NULL)
        return;
    state_close(self->database.state);
    g_free(self->outline);
    g_free(self);
}

bool site_is_source(const struct site *site)
{
    return (config_roles(site->config, site->node) & ROLE_SOURCE) != 0;
}

/* A move has set up the old source as a target, and no load is to check that it is empty. */
static bool is_target_by_move(const struct site *site)
{
    for (unsigned index = 0; index < site->config->subscriptions->len; index++) {
        const struct subscription_config *subscription = site->config->subscriptions->pdata[index];
        const struct member *member = course_member(&subscription->course, site->node->name);
        if (member != NULL && member->has_led && subscription_has_target(subscription, site->node))
            return site->approved != 0;
    }
    return false;
}

bool site_is_approved(const struct site *site)
{
    unsigned approved = site->approved | (is_target_by_move(site) ? ROLE_TARGET : 0U);
    return (config_roles(site->config, site->node) & ~approved) == 0;
}

bool site_begin_again(struct site *site, enum beginning beginning, uint64_t position,
                      struct error *error)
{
    site->approved = 0;
    return topology_begin_again(site->database.state, beginning, position, error);
}

bool site_fix_directions(const struct site *site, struct error *error)
{
    for (unsigned index = 0; index < site->config->subscriptions->len; index++) {
        const struct subscription_config *subscription = site->config->subscriptions->pdata[index];
        g_autofree char *stored = NULL;
        if (!topology_source(site->database.state, subscription->name, &stored, error))
            return false;
        if (stored == NULL && subscription_has_node(subscription, site->node) &&
            !topology_set_source(site->database.state, subscription->name,
                                 subscription->source->name, error))
            return false;
    }
    return true;
}

static bool note_inheritance(const struct site *site, struct error *error)
{
    struct stream stream;
    if (!site->found_slot || (site->approved & ROLE_SOURCE) != 0)
        return true;
    if (!topology_stream(site->database.state, &stream, error))
        return false;
    stream.inherited = stream.beginning != BEGINNING_COLD && stream.beginning != BEGINNING_REPAIRED;
    return topology_set_stream(site->database.state, &stream, error);
}

bool site_approve(struct site *site, struct pg *pg, struct error *error)
{
    unsigned roles = config_roles(site->config, site->node);
    site->has_chosen = site->plan.source != LOG_SOURCE_AUTO;
    if ((site->has_chosen && !log_plan_save(site->database.state, &site->plan, error)) ||
        !note_inheritance(site, error) || (pg != NULL && !pg_claim_data_dir(pg, error)) ||
        !site_fix_directions(site, error) ||
        !topology_approve(site->database.state, site->config->cluster, site->node->name, roles,
                          error))
        return false;
    site->approved |= roles;
    return true;
}

bool site_check_log(const struct site *site, struct error *error)
{
    const struct node_config *node = site->node;
    enum log_source named = node->publication != NULL ? LOG_SOURCE_PGOUTPUT : node->log;
    return !site->has_chosen || named == LOG_SOURCE_AUTO ||
           log_sources_share_slot(named, site->plan.source) ||
           fail(error, ERROR_USAGE,
                "it keeps the log source %s, though its file asks for %s; run `tailrace -n %s "
                "switch-log %s`, or change the file",
                log_source_name(site->plan.source), log_source_name(named), node->name,
                log_source_name(named));
}

bool site_follow_config(struct site *site, struct error *error)
{
    const struct node_config *node = site->node;
    struct log_plan *plan = &site->plan;
    bool changed = node->log != LOG_SOURCE_AUTO && node->log != plan->source;
    struct error warning;
    if (!site_check_log(site, &warning))
        return true;
    if (g_strcmp0(node->slot, plan->slot_supplied ? plan->slot : NULL) != 0 ||
        g_strcmp0(node->publication, plan->publication_supplied ? plan->publication : NULL) != 0)
        return fail(error, ERROR_USAGE,
                    "node %s was set up with `publication` %s and `slot` %s; put that back, "
                    "or " FIX_START_AFRESH,
                    node->name, plan->publication_supplied ? plan->publication : "unset",
                    plan->slot_supplied ? plan->slot : "unset");
    if (changed) {
        plan->source = node->log;
        g_strlcpy(plan->reason, SITE_REASON_CONFIGURED, sizeof plan->reason);
    } else if (node->instance != 0 && node->log == LOG_SOURCE_AUTO &&
               plan->source == LOG_SOURCE_FILES) {
        plan->source = LOG_SOURCE_STREAM;
        g_strlcpy(plan->reason, "a mirror has taken over", sizeof plan->reason);
    }
    return true;
}

/* Slots belong to the whole server, and their names have 63 lower-case letters at most, with an
 * epoch. The hash keeps apart what those cannot, such as two databases whose nodes are named alike.
 */
struct log_plan site_plan_for(const struct site *site, enum log_source source, const struct pg *pg)
{
    const struct node_config *node = site->node;
    g_autofree char *names = g_strconcat(site->config->cluster, " ", node->name, NULL);
    g_autofree char *lower = g_strdelimit(g_ascii_strdown(names, -1), " -", '_');
    struct log_plan plan = {source, .publication_supplied =
                                        source == LOG_SOURCE_PGOUTPUT && node->publication != NULL};
    g_snprintf(plan.slot, sizeof plan.slot, "tailrace_%.35s_%08x", lower,
               XXH32(names, strlen(names), pg_identity(pg)->database_oid));
    g_strlcpy(plan.publication, plan.publication_supplied ? node->publication : plan.slot,
              sizeof plan.publication);
    return plan;
}

void site_name_slot(struct site *site, const struct pg *pg)
{
    if (site->plan.slot[0] != '\0')
        return;
    const struct log_plan own = site_plan_for(site, LOG_SOURCE_PGOUTPUT, pg);
    struct log_plan *plan = &site->plan;
    plan->slot_supplied = site->node->slot != NULL;
    plan->publication_supplied = own.publication_supplied;
    g_strlcpy(plan->slot, plan->slot_supplied ? site->node->slot : own.slot, sizeof plan->slot);
    g_strlcpy(plan->publication, own.publication, sizeof plan->publication);
    log_plan_enter(plan, site->database.epoch);
}

char *site_queue_directory(const struct site *site, const char *queue)
{
    return g_build_filename(site->node->data_dir, QUEUES_FOLDER, queue, NULL);
}
