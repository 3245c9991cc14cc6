#include "dataplane/quic/streams.h"

#include <assert.h>

enum {
    OUTFLOW_CAPACITY = 8192, /* Messages that are unsent or in flight. */
    UNSENT_TARGET = 64 << 10,
    SIZE_FIELD = sizeof(uint32_t),
};

struct inflow {
    uint8_t head[1 + UINT8_MAX]; /* The name, and then each size field, as it arrives. */
    size_t filled;               /* Of `partial` if there is one, else of `head`. */
    bool named;
    bool in_session;
    struct lane *lane; /* NULL if this end has none of that name. */
    struct message *partial;
    GQueue waiting; /* Whole messages that the lane has had no room for. */
    uint64_t received;
    uint64_t delivered;
    uint64_t granted;
};

/* A ring of messages: acknowledged <= sent <= collected count them from the start. */
struct outflow {
    struct lane *lane; /* NULL for the first stream. */
    struct message **ring;
    size_t acknowledged;
    size_t sent;
    size_t collected;
    uint64_t acknowledged_bytes; /* Of the first message that is not wholly so. */
    size_t sent_bytes;           /* Likewise. */
    size_t unsent_bytes;
};

struct streams {
    const GPtrArray *lanes;
    struct packer *packer;
    bool started;
    GPtrArray *inflows;
    struct outflow *outflows;
    size_t outflow_count;
    uint64_t in_flight;
};

static struct message **slot(const struct outflow *outflow, size_t number)
{
    return &outflow->ring[number % OUTFLOW_CAPACITY];
}

static void enqueue(struct outflow *outflow, struct message *message)
{
    *slot(outflow, outflow->collected++) = message;
    outflow->unsent_bytes += message->size;
}

static void inflow_free(void *item)
{
    struct inflow *inflow = item;
    message_release(inflow->partial);
    g_queue_clear_full(&inflow->waiting, message_release);
    g_free(inflow);
}

struct streams *streams_new(const GPtrArray *lanes, struct packer *packer)
{
    struct streams *streams = g_new0(struct streams, 1);
    streams->lanes = lanes;
    streams->packer = packer;
    streams->inflows = g_ptr_array_new_with_free_func(inflow_free);
    return streams;
}

void streams_free(struct streams *streams)
{
    for (unsigned index = 0; streams->started && index < streams->lanes->len; index++)
        lane_end_session(streams->lanes->pdata[index]);
    for (size_t index = 0; index < streams->outflow_count; index++) {
        struct outflow *outflow = &streams->outflows[index];
        for (size_t number = outflow->acknowledged; number < outflow->collected; number++)
            message_release(*slot(outflow, number));
        g_free(outflow->ring);
    }
    g_free(streams->outflows);
    g_ptr_array_unref(streams->inflows);
    g_free(streams);
}

void streams_start(struct streams *streams)
{
    assert(streams->outflows == NULL);
    streams->started = true;
    streams->outflow_count = streams->lanes->len + 1;
    streams->outflows = g_new0(struct outflow, streams->outflow_count);
    for (size_t index = 0; index < streams->outflow_count; index++) {
        struct outflow *outflow = &streams->outflows[index];
        outflow->lane = index == 0 ? NULL : streams->lanes->pdata[index - 1];
        outflow->ring = g_new(struct message *, OUTFLOW_CAPACITY);
        const char *name = index == 0 ? "" : lane_name(outflow->lane);
        struct message *opening = message_allocate(1 + strlen(name));
        opening->bytes[0] = (uint8_t)(opening->size - 1);
        memcpy(opening->bytes + 1, name, opening->size - 1);
        enqueue(outflow, opening);
    }
}

/* Moves bytes to `into` until `*filled` reaches `size`, and returns whether it has. */
static bool fill(uint8_t *into, size_t *filled, size_t size, struct reader *reader)
{
    if (*filled < size) {
        struct slice part = read_slice(reader, MIN(size - *filled, reader->left));
        memcpy(into + *filled, part.bytes, part.size);
        *filled += part.size;
    }
    return *filled >= size;
}

