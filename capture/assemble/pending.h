/* The changes of transactions that have not ended, each as a log of bytes in WAL order.
 *
 * A subtransaction has a log of its own, since only the commit says which of them survived. The
 * commit merges those by position. Logs that outgrow memory spill to disk. One thread. */
#pragma once

#include <glib.h>

#include "dataplane/base/bytes.h"
#include "dataplane/base/error.h"

enum pending_kind {
    PENDING_INSERT,
    PENDING_UPDATE,
    PENDING_DELETE,
    PENDING_SPECULATIVE, /* An insert that was not confirmed. */
    PENDING_TRUNCATE,    /* `new` is the tables' OIDs. */
    PENDING_CATALOG,
    PENDING_LOST,   /* Stands for rows in that file which are no longer to be had. */
    PENDING_SIGNAL, /* `new` is its text, with the NUL. */
};

/* Checkpoints store it as it is, in outlines. */
struct pending_head {
    uint64_t position;
    uint64_t file;
    uint32_t old_size;
    uint32_t new_size;
    uint8_t kind;
    uint8_t old_kind;  /* An enum old_row. */
    uint8_t catalog;   /* An enum catalog_kind. */
    bool shares_toast; /* TOAST chunks before it may belong to later rows. */
    uint32_t unused;
};

struct pending_change {
    struct pending_head head;
    struct slice old;
    struct slice new;
};

struct extent;

struct pending {
    uint32_t xid;
    uint32_t top_xid;        /* Its own, unless it is known to be a subtransaction. */
    uint64_t first_position; /* Where a restart must read from. */
    char *origin;            /* From a marker; owned. */
    char *ignored;           /* Why, from a mark; owned. */
    bool awaited;            /* It carries the marker of `wait`. */
    bool outlined;           /* It began before that. */
    bool changes_catalogs;
    bool merged; /* A commit has taken it up. */

    struct extent *extents; /* The start of its log, on disk. */
    struct extent *last_extent;
    struct buffer log;     /* The rest. */
    size_t speculative;    /* Where an undecided speculative insert starts in it, plus one. */
    size_t counted;        /* Of its memory. */
    struct buffer *window; /* The extent that is being read. */
    size_t read;           /* Of the window, or else of `log`. */
    GList link;
    GList resident_link;
};

struct pendings;

/* The directory is borrowed. The limit is for all logs together. */
struct pendings *pendings_new(const char *spill_directory, size_t memory_limit);
void pendings_free(struct pendings *pendings);

/* NULL if there is none. */
struct pending *pendings_find(struct pendings *pendings, uint32_t xid);

/* Begins one at `position` if there is none. */
struct pending *pendings_open(struct pendings *pendings, uint32_t xid, uint64_t position);

void pendings_drop(struct pendings *pendings, struct pending *pending);

/* Drops those before `oldest_running`: a crash ended them, and wrote no abort. Calls `ended` with
 * `context` and the xid of each. */
void pendings_purge(struct pendings *pendings, uint32_t oldest_running,
                    void (*ended)(void *context, uint32_t xid), void *context);

/* The one with the lowest first position; NULL if there is none. */
struct pending *pendings_oldest(const struct pendings *pendings);

/* Where the WAL has all of those that no commit has taken up, if that is before `position`; 0 if
 * that is no longer known. */
uint64_t pendings_first_open(const struct pendings *pendings, uint64_t position);

/* Copies all three. The head's sizes are taken from the tuples. */
void pending_append(struct pendings *pendings, struct pending *pending,
                    const struct pending_head *head, struct slice old, struct slice new);

/* Decides the last speculative insert, if it went into that file. */
void pending_decide(struct pendings *pendings, struct pending *pending, uint64_t file,
                    bool confirmed);

/* Call between records, while no log is being read. After a failure, it may be tried again. */
bool pendings_make_room(struct pendings *pendings, struct error *error);

/* Appends what a restart needs in place of the log's WAL: its catalog changes, truncates and
 * signals, and PENDING_LOST for its rows. Reads nothing from disk. */
void pending_outline(const struct pending *pending, struct buffer *outline);

/* Once its outline is saved: it needs no WAL before `position`, which is the latest so far. */
void pendings_renew(struct pendings *pendings, struct pending *pending, uint64_t position);

/* After such a restart: the outline replaces whatever was reread of its log. */
struct pending *pendings_restore(struct pendings *pendings, uint32_t xid, uint64_t position,
                                 struct slice outline);

#define PENDING_END UINT64_MAX

/* Of the change that `pending_read` would give, or PENDING_END. */
uint64_t pending_next_position(const struct pending *pending);

/* The tuples are borrowed until the next call on this log. */
bool pending_read(struct pendings *pendings, struct pending *pending, struct pending_change *change,
                  struct error *error);

/* Frees what it has read from disk and given out. */
void pending_set_aside(struct pending *pending);

void pendings_limit_memory(struct pendings *pendings, size_t limit);

/* How many have ever spilled, and the memory that they all hold now. */
void pendings_measure(const struct pendings *pendings, uint64_t *spilled, uint64_t *memory);
