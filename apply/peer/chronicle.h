/* A chronicle enters one peer's writes in the index of versions, from the queue that holds them. It
 * keeps them in that queue for as long as the index needs them. One thread at a time. */
#pragma once

#include "dataplane/channel/cursor.h"
#include "store/versions/versions.h"

/* All borrowed. */
struct chronicle_options {
    struct cursor *cursor;
    uint64_t position; /* Where to begin; 0 for wherever the queue does. */
    unsigned rank;
    const char *source;
    const char *subject;       /* For the log. */
    const char *const *others; /* For a node's own log, as in authorship.h; otherwise NULL. */
};

struct chronicle;

struct chronicle *chronicle_new(const struct chronicle_options *options);

/* NULL is allowed. */
void chronicle_free(struct chronicle *chronicle);

/* Enters at most one message, and none of it beyond `limit`. Sets `*moved` if it got anywhere.
 * After a failure it can be called again. */
bool chronicle_read(struct chronicle *chronicle, struct versions *versions, uint64_t limit,
                    bool *moved, struct error *error);

/* All up to here is in the index. */
uint64_t chronicle_position(const struct chronicle *chronicle);

/* The highest that it has entered, or 0. */
stamp chronicle_highest(const struct chronicle *chronicle);

/* Goes on from there, whatever lies in between. */
void chronicle_jump(struct chronicle *chronicle, uint64_t position);

/* As versions_pass. Returns the position that it has released. */
uint64_t chronicle_pass(struct chronicle *chronicle, uint64_t version);
