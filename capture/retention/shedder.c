#include "capture/retention/shedder.h"

#include <pthread.h>

#include "capture/retention/loss.h"
#include "dataplane/base/counted_bytes.h"
#include "dataplane/message/log_reader.h"

enum {
    DEBT_VERSION = 1
};

static const char debt_name[] = "capture/debt";

struct shedder {
    struct appender appender;
    const struct capture_options *options;
    const struct capture_counters *counters;

    atomic_bool blocking;
    atomic_bool closed;
    struct counter drop_until;
    struct counter saved;

    pthread_mutex_t lock;
    GHashTable *debt;      /* A set of descriptors. */
    _Atomic uint64_t owed; /* The end of the last unit dropped, or 0. Written under the lock. */

    /* The stage's. */
    bool dropping; /* What the last `has_room` decided. */
    bool in_dropped_unit;
    GHashTable *unit;           /* The descriptors of a unit so far, queued pieces included. */
    struct log_writer *notices; /* While the debt is being paid. */
};

/* By its entries, since a message may also describe tables that it does not change. */
static void note_tables(GHashTable *descriptors, struct message *message)
{
    struct log_reader reader = {0};
    struct error error;
    struct change change;
    struct slice entry;
    bool opened = log_reader_open(&reader, message, &error);
    g_autofree bool *seen = g_new0(bool, opened ? log_reader_table_count(&reader) : 0);
    while (opened && log_reader_next_entry(&reader, &change, &entry, &error) == LOG_STEP_CHANGE) {
        if (change.kind == CHANGE_BEGIN || seen[change.table])
            continue;
        seen[change.table] = true;
        bytes_set_add(descriptors, log_reader_table(&reader, change.table));
    }
    log_reader_clear(&reader);
}

static gboolean move_to(void *descriptor, void *unused, void *descriptors)
{
    (void)unused;
    g_hash_table_add(descriptors, g_bytes_ref(descriptor));
    return TRUE;
}

static void append(struct appender *appender, struct message *message, struct log_mark mark)
{
    struct shedder *shedder = (struct shedder *)appender;
    struct appender *queue = shedder->options->queue;
    if (mark.first && g_hash_table_size(shedder->unit) > 0)
        g_hash_table_remove_all(shedder->unit);
    if (shedder->dropping || !mark.last)
        note_tables(shedder->unit, message);
    if (!shedder->dropping) {
        queue->operations->append(queue, message, mark);
        return;
    }
    message_release(message);
    g_clear_pointer(&shedder->notices, log_writer_free);
    shedder->in_dropped_unit = !mark.last;
    if (!mark.last)
        return;
    pthread_mutex_lock(&shedder->lock);
    g_hash_table_foreach_remove(shedder->unit, move_to, shedder->debt);
    atomic_store(&shedder->owed, mark.through);
    pthread_mutex_unlock(&shedder->lock);
}

/* A pause pushes back as a full queue does, and so is bounded in the same way. */
static bool queue_takes_more(const struct shedder *shedder)
{
    return !shedder_is_paused(shedder) && appender_has_room(shedder->options->queue);
}

bool shedder_is_paused(const struct shedder *shedder)
{
    const atomic_bool *paused = shedder->options->paused;
    return paused != NULL && atomic_load_explicit(paused, memory_order_relaxed);
}

static bool has_room(struct appender *appender)
{
    struct shedder *shedder = (struct shedder *)appender;
    bool queue_has_room = queue_takes_more(shedder);
    shedder->dropping =
        shedder->in_dropped_unit || (!queue_has_room && counter_read(&shedder->counters->slot) <
                                                            counter_read(&shedder->drop_until));
    bool room = !atomic_load(&shedder->closed) &&
                (shedder->dropping || (queue_has_room && atomic_load(&shedder->owed) == 0));
    atomic_store_explicit(&shedder->blocking, !room, memory_order_relaxed);
    return room;
}

static uint64_t position(const struct appender *appender)
{
    const struct shedder *shedder = (const struct shedder *)appender;
    uint64_t owed = atomic_load(&shedder->owed);
    return owed != 0 ? owed : appender_position(shedder->options->queue);
}

static uint64_t durable_position(const struct appender *appender)
{
    const struct shedder *shedder = (const struct shedder *)appender;
    uint64_t queued = appender_durable_position(shedder->options->queue);
    uint64_t saved = counter_read(&shedder->saved);
    return MAX(queued, saved);
}

struct shedder *shedder_new(const struct capture_options *options,
                            const struct capture_counters *counters)
{
    static const struct appender_operations operations = {has_room, append, position,
                                                          durable_position, NULL};
    struct shedder *shedder = g_new0(struct shedder, 1);
    shedder->appender.operations = &operations;
    shedder->options = options;
    shedder->counters = counters;
    pthread_mutex_init(&shedder->lock, NULL);
    shedder->debt = bytes_set_new();
    shedder->unit = bytes_set_new();
    return shedder;
}

void shedder_free(struct shedder *shedder)
{
    log_writer_free(shedder->notices);
    g_hash_table_unref(shedder->unit);
    g_hash_table_unref(shedder->debt);
    pthread_mutex_destroy(&shedder->lock);
    g_free(shedder);
}