static struct lane *find_lane(const struct streams *streams, struct slice name)
{
    for (unsigned index = 0; index < streams->lanes->len; index++) {
        const char *own = lane_name(streams->lanes->pdata[index]);
        if (slice_equal(name, (struct slice){(const uint8_t *)own, strlen(own)}))
            return streams->lanes->pdata[index];
    }
    return NULL;
}

static void receive_name(const struct streams *streams, struct inflow *inflow,
                         struct reader *reader)
{
    if (!fill(inflow->head, &inflow->filled, 1, reader) ||
        !fill(inflow->head, &inflow->filled, (size_t)inflow->head[0] + 1, reader))
        return;
    inflow->lane = find_lane(streams, (struct slice){inflow->head + 1, inflow->head[0]});
    inflow->named = true;
    inflow->delivered = inflow->filled;
    inflow->filled = 0;
}

/* Only now is it expanded, so that the window bounds the memory of those that wait. */
static bool deliver(const struct streams *streams, struct inflow *inflow, struct message *message,
                    struct error *error)
{
    inflow->delivered += message->size;
    struct message *expanded = packer_unpack(streams->packer, message, error);
    if (expanded == NULL)
        return fail_within(error, "lane %s", lane_name(inflow->lane));
    lane_deliver(inflow->lane, expanded);
    return true;
}

static bool receive_message(const struct streams *streams, struct inflow *inflow,
                            struct reader *reader, struct error *error)
{
    if (inflow->partial == NULL) {
        if (!fill(inflow->head, &inflow->filled, SIZE_FIELD, reader))
            return true;
        uint32_t size = load_u32(inflow->head);
        if (size < MESSAGE_FRAME_SIZE || size > MESSAGE_SIZE_LIMIT)
            return fail(error, ERROR_OPERATOR,
                        "the peer sent a message of %u bytes on lane %s, where %d to %d are "
                        "allowed; " FIX_SAME_RELEASE,
                        size, lane_name(inflow->lane), MESSAGE_FRAME_SIZE, MESSAGE_SIZE_LIMIT);
        inflow->partial = message_allocate(size);
        store_u32(inflow->partial->bytes, size);
    }
    if (!fill(inflow->partial->bytes, &inflow->filled, inflow->partial->size, reader))
        return true;
    struct message *whole = g_steal_pointer(&inflow->partial);
    inflow->filled = 0;
    if (streams->started && inflow->in_session && inflow->waiting.length == 0 &&
        lane_can_deliver(inflow->lane))
        return deliver(streams, inflow, whole, error);
    g_queue_push_tail(&inflow->waiting, whole);
    return true;
}

bool streams_receive(struct streams *streams, size_t stream, struct slice bytes,
                     struct error *error)
{
    assert(stream < STREAM_LIMIT); /* QUIC holds the peer to it. */
    while (streams->inflows->len <= stream)
        g_ptr_array_add(streams->inflows, g_new0(struct inflow, 1));
    struct inflow *inflow = streams->inflows->pdata[stream];
    struct reader reader = reader_of(bytes);
    inflow->received += bytes.size;
    if (!inflow->named && reader.left > 0)
        receive_name(streams, inflow, &reader);
    while (inflow->lane != NULL && reader.left > 0) {
        if (!receive_message(streams, inflow, &reader, error))
            return false;
    }
    return true;
}

bool streams_is_routine(const struct streams *streams, size_t stream)
{
    const struct inflow *inflow = streams->inflows->pdata[stream];
    return inflow->lane != NULL && lane_is_routine(inflow->lane);
}

bool streams_heard(const struct streams *streams)
{
    return streams->inflows->len > 0;
}

static bool feed_lane(const struct streams *streams, struct inflow *inflow, unsigned *work,
                      struct error *error)
{
    if (!inflow->in_session) {
        lane_begin_session(inflow->lane);
        inflow->in_session = true;
        ++*work;
    }
    for (; inflow->waiting.length > 0 && lane_can_deliver(inflow->lane); ++*work) {
        if (!deliver(streams, inflow, g_queue_pop_head(&inflow->waiting), error))
            return false;
    }
    return true;
}

