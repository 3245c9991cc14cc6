/* Requests about a snapshot. A table is locked only while one of them reads it, so a long load
 * keeps no TRUNCATE or ALTER waiting for longer than a range takes. */
#include "capture/snapshot/snapshot.h"
#include "capture/snapshot/trace.h"
#include "ctl/node/provider/parts.h"
#include "dataplane/base/clock.h"
#include "store/pg/matching.h"
#include "store/state/scratch.h"

#define LINK_PAUSE (100 * MILLISECOND)
#define QUEUE_PAUSE (2 * MILLISECOND)
/* A queue that is full for this long is waiting for the very load that waits for it. */
#define FULL_QUEUE_PATIENCE (3 * SECOND)

/* A table that a request has named, and that is locked. */
struct held_table {
    uint32_t index;
    const struct source_table *source;
    GString *rows;
    char *condition;
    struct reading reading;
};

static void clear_held(struct held_table *held)
{
    if (held->rows != NULL)
        g_string_free(held->rows, TRUE);
    g_free(held->condition);
}

typedef struct held_table held_handle;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(held_handle, clear_held)

static bool find_offer(struct provider *provider, uint64_t position, struct error *error)
{
    struct board *board = provider->options.board;
    if (provider->offer != NULL && provider->offer->position == position)
        return true;
    g_clear_pointer(&provider->reader, pg_close);
    g_clear_pointer(&provider->offer, offer_release);
    pthread_mutex_lock(&board->lock);
    if (board->offer != NULL && board->offer->position == position)
        provider->offer = g_atomic_rc_box_acquire(board->offer);
    pthread_mutex_unlock(&board->lock);
    if (provider->offer == NULL)
        fail(error, ERROR_UNAVAILABLE, "the snapshot has ended");
    return provider->offer != NULL;
}

static void attend_delay(void *context)
{
    struct provider *provider = context;
    pg_close(provider_explain_delay(provider, provider->reader));
}

static bool open_reader(struct provider *provider, struct error *error)
{
    if (provider->reader != NULL)
        return true;
    provider->reader =
        snapshot_join(provider->options.database, provider->offer->name, "load", error);
    if (provider->reader != NULL)
        pg_watch_delays(provider->reader, attend_delay, provider);
    return provider->reader != NULL;
}

static const struct source_table *read_table(const struct provider *provider,
                                             struct reader *request, uint32_t *index)
{
    const GPtrArray *tables = provider->offer->inventory->tables;
    *index = read_u32(request);
    const struct source_table *source = *index < tables->len ? tables->pdata[*index] : NULL;
    return !request->failed && source != NULL && source->projection != NULL ? source : NULL;
}

static bool hold_table(struct provider *provider, struct reader *request, struct held_table *held,
                       struct error *error)
{
    held->source = read_table(provider, request, &held->index);
    struct slice wanted = read_slice(request, read_u32(request));
    if (held->source == NULL || request->failed)
        return load_fail_malformed(error);
    const struct projection *projection = held->source->projection;
    held->rows = g_string_new("ONLY ");
    sql_append_name(held->rows, held->source->table->shape.name);
    held->condition =
        projection->filter != NULL ? predicate_sql(projection->filter, NULL) : g_strdup("true");
    held->reading = (struct reading){.table = projection->table,
                                     .projection = projection,
                                     .rows = held->rows->str,
                                     .condition = held->condition,
                                     .wanted = wanted,
                                     .position = provider->offer->position};
    if (!open_reader(provider, error))
        return false;
    bool changed = false;
    if (snapshot_hold(provider->reader, held->rows->str, held->source->oid, &changed, error))
        return true;
    provider->culprit = changed || error->kind == ERROR_OPERATOR ? held->index : LOAD_NO_TABLE;
    return false;
}

static bool release_table(struct provider *provider, const struct held_table *held, bool served,
                          struct error *error)
{
    if (!served && error->kind == ERROR_OPERATOR)
        provider->culprit = held->index;
    return served && snapshot_release(provider->reader, error);
}

static bool send_rows(struct provider *provider, struct error *error)
{
    for (bool done = false; !done;) {
        if (!pg_copy_read(provider->reader, &provider->content, LOAD_CHUNK_SIZE, &done, error))
            return false;
        while (atomic_load(provider->options.paused) &&
               halt_pause(provider->options.database->halt, LINK_PAUSE))
            continue;
        if (!provider_send(provider, LOAD_ROWS, error))
            return false;
    }
    return provider_send(provider, LOAD_END, error);
}

/* ---- Loads ---- */