struct appender *shedder_appender(struct shedder *shedder)
{
    return &shedder->appender;
}

static GPtrArray *read_debt(struct shedder *shedder, uint64_t *owed)
{
    GPtrArray *tables = g_ptr_array_new_with_free_func(table_release);
    GHashTableIter descriptors;
    void *bytes = NULL;
    pthread_mutex_lock(&shedder->lock);
    *owed = atomic_load(&shedder->owed);
    g_hash_table_iter_init(&descriptors, shedder->debt);
    while (g_hash_table_iter_next(&descriptors, &bytes, NULL))
        g_ptr_array_add(tables, table_decode(slice_of_bytes(bytes)));
    pthread_mutex_unlock(&shedder->lock);
    return tables;
}

GPtrArray *shedder_debt(struct shedder *shedder)
{
    uint64_t owed = 0;
    return read_debt(shedder, &owed);
}

/* Once it is closed, the debt may be more than the notices said. */
static void forgive(struct shedder *shedder)
{
    pthread_mutex_lock(&shedder->lock);
    if (!atomic_load(&shedder->closed)) {
        g_hash_table_remove_all(shedder->debt);
        atomic_store(&shedder->owed, 0);
    }
    pthread_mutex_unlock(&shedder->lock);
}

unsigned shedder_poll(struct shedder *shedder)
{
    struct appender *queue = shedder->options->queue;
    if (atomic_load(&shedder->owed) == 0 || shedder->in_dropped_unit ||
        atomic_load(&shedder->closed) || !queue_takes_more(shedder))
        return 0;
    if (shedder->notices == NULL) {
        uint64_t owed = 0;
        g_autoptr(GPtrArray) tables = read_debt(shedder, &owed);
        shedder->notices = log_writer_new(shedder->options->incarnation, appender_position(queue));
        log_writer_resume(shedder->notices,
                          (struct anchor){.clock = capture_clock(shedder->options)}, 0);
        loss_write(shedder->notices, tables, REASON_RETAINED_WAL, owed);
    }
    appender_append_log(queue, log_writer_take(shedder->notices));
    if (!log_writer_ready(shedder->notices)) {
        g_clear_pointer(&shedder->notices, log_writer_free);
        forgive(shedder);
    }
    return 1;
}

bool shedder_is_blocking(const struct shedder *shedder)
{
    return atomic_load_explicit(&shedder->blocking, memory_order_relaxed);
}

void shedder_drop_until(struct shedder *shedder, uint64_t position)
{
    counter_set(&shedder->drop_until, position);
    waker_wake(shedder->options->waker);
}

void shedder_close(struct shedder *shedder)
{
    atomic_store(&shedder->closed, true);
}

void shedder_owe(struct shedder *shedder, const GPtrArray *tables, uint64_t position)
{
    pthread_mutex_lock(&shedder->lock);
    for (unsigned index = 0; index < tables->len; index++)
        bytes_set_add(shedder->debt, ((const struct table *)tables->pdata[index])->encoded);
    atomic_store(&shedder->owed, position);
    pthread_mutex_unlock(&shedder->lock);
}

bool shedder_save(struct shedder *shedder, struct error *error)
{
    struct appender *queue = shedder->options->queue;
    if (atomic_load(&shedder->owed) <= counter_read(&shedder->saved))
        return true;
    uint64_t owed = 0;
    g_autoptr(GPtrArray) tables = read_debt(shedder, &owed);
    uint64_t queued = appender_position(queue);
    if (owed == 0 || appender_durable_position(queue) < queued)
        return true;
    struct buffer record = {0};
    put_u32(&record, DEBT_VERSION);
    put_u64(&record, owed);
    for (unsigned index = 0; index < tables->len; index++) {
        struct slice encoded = ((const struct table *)tables->pdata[index])->encoded;
        put_u32(&record, (uint32_t)encoded.size);
        put_slice(&record, encoded);
    }
    bool saved =
        state_put(shedder->options->database->state, debt_name, buffer_slice(&record), error);
    buffer_free(&record);
    if (saved)
        counter_set(&shedder->saved, owed);
    return saved;
}

/* A record stays when it is paid: the queue's position then shows that. */
bool shedder_load(struct shedder *shedder, struct error *error)
{
    struct state *state = shedder->options->database->state;
    g_autoptr(GBytes) value = NULL;
    if (!state_get(state, debt_name, &value, error))
        return false;
    if (value == NULL)
        return true;
    struct reader record = reader_of(slice_of_bytes(value));
    bool known = read_u32(&record) == DEBT_VERSION;
    uint64_t owed = read_u64(&record);
    g_autoptr(GPtrArray) tables = g_ptr_array_new_with_free_func(table_release);
    while (known && record.left > 0 && !record.failed) {
        g_ptr_array_add(tables, table_decode(read_slice(&record, read_u32(&record))));
        known = tables->pdata[tables->len - 1] != NULL;
    }
    if (!known || record.failed)
        return fail(error, ERROR_OPERATOR,
                    "the list of tables to reload in the data_dir %s has a format that this "
                    "release does not know; run the release that wrote it",
                    state_directory(state));
    if (owed > appender_position(shedder->options->queue)) {
        shedder_owe(shedder, tables, owed);
        counter_set(&shedder->saved, owed);
    }
    return true;
}
