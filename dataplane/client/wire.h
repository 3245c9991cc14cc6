/* What a client and a broker say to each other. Each frame is a u32 size and that many bytes. The
 * client sends one request at a time, and each but a goodbye gets an answer.
 *
 *     request   u8 kind, and what that calls for
 *     answer    u8 enum tailrace_status, the reason and NUL, and on success what the kind gives
 *     letter    u8 priority, u8 flags, u32 backouts, u64 time, u64 lifetime, then id, correlation,
 *               reply_to, group, origin and reason, each with a NUL; u32 size, the body, NUL
 *
 * A letter is a message as it is sent, stored and passed between nodes. A *nonce* stands for one
 * connection of the library, through all of its reconnections, and it numbers its units. So a
 * client that has missed the answer to a commit can tell from the next hello whether it was done.
 */
#pragma once

#include "dataplane/base/bytes.h"
#include "dataplane/client/tailrace.h"

enum {
    WIRE_VERSION = 1,
    FRAME_HEAD_SIZE = 4,
    /* Leaves room for a letter's texts, and for a link's own frame around it all. */
    FRAME_SIZE_LIMIT = TAILRACE_SIZE_LIMIT + (64 << 10),
    /* For messages that are said to be coming, and may be stuck on their way. */
    COMING_PATIENCE_MS = 3000,
    /* How long a node remembers the last unit of a client that has no name. */
    UNIT_MEMORY_HOURS = 24,
};

enum request {
    /* u32 version, u8 flags, u64 nonce, then name, queue and host. It gives the name of the node
     * that serves it, u64 nonce and u64 number of this client's last unit there, and the bookmark.
     */
    REQUEST_HELLO,
    REQUEST_PUT,      /* The queue, then letters. */
    REQUEST_GET,      /* u32 wait as an int, u32 how many, id, correlation. It gives letters. */
    REQUEST_BROWSE,   /* u64 place, u32 how many. It gives letters, then u64 the next place. */
    REQUEST_COMMIT,   /* u64 the unit's number, and a bookmark or "". */
    REQUEST_ROLLBACK, /* u8 whether that is no fault of the messages. */
    REQUEST_GOODBYE,  /* The client has no commit in doubt. */
};

/* Empties the buffer, and leaves room for the size, which `frame_end` fills in. */
void frame_begin(struct buffer *frame, uint8_t kind);
void frame_end(struct buffer *frame);

/* A text that is NULL counts as empty. */
size_t letter_size(const struct tailrace_message *letter);
void letter_write(const struct tailrace_message *letter, uint8_t *bytes);

static inline void put_letter(struct buffer *buffer, const struct tailrace_message *letter)
{
    letter_write(letter, buffer_extend(buffer, letter_size(letter)));
}

/* Borrows from the reader, which fails if the letter is malformed or passes a limit. */
struct tailrace_message read_letter(struct reader *reader);

/* What is wrong with one that a program has filled in, as a static text; or NULL. */
const char *letter_fault(const struct tailrace_message *letter);