/* It is asked of the provider that has the snapshot, whose connection takes no parameters. */
static bool measure(struct provider *provider, struct reader *request, struct error *error)
{
    if (provider->snapshot == NULL)
        return load_fail_malformed(error);
    g_autoptr(GString) sql = g_string_new(
        "SELECT relfilenode, pg_relation_size(oid) / current_setting('block_size')::int,"
        " pg_table_size(oid) FROM unnest('{");
    for (uint32_t index = 0; request->left > 0;) {
        const struct source_table *source = read_table(provider, request, &index);
        if (source == NULL)
            return load_fail_malformed(error);
        g_string_append_printf(sql, "%u%s", source->oid, request->left > 0 ? "," : "");
    }
    g_string_append(sql, "}'::oid[]) WITH ORDINALITY given (oid, place)"
                         " LEFT JOIN pg_class USING (oid) ORDER BY place");
    g_autoptr(PGresult) sizes = pg_query(provider->snapshot, sql->str, NULL, error);
    for (int row = 0; row < PQntuples(sizes); row++) {
        put_u32(&provider->content, (uint32_t)pg_number(sizes, row, 0));
        put_u64(&provider->content, (uint64_t)pg_number(sizes, row, 1));
        put_u64(&provider->content, (uint64_t)pg_number(sizes, row, 2));
    }
    return sizes != NULL && provider_send(provider, LOAD_SIZES, error);
}

static bool copy_pages(struct provider *provider, struct reader *request, struct error *error)
{
    while (request->left > 0) {
        g_auto(held_handle) held = {0};
        if (!hold_table(provider, request, &held, error))
            return false;
        struct page_range pages = {.first = read_u64(request)};
        pages.end = read_u64(request);
        bool served = (!request->failed || load_fail_malformed(error)) &&
                      reading_of_pages(&held.reading, provider->reader, pages, error) &&
                      send_rows(provider, error);
        if (!release_table(provider, &held, served, error))
            return false;
    }
    return true;
}

static bool fetch_places(struct provider *provider, struct reader *request, struct error *error)
{
    g_auto(held_handle) held = {0};
    if (!hold_table(provider, request, &held, error))
        return false;
    held.reading.as_lines = read_u8(request) != 0;
    size_t count = request->left / sizeof(uint64_t);
    g_autofree uint64_t *places = g_new(uint64_t, count);
    for (size_t index = 0; index < count; index++)
        places[index] = read_u64(request);
    bool served = (reader_finished(request) || load_fail_malformed(error)) &&
                  reading_of_places(&held.reading, provider->reader, places, count, error) &&
                  send_rows(provider, error);
    return release_table(provider, &held, served, error);
}

/* ---- Resuming ---- */

bool provider_await_queue(struct provider *provider, uint64_t position, bool *full,
                          struct error *error)
{
    const struct provider_options *options = &provider->options;
    for (uint64_t roomy_at = clock_now(); !*full;
         halt_pause(options->database->halt, QUEUE_PAUSE)) {
        struct queue_report report = queue_report(options->queue);
        if (report.durable_position >= position)
            break;
        if (!lane_await_room(options->lane, options->database->halt))
            return fail(error, ERROR_UNAVAILABLE, "the request was cancelled");
        roomy_at = report.full ? roomy_at : clock_now();
        *full = clock_now() - roomy_at > FULL_QUEUE_PATIENCE;
    }
    return true;
}

static bool read_keys(FILE *file, size_t limit, struct buffer *keys)
{
    uint8_t size[sizeof(uint32_t)];
    for (size_t count = 0; count < limit && keys->size < 8 * (size_t)LOAD_CHUNK_SIZE &&
                           fread(size, sizeof size, 1, file) == 1;
         count++) {
        if (fread(buffer_extend(keys, load_u32(size)), load_u32(size), 1, file) != 1)
            return false;
    }
    return !ferror(file);
}

static bool send_keys(struct provider *provider, const struct held_table *held, FILE *file,
                      struct error *error)
{
    const struct projection *projection = held->source->projection;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (size_t index = 0; index < projection->count; index++) {
        if (projection_is_key(projection, index))
            g_ptr_array_add(names, (char *)projection_origin(projection, index)->name);
    }
    g_autoptr(matching_handle) matching =
        matching_new(provider->reader, held->source->oid, names, error);
    g_autofree char *sql = g_strdup_printf("SELECT t.ctid FROM %s t,", held->rows->str);
    while (matching != NULL) {
        if (!read_keys(file, matching_capacity(matching), &provider->content))
            return state_fail_scratch(provider->options.database->state, error);
        if (provider->content.size == 0)
            return true;
        g_autoptr(PGresult) found =
            matching_query(matching, sql, "true", buffer_slice(&provider->content),
                           projection->table->shape.encoding, error);
        if (found == NULL || !provider_send(provider, LOAD_KEYS, error))
            return false;
        for (int row = 0; row < PQntuples(found); row++) {
            put_u64(&provider->content, place_parse(PQgetvalue(found, row, 0), NULL));
            if ((row + 1 == PQntuples(found) || provider->content.size >= LOAD_CHUNK_SIZE) &&
                !provider_send(provider, LOAD_PLACES, error))
                return false;
        }
    }
    return false;
}

