#include "ctl/node/provider.h"

#include <inttypes.h>

#include "capture/pgoutput/publication.h"
#include "capture/snapshot/definitions.h"
#include "capture/snapshot/identity.h"
#include "capture/snapshot/snapshot.h"
#include "dataplane/base/clock.h"
#include "dataplane/message/load_format.h"
#include "dataplane/runtime/thread.h"

/* How long a survey waits for capture to be ready, before it passes on the reason why not. */
#define READY_PATIENCE (2 * SECOND)
#define READY_PAUSE (5 * MILLISECOND)
#define LINK_PAUSE (100 * MILLISECOND)

struct provider {
    struct provider_options options;
    struct thread thread;
    struct waker *waker;
    uint64_t request;
    bool abandoned; /* The wait for the snapshot was given up. */
    struct pg *snapshot;
    struct inventory *inventory;        /* In that snapshot. */
    const struct source_table *culprit; /* Of that inventory: to blame for a failure, or NULL. */
    struct buffer content;
};

struct provider *provider_new(const struct provider_options *options)
{
    struct provider *provider = g_new0(struct provider, 1);
    provider->options = *options;
    provider->waker = waker_new();
    lane_set_user(options->lane, provider->waker);
    return provider;
}

static void end_request(struct provider *provider)
{
    provider->culprit = NULL;
    g_clear_pointer(&provider->snapshot, pg_close);
    g_clear_pointer(&provider->inventory, inventory_free);
    buffer_free(&provider->content);
}

static bool send_step(struct provider *provider, enum load_step step, struct slice content,
                      struct error *error)
{
    if (!lane_await_room(provider->options.lane, provider->options.database->halt))
        return fail(error, ERROR_UNAVAILABLE, "the load was cancelled");
    lane_send(provider->options.lane,
              load_message_new(&(struct load_message){step, provider->request, content}));
    return true;
}

static bool send_content(struct provider *provider, enum load_step step, struct error *error)
{
    bool sent = send_step(provider, step, buffer_slice(&provider->content), error);
    buffer_reset(&provider->content);
    return sent;
}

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
    struct error error;
    g_autoptr(pg_handle) pg = pg_connect(provider->options.database, PG_MODE_SQL, "survey", &error);
    uint64_t limit = provider->options.retained_limit;
    provider->abandoned |=
        pg != NULL && limit != 0 && snapshot_abandon_past(pg, provider->snapshot, limit / 2);
    g_autofree char *blocker = pg != NULL ? snapshot_blocker(pg, provider->snapshot, &error) : NULL;
    if (blocker != NULL && blocker[0] != '\0')
        send_step(provider, LOAD_DELAYED, (struct slice){(uint8_t *)blocker, strlen(blocker) + 1},
                  &error);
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
    return true;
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
    if (publication != NULL && !publication_check_table(publication, source, fault))
        return false;
    if (pg != provider->snapshot &&
        !identity_ensure_table(pg, database->state, source, database->node, fault))
        return false;
    return publication == NULL || publication_member(publication, source->oid) != NULL ||
           fail(fault, ERROR_UNAVAILABLE, "%s is still to be added to the publication",
                source->label);
}

