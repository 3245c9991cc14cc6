#include "dataplane/message/message.h"

#include <assert.h>

#include "dataplane/base/checksum.h"

enum {
    CHECKSUM_OFFSET = 4,
    VERSION_OFFSET = 8,
    KIND_OFFSET = 9
};

/* Messages are freed by other threads than made them, and malloc then takes a lock for each. GLib's
 * slices change hands in batches. */
enum {
    SLICE_LIMIT = 1000
};

struct message *message_allocate(size_t size)
{
    size_t whole = sizeof(struct message) + size;
    struct message *message = whole <= SLICE_LIMIT ? g_slice_alloc(whole) : g_malloc(whole);
    atomic_init(&message->references, 1);
    message->slice_size = whole <= SLICE_LIMIT ? (uint32_t)whole : 0;
    message->size = size;
    return message;
}

struct message *message_resize(struct message *message, size_t size)
{
    assert(atomic_load(&message->references) == 1);
    if (message->slice_size != 0) {
        g_autoptr(message_handle) old = message;
        struct message *moved = message_allocate(size);
        memcpy(moved->bytes, old->bytes, MIN(size, old->size));
        return moved;
    }
    message = g_realloc(message, sizeof *message + size);
    message->size = size;
    return message;
}

static uint32_t frame_checksum(const struct message *message)
{
    return checksum(message->bytes + VERSION_OFFSET, message->size - VERSION_OFFSET);
}

void message_seal(struct message *message)
{
    store_u32(message->bytes + CHECKSUM_OFFSET, frame_checksum(message));
}

void message_frame(struct message *message, enum message_kind kind)
{
    store_u32(message->bytes, (uint32_t)message->size);
    message->bytes[VERSION_OFFSET] = MESSAGE_VERSION;
    message->bytes[KIND_OFFSET] = (uint8_t)kind;
    message_seal(message);
}

struct message *message_new(enum message_kind kind, const struct slice *parts, size_t count)
{
    size_t size = MESSAGE_FRAME_SIZE;
    for (size_t index = 0; index < count; index++)
        size += parts[index].size;
    assert(size <= MESSAGE_SIZE_LIMIT);

    struct message *message = message_allocate(size);
    uint8_t *at = message->bytes + MESSAGE_FRAME_SIZE;
    for (size_t index = 0; index < count; index++) {
        if (parts[index].size > 0)
            at = mempcpy(at, parts[index].bytes, parts[index].size);
    }
    message_frame(message, kind);
    return message;
}

struct message *message_retain(struct message *message)
{
    atomic_fetch_add_explicit(&message->references, 1, memory_order_relaxed);
    return message;
}

void message_release(void *message)
{
    struct message *shared = message;
    if (shared == NULL || atomic_fetch_sub(&shared->references, 1) != 1)
        return;
    if (shared->slice_size != 0)
        g_slice_free1(shared->slice_size, shared);
    else
        g_free(shared);
}

bool message_verify(const struct message *message, struct error *error)
{
    if (message->size < MESSAGE_FRAME_SIZE || load_u32(message->bytes) != message->size ||
        load_u32(message->bytes + CHECKSUM_OFFSET) != frame_checksum(message))
        return fail(error, ERROR_OPERATOR,
                    "a message of %zu bytes fails its checksum; test the memory of both machines, "
                    "then restart this node to have it sent again",
                    message->size);
    if (message->bytes[VERSION_OFFSET] != MESSAGE_VERSION)
        return fail(
            error, ERROR_OPERATOR,
            "a message has format version %u, and this program reads version %u; " FIX_SAME_RELEASE,
            message->bytes[VERSION_OFFSET], MESSAGE_VERSION);
    return true;
}

enum message_kind message_kind(const struct message *message)
{
    return message->bytes[KIND_OFFSET];
}

struct slice message_body(const struct message *message)
{
    return (struct slice){message->bytes + MESSAGE_FRAME_SIZE, message->size - MESSAGE_FRAME_SIZE};
}
