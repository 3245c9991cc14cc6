/* What writes and reads the active instance's queues: capture and a target for the send queue, and
 * a receiver and apply for the receive queue.
 *
 * Each position is a commit. Batches are drawn afresh each time, and each has a `time` of its own
 * and names that of the one before, so a queue that joins two histories shows it. */
#include <inttypes.h>

#include "tests/simulation/mirrors/scene.h"

enum {
    FILLER_LIMIT = 400 << 10
};

const char *const queue_names[QUEUE_COUNT] = {"send", "receive"};

struct queue *stream_open_queue(const struct instance *instance, unsigned kind)
{
    g_autofree char *directory =
        g_build_filename(instance->folder, QUEUES_FOLDER, queue_names[kind], NULL);
    struct error error;
    struct queue *queue =
        queue_open(&(struct queue_options){directory, instance->name, world.quota, NULL}, &error);
    if (queue == NULL)
        world_fail("%s", error.text);
    return queue;
}

void streams_open(struct instance *instance)
{
    struct process *process = &instance->process;
    process->checkpoint = checkpoint_of(process->state);
    for (unsigned kind = 0; kind < QUEUE_COUNT; kind++) {
        struct stream *stream = &process->streams[kind];
        stream->queue = stream_open_queue(instance, kind);
        stream->cursor = queue_cursor(stream->queue, "reader", NULL);
        stream->last = log_header_of_head(queue_last_head(stream->queue));
        if (queue_report(stream->queue).position == 0)
            stream->last = (struct log_header){.through = kind == SEND_QUEUE ? process->checkpoint
                                                                             : scene.applied[kind]};
        stream->place = (struct log_place){.incarnation = 1, .position = scene.applied[kind]};
        cursor_seek(stream->cursor, stream->place.position);
    }
}

static void append_next(struct stream *stream, uint64_t end)
{
    static const uint8_t filler[FILLER_LIMIT];
    struct log_header *header = &stream->last;
    if ((header->flags & LOG_MORE) != 0) {
        header->piece++;
        header->flags = one_in(2) ? LOG_MORE : 0;
        world.events.pieces++;
    } else {
        bool is_large = one_in(6);
        uint64_t count = is_large ? 1 : 1 + below(MIN(end - header->through, 6));
        *header = (struct log_header){.incarnation = 1,
                                      .after = header->through,
                                      .through = header->through + count,
                                      .flags = is_large ? LOG_MORE : 0,
                                      .time_before = header->time,
                                      .time = ++scene.stamps};
    }
    uint8_t bytes[LOG_HEADER_SIZE];
    log_header_write(header, bytes);
    size_t size = below(scene.is_heavy && one_in(8) ? FILLER_LIMIT : 400);
    appender_append_log(
        queue_appender(stream->queue),
        message_new(MESSAGE_LOG, (struct slice[]){{bytes, sizeof bytes}, {filler, size}}, 2));
}

static void write_some(struct stream *stream, uint64_t end)
{
    for (unsigned count = below(3);
         count > 0 && (stream->last.through < end || (stream->last.flags & LOG_MORE) != 0);
         count--) {
        if (!appender_has_room(queue_appender(stream->queue))) {
            world.events.full_queues++;
            return;
        }
        append_next(stream, end);
    }
}

/* The product captures again what is missing. */
static void mend_gap(struct stream *stream, uint64_t end)
{
    if (end > scene.excused_gaps)
        world_fail("the send queue lacks %" PRIu64 " to %" PRIu64 ", which were never released",
                   stream->place.position, end);
    stream->place = (struct log_place){.incarnation = 1, .position = end};
    cursor_seek(stream->cursor, end);
}

/* The target obeys the latest epoch, but reading on for an earlier one only releases more. */
static void read_send_queue(struct stream *stream)
{
    uint64_t *applied = &scene.applied[SEND_QUEUE];
    for (unsigned count = below(12); count > 0; count--) {
        g_autoptr(message_handle) message = cursor_next(stream->cursor);
        struct log_header header;
        struct error error;
        if (message == NULL) {
            if (cursor_lacks(stream->cursor) > MAX(stream->place.position, *applied))
                mend_gap(stream, cursor_lacks(stream->cursor));
            break;
        }
        if (!message_verify(message, &error) || !log_header_read(message, &header, &error))
            world_fail("%s", error.text);
        stream->place.position = MAX(stream->place.position, *applied);
        if (log_admit(&stream->place, &header, &error) == LOG_BROKEN)
            mend_gap(stream, header.piece == 0 ? header.after : header.through);
    }
    *applied = MAX(*applied, stream->place.position);
}

void streams_poll(struct process *process)
{
    for (unsigned kind = 0; kind < QUEUE_COUNT; kind++) {
        struct stream *stream = &process->streams[kind];
        if (kind == RECEIVE_QUEUE || process->has_slot)
            write_some(stream, scene.ends[kind]);
        for (unsigned turns = below(3); turns > 0; turns--)
            queue_work(stream->queue, world_now());
        if (world_now() < scene.readers_rest_until || !one_in(16))
            continue;
        if (kind == SEND_QUEUE)
            read_send_queue(stream);
        else
            scene.applied[kind] = MAX(scene.applied[kind], queue_report(stream->queue).position);
        cursor_release(stream->cursor, scene.applied[kind]);
    }
}

/* As for a target that was restored, or has met a gap. */
void stream_rewind(struct stream *stream)
{
    uint64_t *applied = &scene.applied[RECEIVE_QUEUE];
    *applied -= one_in(2) ? below(MIN(*applied, 20) + 1) : 0;
    cursor_release(stream->cursor, *applied);
    struct appender *appender = queue_appender(stream->queue);
    appender->operations->rewind(appender);
    stream->last = (struct log_header){.through = *applied};
    world.events.rewinds++;
}
