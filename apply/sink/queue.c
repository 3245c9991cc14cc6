#include "apply/sink/queue.h"

#include <glib.h>
#include <inttypes.h>
#include <xxhash.h>

#include "dataplane/base/arena.h"
#include "dataplane/base/clock.h"

#define FULL_PAUSE (20 * MILLISECOND)

enum {
    BATCH_COUNT = 2000,
    BATCH_SIZE = 1 << 20,
    HASH_SIZE = 18 /* A slash, 16 digits and a NUL. */
};

/* Beside each message. */
struct waypoint {
    struct event_place before; /* All up to here is in the earlier ones. */
    bool has_sequel;
};

struct queue_sink {
    struct sink interface;
    struct queue_sink_options options;
    struct tailrace *connection;
    struct arena arena;
    GArray *messages;
    GArray *waypoints;
    size_t size;
    struct error failure;
};

static bool fail_for(struct queue_sink *self, enum tailrace_status status, struct error *error)
{
    bool passes = status == TAILRACE_ROLLED_BACK || status == TAILRACE_IN_DOUBT ||
                  status == TAILRACE_UNAVAILABLE || status == TAILRACE_FULL;
    return fail(error, passes ? ERROR_UNAVAILABLE : ERROR_OPERATOR, "%s",
                tailrace_error(self->connection));
}

static const struct waypoint *waypoint_at(const struct queue_sink *self, size_t index)
{
    return &g_array_index(self->waypoints, struct waypoint, index);
}

static enum tailrace_status commit_before(struct queue_sink *self, size_t index)
{
    struct event_place place = index < self->waypoints->len
                                   ? waypoint_at(self, index)->before
                                   : self->options.written(self->options.context);
    g_autofree char *bookmark = g_strdup_printf(
        "%" PRIx64 " %" PRIx64 " %" PRIx64, self->options.stream, place.position, place.ordinal);
    return tailrace_commit_at(self->connection, bookmark);
}

/* A full queue takes them a few at a time. */
static bool send_messages(struct queue_sink *self, size_t end, struct error *error)
{
    for (size_t done = 0; done < end;) {
        size_t count = end - done;
        enum tailrace_status status =
            client_put_some(self->connection, self->options.queue,
                            &g_array_index(self->messages, struct tailrace_message, done), &count);
        done += count;
        if (status == TAILRACE_OK && !waypoint_at(self, done - 1)->has_sequel)
            status = commit_before(self, done);
        if (status == TAILRACE_OK)
            continue;
        fail_for(self, status, error);
        if (status != TAILRACE_FULL || !halt_pause(self->options.halt, FULL_PAUSE))
            return false;
        health_set(self->options.health, error);
    }
    health_clear(self->options.health);
    return true;
}

/* A message whose sequel never came is left out, and is written again with it. */
static bool flush(struct sink *sink, struct error *error)
{
    struct queue_sink *self = (struct queue_sink *)sink;
    size_t end = self->messages->len;
    end -= end > 0 && waypoint_at(self, end - 1)->has_sequel;
    struct error problem;
    if (self->failure.kind == ERROR_NONE && !send_messages(self, end, &problem))
        self->failure = problem;
    g_array_set_size(self->messages, 0);
    g_array_set_size(self->waypoints, 0);
    arena_reset(&self->arena);
    self->size = 0;
    if (self->failure.kind != ERROR_NONE)
        *error = self->failure;
    return self->failure.kind == ERROR_NONE;
}

/* A topic's name is ASCII, so it can be cut anywhere. */
static const char *make_group(struct queue_sink *self, const struct record *record)
{
    size_t length = MIN(strlen(record->topic), TAILRACE_TEXT_LIMIT - HASH_SIZE);
    char *group = arena_allocate(&self->arena, length + HASH_SIZE);
    g_strlcpy(group, record->topic, length + 1);
    if (record->key.bytes != NULL)
        g_snprintf(group + length, HASH_SIZE, "/%016" PRIx64,
                   (uint64_t)XXH3_64bits(record->key.bytes, record->key.size));
    return group;
}

static bool write_message(struct sink *sink, const struct record *record, struct error *error)
{
    struct queue_sink *self = (struct queue_sink *)sink;
    size_t count = self->messages->len;
    if (count > 0 && (count >= BATCH_COUNT || self->size >= BATCH_SIZE) &&
        !waypoint_at(self, count - 1)->has_sequel && !flush(sink, error))
        return false;
    void *body = arena_allocate(&self->arena, record->value.size);
    memcpy(body, record->value.bytes, record->value.size);
    struct tailrace_message message = {body, record->value.size, .group = make_group(self, record)};
    struct waypoint waypoint = {self->options.written(self->options.context), record->has_sequel};
    g_array_append_val(self->messages, message);
    g_array_append_val(self->waypoints, waypoint);
    self->size += record->value.size;
    return true;
}

static void close_sink(struct sink *sink)
{
    struct queue_sink *self = (struct queue_sink *)sink;
    tailrace_close(self->connection);
    arena_free(&self->arena);
    g_array_unref(self->messages);
    g_array_unref(self->waypoints);
    g_free(self);
}

static void read_bookmark(const struct queue_sink *self, struct event_place *written)
{
    char *rest = NULL;
    uint64_t stream = g_ascii_strtoull(tailrace_bookmark(self->connection), &rest, 16);
    struct event_place place = {.position = g_ascii_strtoull(rest, &rest, 16)};
    place.ordinal = g_ascii_strtoull(rest, NULL, 16);
    if (stream == self->options.stream && event_place_is_after(place, *written))
        *written = place;
}

struct sink *queue_sink_open(const struct queue_sink_options *options, struct event_place *written,
                             struct error *error)
{
    static const struct sink_operations operations = {write_message, flush, flush, close_sink};
    struct queue_sink *self = g_new0(struct queue_sink, 1);
    self->interface.operations = &operations;
    self->options = *options;
    self->messages = g_array_new(FALSE, FALSE, sizeof(struct tailrace_message));
    self->waypoints = g_array_new(FALSE, FALSE, sizeof(struct waypoint));
    enum tailrace_status status =
        client_connect(&(struct tailrace_options){.name = options->publication}, options->dialer,
                       &self->connection);
    if (status != TAILRACE_OK) {
        fail_for(self, status, error);
        close_sink(&self->interface);
        return NULL;
    }
    read_bookmark(self, written);
    return &self->interface;
}
