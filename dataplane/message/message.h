/* A message: immutable bytes, shared between threads by counting references.
 *
 * Every message that leaves a thread's hands, for a link or a queue, starts with this frame:
 *
 *     u32 size of the whole    u32 CRC-32C of all that follows    u8 version    u8 kind
 */
#pragma once

#include <glib.h>
#include <stdatomic.h>

#include "dataplane/base/bytes.h"
#include "dataplane/base/error.h"

enum {
    MESSAGE_VERSION = 4,
    MESSAGE_FRAME_SIZE = 10,
    /* Links refuse anything larger. Rows and loads are cut far below it. */
    MESSAGE_SIZE_LIMIT = 16 << 20,
};

enum message_kind {
    MESSAGE_LOG = 1,     /* Transactions; see log_format.h. */
    MESSAGE_RESUME = 2,  /* Receiver to sender; see channel/sender.h. */
    MESSAGE_REFUSE = 3,  /* Sender to receiver. */
    MESSAGE_RELEASE = 4, /* Receiver to sender. */
    MESSAGE_CONTROL = 5, /* A request or a reply between nodes, as JSON. */
    MESSAGE_LOAD = 6,    /* A step of a survey or a load; see load_format.h. */
    MESSAGE_PACKED = 7,  /* Another, compressed for a link; see packer.h. */
    MESSAGE_ACCEPT = 8,  /* Sender to receiver. */
    MESSAGE_MIRROR = 9,  /* Between the instances of a node; see store/mirror/steps.h. */
    MESSAGE_BROKER = 10, /* About application queues; see store/broker/parts.h. */
};

struct message {
    atomic_uint references;
    uint32_t slice_size; /* Of its memory if that is one of GLib's slices, else 0. */
    size_t size;
    uint8_t bytes[];
};

/* Uninitialised bytes, with one reference. Fill them before sharing the message. */
struct message *message_allocate(size_t size);

/* For one that is not shared yet. It may move, and any new bytes are uninitialised. */
struct message *message_resize(struct message *message, size_t size);

/* A sealed message whose body is the `parts`, joined. */
struct message *message_new(enum message_kind kind, const struct slice *parts, size_t count);

/* Fills in the frame of one whose body is written, and seals it. */
void message_frame(struct message *message, enum message_kind kind);

/* After a change to the body of one that is not shared yet. */
void message_seal(struct message *message);

struct message *message_retain(struct message *message);

/* NULL is allowed. Untyped, to serve as the release function of rings and GLib containers. */
void message_release(void *message);

/* Checks the frame of a message that came from outside the process. */
bool message_verify(const struct message *message, struct error *error);

/* For sealed or verified messages. */
enum message_kind message_kind(const struct message *message);
struct slice message_body(const struct message *message);

typedef struct message message_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(message_handle, message_release)