static bool send_tables(struct provider *provider, struct pg *pg, struct error *error)
{
    const struct log_plan *plan = provider->options.plan;
    provider->inventory = inventory_take(pg, provider->options.subscription->selection, error);
    g_autoptr(publication_handle) publication = NULL;
    if (provider->inventory == NULL || (plan->source == LOG_SOURCE_PGOUTPUT &&
                                        (publication = publication_read(pg, plan, error)) == NULL))
        return false;
    if (!definitions_add(pg, provider->inventory, pg == provider->snapshot, error))
        return false;
    if (publication != NULL)
        publication_adapt(publication, provider->inventory);
    const GPtrArray *tables = provider->inventory->tables;
    for (unsigned index = 0; index < tables->len; index++) {
        const struct source_table *source = tables->pdata[index];
        struct error fault;
        bool sound = check_table(provider, pg, publication, source, &fault);
        put_u32(&provider->content, (uint32_t)source->table->encoded.size);
        put_slice(&provider->content, source->table->encoded);
        put_u8(&provider->content, (uint8_t)(sound ? ERROR_NONE : fault.kind));
        put_string(&provider->content, sound ? "" : fault.text);
        if ((provider->content.size >= LOAD_CHUNK_SIZE || index + 1 == tables->len) &&
            !send_content(provider, LOAD_TABLES, error))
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

static bool send_terms(struct provider *provider, struct pg *pg, uint64_t snapshot,
                       struct error *error)
{
    const struct provider_options *options = &provider->options;
    g_autofree char *identity = identify_log(pg, error);
    if (identity == NULL)
        return false;
    uint64_t start = counter_read(options->start);
    put_u64(&provider->content, options->stream.incarnation);
    put_u8(&provider->content,
           (uint8_t)(atomic_load(options->spent) ? BEGINNING_SPENT : options->stream.beginning));
    put_u64(&provider->content, options->stream.ordered_position);
    put_u64(&provider->content,
            start != 0 ? start : counter_read(&capture_counters(options->capture)->began_at));
    put_string(&provider->content, identity);
    put_u64(&provider->content, options->generation);
    put_u64(&provider->content, snapshot);
    put_string(&provider->content, selection_text(options->subscription->selection));
    return send_content(provider, LOAD_SURVEYED, error);
}

static bool survey(struct provider *provider, bool with_snapshot, struct error *error)
{
    uint64_t position = 0;
    g_autoptr(pg_handle) live = NULL;
    if (!await_capture(provider, error) ||
        (with_snapshot && !take_snapshot(provider, &position, error)))
        return false;
    if (!with_snapshot)
        live = pg_connect(provider->options.database, PG_MODE_SQL, "survey", error);
    struct pg *pg = with_snapshot ? provider->snapshot : live;
    return pg != NULL && send_tables(provider, pg, error) &&
           send_terms(provider, pg, position, error);
}

static bool send_rows(struct provider *provider, struct error *error)
{
    while (atomic_load(provider->options.paused) &&
           halt_pause(provider->options.database->halt, LINK_PAUSE))
        continue;
    /* One row may be far larger than a message. */
    struct reader rows = reader_of(buffer_slice(&provider->content));
    while (rows.left > 0) {
        if (!send_step(provider, LOAD_ROWS,
                       read_slice(&rows, MIN(rows.left, 2 * (size_t)LOAD_CHUNK_SIZE)), error))
            return false;
    }
    buffer_reset(&provider->content);
    return true;
}

static bool copy_table(struct provider *provider, const struct source_table *source,
                       struct slice wanted, struct error *error)
{
    provider->culprit = source;
    if (!snapshot_copy(provider->snapshot, source, wanted, error))
        return false;
    for (bool done = false; !done;) {
        if (!pg_copy_read(provider->snapshot, &provider->content, LOAD_CHUNK_SIZE, &done, error))
            return fail_within(error, "cannot read %s for its load", source->label);
        if (!send_rows(provider, error))
            return false;
    }
    return send_content(provider, LOAD_TABLE_END, error);
}

static bool copy(struct provider *provider, struct slice request, struct error *error)
{
    if (provider->snapshot == NULL)
        return fail(error, ERROR_UNAVAILABLE, "the load's snapshot has ended");
    const GPtrArray *surveyed = provider->inventory->tables;
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    g_autoptr(GArray) columns = g_array_new(FALSE, FALSE, sizeof(struct slice));
    for (struct reader reader = reader_of(request); reader.left > 0;) {
        uint32_t index = read_u32(&reader);
        struct slice wanted = read_slice(&reader, read_u32(&reader));
        if (reader.failed || index >= surveyed->len)
            return load_fail_malformed(error);
        g_ptr_array_add(tables, surveyed->pdata[index]);
        g_array_append_val(columns, wanted);
    }
    bool copied = snapshot_lock(provider->snapshot, tables, error);
    for (unsigned index = 0; copied && index < tables->len; index++)
        copied = copy_table(provider, tables->pdata[index],
                            g_array_index(columns, struct slice, index), error);
    return copied;
}

static void answer(struct provider *provider, const struct message *message)
{
    struct load_message request = {0};
    struct error error;
    bool answered = load_message_read(message, &request, &error);
    provider->request = request.request;
    if (answered && request.step == LOAD_COPY) {
        answered = copy(provider, request.content, &error);
    } else if (answered && request.step == LOAD_SURVEY) {
        end_request(provider);
        bool with_snapshot = request.content.size > 0 && request.content.bytes[0] != 0;
        answered = survey(provider, with_snapshot, &error);
        if (answered && with_snapshot)
            return;
    }
    unsigned culprit = LOAD_NO_TABLE;
    if (provider->culprit != NULL)
        g_ptr_array_find(provider->inventory->tables, provider->culprit, &culprit);
    end_request(provider);
    if (answered)
        return;
    put_u8(&provider->content, (uint8_t)error.kind);
    put_u32(&provider->content, culprit);
    put_string(&provider->content, error.text);
    send_content(provider, LOAD_FAILED, &error);
}

static void *provide(void *argument)
{
    struct provider *provider = argument;
    const struct halt *halt = provider->options.database->halt;
    while (!halt_raised(halt)) {
        g_autoptr(message_handle) message = NULL;
        if (lane_await(provider->options.lane, halt, NEVER, &message) == LANE_MESSAGE)
            answer(provider, message);
        else
            end_request(provider);
    }
    end_request(provider);
    return NULL;
}

void provider_start(struct provider *provider)
{
    thread_start(&provider->thread, "provider", provide, provider);
}

void provider_stop(struct provider *provider)
{
    thread_join(&provider->thread);
}

void provider_free(struct provider *provider)
{
    waker_free(provider->waker);
    g_free(provider);
}