static bool send_trace(struct provider *provider, const struct held_table *held,
                       const struct trace *trace, bool full, struct error *error)
{
    const char *loss = full ? "the send queue is full" : trace_keys(trace);
    if (loss != NULL) {
        put_string(&provider->content, loss);
        return provider_send(provider, LOAD_LOST, error);
    }
    bool any = ftello(trace->keys) > 0;
    if (ferror(trace->keys) || fseeko(trace->keys, 0, SEEK_SET) != 0)
        return state_fail_scratch(provider->options.database->state, error);
    return (!any || send_keys(provider, held, trace->keys, error)) &&
           provider_send(provider, LOAD_END, error);
}

static bool trace_changes(struct provider *provider, struct reader *request, struct error *error)
{
    const struct provider_options *options = &provider->options;
    g_auto(held_handle) held = {0};
    bool full = false;
    if (!provider_await_queue(provider, provider->offer->position, &full, error) ||
        !hold_table(provider, request, &held, error))
        return false;
    const struct trace trace = {options->queue,
                                options->stream.incarnation,
                                &options->subscription->mappings,
                                held.source,
                                read_u64(request),
                                provider->offer->position,
                                state_open_scratch(options->database->state, error)};
    bool served = trace.keys != NULL && send_trace(provider, &held, &trace, full, error);
    if (trace.keys != NULL)
        fclose(trace.keys);
    return release_table(provider, &held, served, error);
}

/* ---- Comparisons ---- */

static void put_sum(struct provider *provider, struct print_sum sum)
{
    put_u64(&provider->content, sum.count);
    put_u64(&provider->content, sum.sum);
}

static bool take_prints(struct provider *provider, struct reader *request, struct error *error)
{
    g_auto(held_handle) held = {0};
    g_clear_pointer(&provider->prints, prints_free);
    if (!hold_table(provider, request, &held, error))
        return false;
    held.reading.as_lines = true;
    provider->prints = prints_take(
        &(struct print_order){held.reading, held.source->oid, provider->reader,
                              provider->offer->name, provider->options.subscription->load_workers,
                              read_u64(request)},
        error);
    if (!release_table(provider, &held, provider->prints != NULL, error))
        return false;
    put_sum(provider, prints_total(provider->prints));
    return provider_send(provider, LOAD_SUMS, error);
}

static bool send_range(struct provider *provider, enum load_step step, struct reader *request,
                       struct error *error)
{
    struct print_range range = {.first = read_u64(request)};
    range.depth = read_u8(request);
    if (provider->prints == NULL || !reader_finished(request) ||
        range.depth + (step == LOAD_SPLIT) > PRINT_DEPTH_LIMIT)
        return load_fail_malformed(error);
    struct print_sum parts[PRINT_FANOUT];
    const struct print *list = NULL;
    size_t count = 0;
    if (step == LOAD_SPLIT ? !prints_split(provider->prints, range, parts, error)
                           : !prints_list(provider->prints, range, &list, &count, error))
        return false;
    for (size_t index = 0; step == LOAD_SPLIT && index < PRINT_FANOUT; index++)
        put_sum(provider, parts[index]);
    for (size_t index = 0; index < count; index++) {
        put_u64(&provider->content, list[index].key);
        put_u64(&provider->content, list[index].row);
        put_u64(&provider->content, list[index].place);
        if ((index + 1 == count || provider->content.size >= LOAD_CHUNK_SIZE) &&
            !provider_send(provider, LOAD_PRINTS, error))
            return false;
    }
    return provider_send(provider, step == LOAD_SPLIT ? LOAD_SUMS : LOAD_END, error);
}

bool provider_supply(struct provider *provider, enum load_step step, struct reader *request,
                     struct error *error)
{
    if (!find_offer(provider, read_u64(request), error))
        return false;
    switch (step) {
    case LOAD_MEASURE:
        return measure(provider, request, error);
    case LOAD_COPY:
        return copy_pages(provider, request, error);
    case LOAD_FETCH:
        return fetch_places(provider, request, error);
    case LOAD_TRACE:
        return trace_changes(provider, request, error);
    case LOAD_PRINT:
        return take_prints(provider, request, error);
    case LOAD_SPLIT:
    case LOAD_LIST:
        return send_range(provider, step, request, error);
    default:
        return load_fail_malformed(error);
    }
}
