/* A broker's journal: one queue (store/queue/) for all of a node's application messages, so that a
 * unit over any of its queues is one write, and mirrors and backups take it as they take the rest.
 *
 * It is a row of *operations*. Those between two seals count together or not at all. Some are
 * *items*, which stay needed until they are forgotten, and the queue lets go of all before the
 * oldest item. An old item that holds much waste behind it is offered to be written again.
 *
 * A record is a log message, whose positions count bytes, and whose `restart` is where the items
 * began at the last seal. After the header come u8 flags, and for each operation u8 kind, u32 size
 * and its bytes. One thread uses a journal. */
#pragma once

#include "store/queue/queue.h"
#include "store/state/state.h"

#define JOURNAL_QUEUE "@journal" /* Its name among a node's queues. */

/* Zeroed memory is one that is not in the journal. */
struct journal_item {
    GList link; /* Its data is the owner's. */
    uint64_t record;
    uint32_t offset;
    uint32_t size;
    uint8_t kind;
};

/* All borrowed. The state may be NULL, where there are no mirrors. */
struct journal_options {
    struct queue *queue; /* Not yet started. */
    struct state *state;
    struct waker *waker;
};

struct journal;

struct journal *journal_new(const struct journal_options *options);
void journal_free(struct journal *journal);

/* `place` is for journal_adopt. False means that the operation is malformed. */
typedef bool (*journal_replayer)(void *context, struct slice bytes,
                                 const struct journal_item *place);

/* Once, first. Gives every operation that can be read, and fails if any is missing. Blocks. */
bool journal_replay(struct journal *journal, journal_replayer replay, void *context,
                    struct error *error);

/* Makes that operation the item's, in place of any that it had. */
void journal_adopt(struct journal *journal, struct journal_item *item,
                   const struct journal_item *place);

/* Returns the bytes to fill, valid until the next call. With an item, as journal_adopt. */
uint8_t *journal_append(struct journal *journal, uint8_t kind, size_t size,
                        struct journal_item *item);
void journal_forget(struct journal *journal, struct journal_item *item);

/* Valid until the next read or write. With NULL for its bytes if it is damaged. May block. */
struct slice journal_fetch(struct journal *journal, const struct journal_item *item);

/* An item to write again or forget now, or NULL. */
struct journal_item *journal_straggler(struct journal *journal);

/* Holds the floor where it is, so that what is written from now on does not hide a loss. */
void journal_note_damage(struct journal *journal);

/* After that: has all items offered as stragglers, and the file replaced if it cannot be used. */
void journal_begin_anew(struct journal *journal);
bool journal_is_beginning_anew(const struct journal *journal);

/* Ends a row of operations that belong together, and moves things on. Returns when to call it
 * again, unless the waker is woken sooner. */
uint64_t journal_seal(struct journal *journal, uint64_t now);

/* Whether something is sealed, and the disk has nothing to do. It is written within 50 ms, or at
 * once after the second. */
bool journal_awaits_hurry(const struct journal *journal);
void journal_hurry(struct journal *journal);

/* A mark is safe once all that was written before its taking is on disk, here and on the mirrors
 * that the node waits for. An item's `record` is one too. */
uint64_t journal_mark(const struct journal *journal);
bool journal_is_safe(const struct journal *journal, uint64_t mark);

/* Whether so much waits for the disk that nothing more should be taken on. */
bool journal_is_crowded(const struct journal *journal);

uint64_t journal_item_bytes(const struct journal *journal);
