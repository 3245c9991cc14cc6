/* Surveys: which tables the source has for a subscription, now or in a snapshot that it then holds.
 */
#include <inttypes.h>

#include "capture/pgoutput/publication.h"
#include "capture/snapshot/definitions.h"
#include "capture/snapshot/identity.h"
#include "capture/snapshot/mapped.h"
#include "capture/snapshot/snapshot.h"
#include "ctl/node/circle/circle.h"
#include "ctl/node/provider/parts.h"
#include "dataplane/base/clock.h"

/* How long a survey waits for capture to be ready, before it passes on the reason why not. */
#define READY_PATIENCE (2 * SECOND)
#define READY_PAUSE (5 * MILLISECOND)

/* A snapshot from before that could leave commits between it and the start of the stream. */
static bool await_capture(struct provider *provider, struct error *error)
{
    struct capture *capture = provider->options.capture;
    uint64_t deadline = clock_now() + READY_PATIENCE;
    while (counter_read(&capture_counters(capture)->ready) == 0) {
        if (clock_now() < deadline && halt_pause(provider->options.database->halt, READY_PAUSE))
            continue;
        return fail(error, ERROR_UNAVAILABLE, "capture on node %s has not started yet",
                    provider->options.database->node);
    }
    return true;
}

/* Its own failures are of no account. The slot that waits keeps WAL, and the target keeps its
 * queue, so a long wait is begun again. */
static void attend_delay(void *context)
{
    struct provider *provider = context;
    g_autoptr(pg_handle) pg = provider_explain_delay(provider, provider->snapshot);
    uint64_t limit = capture_own_options(provider->options.capture)->retained_limit;
    provider->abandoned |=
        pg != NULL && limit != 0 && snapshot_abandon_past(pg, provider->snapshot, limit / 2);
}

static bool take_snapshot(struct provider *provider, uint64_t *position, struct error *error)
{
    provider->snapshot = pg_connect(provider->options.database, PG_MODE_LOGICAL, "load", error);
    if (provider->snapshot == NULL)
        return false;
    pg_watch_delays(provider->snapshot, attend_delay, provider);
    provider->abandoned = false;
    if (!snapshot_begin(provider->snapshot, position, error))
        return provider->abandoned &&
               fail(error, ERROR_UNAVAILABLE,
                    "the load has waited so long for open transactions on the source that it kept "
                    "half of max_retained_wal, and starts again");
    /* So that the stream passes the snapshot, and its tables catch up, even on an idle source. */
    marker_request(provider->options.marker);
    return capture_await_standbys(provider->options.capture, provider->snapshot, *position, error);
}

/* Whether a copy of the table could be made, and then kept up. Identity is set here, before any
 * snapshot, so that it also reaches tables made after set-up. */
static bool check_table(const struct provider *provider, struct pg *pg,
                        const struct publication *publication, const struct source_table *source,
                        struct error *fault)
{
    const struct database *database = provider->options.database;
    if (!source->readable) {
        g_autoptr(GString) role = g_string_new(NULL);
        sql_append_identifier(role, PQuser(pg_connection(pg)));
        return fail(fault, ERROR_OPERATOR,
                    "Tailrace may not read %s on the source; run GRANT SELECT ON %s TO %s there",
                    source->label, source->label, role->str);
    }
    if (source->fault != NULL)
        return fail(fault, ERROR_OPERATOR, "%s", source->fault);
    if (pg == provider->snapshot && source->needs_full_identity && !source->identity_usable)
        return fail(fault, ERROR_UNAVAILABLE, "%s is still to get its replica identity",
                    source->label);
    if (publication != NULL && !publication_check_table(publication, source, fault))
        return false;
    if (pg != provider->snapshot &&
        !identity_ensure_table(pg, database->state, source, database->node, fault))
        return false;
    return publication == NULL || publication_member(publication, source->oid) != NULL ||
           fail(fault, ERROR_UNAVAILABLE, "%s is still to be added to the publication",
                source->label);
}

static bool send_tables(struct provider *provider, struct pg *pg, struct inventory *inventory,
                        struct error *error)
{
    const struct log_plan *plan = provider->options.plan;
    g_autoptr(publication_handle) publication = NULL;
    if ((plan->source == LOG_SOURCE_PGOUTPUT &&
         (publication = publication_read(pg, plan, error)) == NULL) ||
        !definitions_add(pg, inventory, pg == provider->snapshot, error))
        return false;
    if (publication != NULL)
        publication_adapt(publication, inventory);
    if (!inventory_map(pg, inventory, &provider->options.subscription->mappings, error))
        return false;
    const GPtrArray *tables = inventory->tables;
    for (unsigned index = 0; index < tables->len; index++) {
        const struct source_table *source = tables->pdata[index];
        struct error fault;
        bool sound = check_table(provider, pg, publication, source, &fault);
        const struct table *table =
            source->fault == NULL ? source->projection->table : source->table;
        put_u32(&provider->content, (uint32_t)table->encoded.size);
        put_slice(&provider->content, table->encoded);
        put_u8(&provider->content, (uint8_t)(sound ? ERROR_NONE : fault.kind));
        put_string(&provider->content, sound ? "" : fault.text);
        if ((provider->content.size >= LOAD_CHUNK_SIZE || index + 1 == tables->len) &&
            !provider_send(provider, LOAD_TABLES, error))
            return false;
    }
    return true;
}

