/* One transaction's messages, kept until its commit: every piece of a log message carries the
 * commit's end, which pgoutput gives only last. Past the limit they go to a file without a
 * name, so that a kill leaves nothing behind. */
#pragma once

#include <stdio.h>

#include "dataplane/base/bytes.h"
#include "dataplane/base/error.h"

/* Zeroed memory with a directory and a limit is an empty spool. */
struct spool {
    const char *directory;
    size_t memory_limit;
    struct buffer memory;
    uint64_t in_memory;
    size_t offset; /* Of the next one to read there. */
    FILE *file;
    uint64_t in_file; /* Messages, which come before those in memory. */
    struct buffer current;
};

/* Empties it, for the next transaction. */
void spool_reset(struct spool *spool);
void spool_free(struct spool *spool);

/* The message must not be empty. */
bool spool_put(struct spool *spool, struct slice message, struct error *error);

/* Ends the writing. */
bool spool_rewind(struct spool *spool, struct error *error);

/* The next message, valid until the next call; empty after the last. */
bool spool_next(struct spool *spool, struct slice *message, struct error *error);
