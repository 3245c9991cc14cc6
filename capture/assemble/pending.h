/* The changes of transactions that have not ended, each as a log of bytes in WAL order.
 *
 * A subtransaction has a log of its own, since only the commit says which of them survived. The
 * commit merges those by position. One thread. */
#pragma once

#include <glib.h>

#include "dataplane/base/bytes.h"

enum pending_kind {
    PENDING_INSERT,
    PENDING_UPDATE,
    PENDING_DELETE,
    PENDING_SPECULATIVE, /* An insert that was not confirmed. */
    PENDING_TRUNCATE,    /* `new` is the tables' OIDs. */
    PENDING_CATALOG,
};

struct pending_head {
    uint64_t position;
    uint64_t file;
    uint32_t old_size;
    uint32_t new_size;
    uint8_t kind;
    uint8_t old_kind;  /* An enum old_row. */
    uint8_t catalog;   /* An enum catalog_kind. */
    bool shares_toast; /* TOAST chunks before it may belong to later rows. */
};

struct pending_change {
    struct pending_head head;
    struct slice old;
    struct slice new;
};

struct pending {
    uint32_t xid;
    uint64_t first_position;
    char *origin; /* From a marker; owned. */
    bool awaited; /* It carries the marker of `wait`. */

    struct buffer log;
    size_t read;        /* How much of the log the merge has given out. */
    size_t speculative; /* Where an undecided speculative insert starts, plus one. */
    GList link;
};

struct pendings;

struct pendings *pendings_new(void);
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

/* Where the oldest began, or `otherwise` if there is none. */
uint64_t pendings_first_position(const struct pendings *pendings, uint64_t otherwise);

/* Copies the tuples, and sets the head's sizes. */
void pending_append(struct pending *pending, struct pending_head head, struct slice old,
                    struct slice new);

/* Decides the last speculative insert, if it went into that file. */
void pending_decide(struct pending *pending, uint64_t file, bool confirmed);

/* A commit's walk through its logs. Zeroed memory is an empty merge. */
struct merge {
    struct pending **heap; /* By the position of their next change. */
    size_t count;
    size_t capacity;
};

void merge_add(struct merge *merge, struct pending *pending);

/* The tuples are borrowed until their log is dropped. False when all are read. */
bool merge_next(struct merge *merge, struct pending_change *change);
void merge_free(struct merge *merge);