/* Positions mean the same in two logs only if this does. */
static char *identify_log(struct pg *pg, struct error *error)
{
    g_autofree char *timeline =
        pg_value(pg, "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)", NULL, error);
    const struct pg_identity *identity = pg_identity(pg);
    return timeline == NULL ? NULL
                            : g_strdup_printf("%" PRIu64 " %u %s", identity->system_identifier,
                                              identity->database_oid, timeline);
}

static uint64_t find_start(const struct provider_options *options)
{
    uint64_t start = counter_read(options->start);
    return start != 0 ? start : counter_read(&capture_counters(options->capture)->began_at);
}

/* A target that is new to a running group gets all that the queue has let go of in its load. */
static bool find_opening(const struct provider *provider, uint64_t *opening, struct error *error)
{
    const struct provider_options *options = &provider->options;
    if (options->subscription->lead == NULL)
        return true;
    if (!circle_await_opening(host_circle(options->host, options->subscription), opening, error))
        return false;
    const struct queue_report queue = queue_report(options->queue);
    const uint64_t bounds[] = {find_start(options), options->released, queue.released, queue.start};
    for (size_t index = 0; index < G_N_ELEMENTS(bounds); index++)
        *opening = MAX(*opening, bounds[index]);
    return true;
}

/* No write in the snapshot has a higher version than our own stream has reached by then. */
static bool find_clock(struct provider *provider, uint64_t snapshot, uint64_t *clock,
                       struct error *error)
{
    const struct provider_options *options = &provider->options;
    bool full = false;
    if (snapshot == 0 || options->subscription->policy.mode != MODE_PEERS)
        return true;
    if (!provider_await_queue(provider, snapshot, &full, error))
        return false;
    *clock = capture_clock(capture_own_options(options->capture));
    return !full || fail(error, ERROR_UNAVAILABLE, "waits for room in the send queue of node %s",
                         options->database->node);
}

static bool send_terms(struct provider *provider, struct pg *pg, uint64_t snapshot,
                       const json_t *cut, struct error *error)
{
    const struct provider_options *options = &provider->options;
    g_autofree char *identity = identify_log(pg, error);
    g_autofree char *cut_text = json_dumps(cut, JSON_COMPACT);
    uint64_t opening = 0;
    uint64_t clock = 0;
    if (identity == NULL || !find_opening(provider, &opening, error) ||
        (json_object_size(cut) > 0 && !find_clock(provider, snapshot, &clock, error)))
        return false;
    put_u64(&provider->content, options->stream.incarnation);
    put_u8(&provider->content,
           (uint8_t)(atomic_load(options->spent) ? BEGINNING_SPENT : options->stream.beginning));
    put_u64(&provider->content, options->stream.ordered_position);
    put_u64(&provider->content, find_start(options));
    put_string(&provider->content, identity);
    put_u64(&provider->content, options->generation);
    put_u64(&provider->content, snapshot);
    put_string(&provider->content, options->subscription->definition);
    put_u8(&provider->content, options->plan->source != LOG_SOURCE_PGOUTPUT);
    put_u64(&provider->content, opening);
    put_u64(&provider->content, clock);
    put_string(&provider->content, cut_text);
    return provider_send(provider, LOAD_SURVEYED, error);
}

static void clear_offer(void *offer)
{
    g_free(((struct offer *)offer)->name);
    inventory_free(((struct offer *)offer)->inventory);
}

void offer_release(struct offer *offer)
{
    if (offer != NULL)
        g_atomic_rc_box_release_full(offer, clear_offer);
}

/* Takes over the offer, which may be NULL. */
static void post(struct board *board, struct offer *offer)
{
    pthread_mutex_lock(&board->lock);
    struct offer *earlier = board->offer;
    board->offer = offer;
    pthread_mutex_unlock(&board->lock);
    offer_release(earlier);
}

void provider_withdraw(struct provider *provider)
{
    if (provider->snapshot != NULL)
        post(provider->options.board, NULL);
    g_clear_pointer(&provider->snapshot, pg_close);
}

bool provider_survey(struct provider *provider, struct reader *request, struct error *error)
{
    bool with_snapshot = read_u8(request) != 0;
    json_auto_t *needs = json_loads(read_string(request), 0, NULL);
    struct circle *circle =
        needs != NULL ? host_circle(provider->options.host, provider->options.subscription) : NULL;
    json_auto_t *cut = json_object();
    struct offer offer = {0};
    g_autoptr(pg_handle) live = NULL;
    if (!await_capture(provider, error) ||
        (circle != NULL && !circle_meet_needs(circle, needs, cut, error)) ||
        (with_snapshot && !take_snapshot(provider, &offer.position, error)) ||
        (with_snapshot && circle != NULL &&
         !circle_complete_cut(circle, provider->snapshot, offer.position, cut, error)))
        return false;
    if (!with_snapshot)
        live = pg_connect(provider->options.database, PG_MODE_SQL, "survey", error);
    struct pg *pg = with_snapshot ? provider->snapshot : live;
    g_autoptr(inventory_handle) inventory =
        pg != NULL ? inventory_take(pg, provider->options.subscription->selection, error) : NULL;
    if (inventory == NULL || !send_tables(provider, pg, inventory, error) ||
        (with_snapshot && (offer.name = snapshot_export(pg, error)) == NULL))
        return false;
    if (with_snapshot) {
        offer.inventory = g_steal_pointer(&inventory);
        post(provider->options.board, g_atomic_rc_box_dup(sizeof offer, &offer));
    }
    return send_terms(provider, pg, offer.position, cut, error);
}
