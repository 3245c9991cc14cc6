#include "ctl/cli/restart.h"

#include <stdio.h>

#include "capture/history/fork.h"
#include "ctl/cli/plan.h"
#include "ctl/config/publications.h"
#include "dataplane/base/lsn.h"

/* A source's order reaches its targets by itself. A lead has no copy to start its returns from. */
static bool is_cold_here(const struct scope *scope, const struct site *site,
                         const struct subscription_config *subscription)
{
    return !scope->whole && subscription_has_target(subscription, site->node) &&
           subscription_lead(subscription)->source != site->node;
}

static void show_plan(const struct scope *scope, uint64_t position)
{
    fputs("Tailrace will:\n", stderr);
    for (unsigned index = 0; index < scope->config->subscriptions->len; index++) {
        const struct subscription_config *subscription = scope->config->subscriptions->pdata[index];
        const struct site *first = scope->sites->pdata[0];
        bool from_here = scope->whole || subscription->source == first->node;
        if (from_here && position != 0)
            fprintf(stderr,
                    "  - drop the queued changes of subscription %s, and go on from " LSN_FORMAT
                    "; a target that lacks anything before that will never get it, and tables are "
                    "reloaded if the WAL from there cannot be used\n",
                    subscription->name, LSN_PARTS(position));
        else if (subscription->lead != NULL && from_here)
            fprintf(stderr,
                    "  - drop the writes of node %s that have not reached the others (%s)\n",
                    subscription->source->name, subscription->name);
        else if (subscription->lead != NULL)
            continue;
        else if (from_here || (position == 0 && is_cold_here(scope, first, subscription)))
            fprintf(stderr,
                    "  - drop the queued changes of subscription %s, and replace the rows of all "
                    "its tables on %s\n",
                    subscription->name, from_here ? "every target" : first->node->name);
    }
    for (unsigned index = 0; index < scope->config->publications->len; index++) {
        const struct publication_config *publication = scope->config->publications->pdata[index];
        if (scope->whole ||
            publication->flow->source == ((const struct site *)scope->sites->pdata[0])->node)
            fprintf(stderr, "  - leave a gap in publication %s, %s\n", publication->flow->name,
                    publication->flow->manual_reload
                        ? "until you order a snapshot"
                        : "and then publish a truncate and the rows of each table");
    }
}

/* The database may well be another than the data_dir's. */
static bool check_is_past(const struct site *site, uint64_t position, struct error *error)
{
    struct database database = site->database;
    database.state = NULL;
    g_autoptr(pg_handle) pg = pg_connect(&database, PG_MODE_SQL, "check", error);
    g_autofree char *end =
        pg != NULL ? pg_value(pg, "SELECT pg_current_wal_flush_lsn()", NULL, error) : NULL;
    return end != NULL &&
           (position <= lsn_parse(end) || fail(error, ERROR_OPERATOR,
                                               "the WAL of node %s ends at %s, before " LSN_FORMAT
                                               "; give a position that it has reached",
                                               site->node->name, end, LSN_PARTS(position)));
}

static bool start_from(const struct scope *scope, uint64_t position, bool yes,
                       const struct halt *halt, struct error *error)
{
    struct site *source = NULL;
    unsigned count = 0;
    for (unsigned index = 0; index < scope->sites->len; index++) {
        if (site_is_source(scope->sites->pdata[index]) && count++ == 0)
            source = scope->sites->pdata[index];
    }
    if (count != 1)
        return fail(error, ERROR_USAGE,
                    "--from-lsn is a position in one source's log; name that node, as in: tailrace "
                    "run NODE --from-lsn " LSN_FORMAT,
                    LSN_PARTS(position));
    struct stream stream;
    if (!check_is_past(source, position, error) ||
        !topology_stream(source->database.state, &stream, error))
        return false;
    bool forked = stream.forked || !fork_require_none(source->database.state, 0, error);
    show_plan(scope, position);
    return (yes || plan_ask(halt, error)) &&
           site_begin_again(source,
                            forked ? BEGINNING_AT_POSITION_AFTER_FORK : BEGINNING_AT_POSITION,
                            position, error);
}

static bool start_cold(const struct scope *scope, struct site *site, struct error *error)
{
    for (unsigned index = 0; index < scope->config->subscriptions->len; index++) {
        const struct subscription_config *subscription = scope->config->subscriptions->pdata[index];
        if (is_cold_here(scope, site, subscription) &&
            !topology_set_mark(site->database.state, MARK_COLD, subscription->name, true, error))
            return false;
    }
    return !site_is_source(site) || site_begin_again(site, BEGINNING_COLD, 0, error);
}

static bool realign_if_ordered(const struct scope *scope, struct error *error)
{
    for (unsigned index = 0; index < scope->sites->len; index++) {
        struct site *site = scope->sites->pdata[index];
        bool is_ordered = false;
        if (!topology_has_mark(site->database.state, MARK_REALIGN, "", &is_ordered, error) ||
            (is_ordered && !site_begin_again(site, BEGINNING_REPAIRED, 0, error)))
            return false;
    }
    return true;
}

bool restart_as_ordered(const struct invocation *invocation, const struct scope *scope,
                        const struct halt *halt, struct error *error)
{
    if (invocation->from_lsn != NULL) {
        uint64_t position = lsn_parse(invocation->from_lsn);
        if (position == 0 || invocation->cold)
            return fail(error, ERROR_USAGE,
                        "--from-lsn takes a position, such as 0/16B3748, and does not go with "
                        "--cold");
        return start_from(scope, position, invocation->yes, halt, error);
    }
    if (!invocation->cold)
        return realign_if_ordered(scope, error);
    show_plan(scope, 0);
    bool stored = invocation->yes || plan_ask(halt, error);
    for (unsigned index = 0; stored && index < scope->sites->len; index++)
        stored = start_cold(scope, scope->sites->pdata[index], error);
    return stored;
}