bool streams_deliver(struct streams *streams, streams_grant grant, void *context, unsigned *work,
                     struct error *error)
{
    for (unsigned index = 0; streams->started && index < streams->inflows->len; index++) {
        struct inflow *inflow = streams->inflows->pdata[index];
        if (inflow->lane == NULL && index > 0)
            continue;
        if (inflow->lane != NULL && !feed_lane(streams, inflow, work, error))
            return false;
        /* While nothing waits, the unfinished message is granted too, or one larger than the
         * window could never arrive. */
        uint64_t due = inflow->waiting.length == 0 ? inflow->received : inflow->delivered;
        if (due > inflow->granted) {
            grant(context, index, due - inflow->granted);
            inflow->granted = due;
            ++*work;
        }
    }
    return true;
}

size_t streams_count(const struct streams *streams)
{
    return streams->started ? streams->outflow_count : 0;
}

unsigned streams_collect(struct streams *streams)
{
    unsigned count = 0;
    for (size_t index = 1; index < streams_count(streams); index++) {
        struct outflow *outflow = &streams->outflows[index];
        struct message *message;
        while (outflow->unsent_bytes < UNSENT_TARGET &&
               outflow->collected - outflow->acknowledged < OUTFLOW_CAPACITY &&
               (message = lane_collect(outflow->lane)) != NULL) {
            enqueue(outflow, packer_pack(streams->packer, message));
            count++;
        }
    }
    return count;
}

size_t streams_unsent(struct streams *streams, size_t stream, size_t size, struct slice *parts,
                      size_t limit)
{
    const struct outflow *outflow = &streams->outflows[stream];
    size_t count = 0;
    for (size_t total = 0;
         total < size && count < MIN(limit, outflow->collected - outflow->sent);) {
        const struct message *message = *slot(outflow, outflow->sent + count);
        size_t skipped = count == 0 ? outflow->sent_bytes : 0;
        parts[count] = (struct slice){message->bytes + skipped, message->size - skipped};
        total += parts[count++].size;
    }
    return count;
}

void streams_sent(struct streams *streams, size_t stream, size_t size)
{
    struct outflow *outflow = &streams->outflows[stream];
    streams->in_flight += size;
    outflow->unsent_bytes -= size;
    outflow->sent_bytes += size;
    while (outflow->sent < outflow->collected &&
           outflow->sent_bytes >= (*slot(outflow, outflow->sent))->size)
        outflow->sent_bytes -= (*slot(outflow, outflow->sent++))->size;
}

void streams_acknowledged(struct streams *streams, size_t stream, uint64_t size)
{
    assert(stream < streams->outflow_count && size <= streams->in_flight);
    struct outflow *outflow = &streams->outflows[stream];
    streams->in_flight -= size;
    outflow->acknowledged_bytes += size;
    while (outflow->acknowledged < outflow->sent) {
        struct message *oldest = *slot(outflow, outflow->acknowledged);
        if (outflow->acknowledged_bytes < oldest->size)
            break;
        outflow->acknowledged_bytes -= oldest->size;
        outflow->acknowledged++;
        message_release(oldest);
    }
}

size_t streams_probe(struct streams *streams)
{
    struct outflow *first = &streams->outflows[0];
    if (first->collected - first->acknowledged < OUTFLOW_CAPACITY) {
        struct message *probe = message_allocate(1);
        probe->bytes[0] = 0;
        enqueue(first, probe);
    }
    return first->collected;
}

bool streams_probe_answered(const struct streams *streams, size_t probe)
{
    return streams->outflows[0].acknowledged >= probe;
}

uint64_t streams_in_flight(const struct streams *streams)
{
    return streams->in_flight;
}

uint64_t streams_unsent_total(const struct streams *streams)
{
    uint64_t total = 0;
    for (size_t index = 0; index < streams->outflow_count; index++)
        total += streams->outflows[index].unsent_bytes;
    return total;
}
