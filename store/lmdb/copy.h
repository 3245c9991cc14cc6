/* Copying an environment while it is being written.
 *
 * One long read would keep the map from growing and the file from using its pages again, and so
 * stall the writer. The copy goes in short steps instead, each of which reads into memory and only
 * then writes. That rests on how SHELF_LOG is used: an entry never changes, a key is never used
 * twice, and entries leave only at either end. The step that reaches the log's end takes
 * SHELF_NAMED along, and leaves the copy equal to the original as of one commit. */
#pragma once

#include "dataplane/runtime/halt.h"
#include "store/lmdb/environment.h"

/* What ends a copy early. */
struct copy_interest {
    const struct halt *halt;
    int client; /* A connection, by hanging up; or -1. */
};

bool copy_check_interest(struct copy_interest interest, struct error *error);

/* Makes `copy`, which is empty or an earlier copy, equal to the original as it was at some moment
 * of the call. Blocks. Fails if the original grows faster than the copy can be written. */
bool copy_catch_up(struct environment *original, struct environment *copy,
                   struct copy_interest interest, struct error *error);

/* The same for the holder of the original (environment_hold), to take what little has come since.
 */
bool copy_finish(struct environment *original, struct environment *copy, struct error *error);

/* A copy in a new folder, closed and with no lock file. */
bool copy_to_folder(struct environment *original, const char *directory,
                    struct copy_interest interest, struct error *error);

/* The text of an environment's file `format`, for g_free; NULL if it has none. A copy must keep the
 * original's, which may be older than a new folder's. */
char *copy_read_format(const char *directory);
bool copy_write_format(const char *directory, const char *text, struct error *error);

/* An empty environment with that format, for environment_close. */
struct environment *copy_open(const char *directory, const char *format, struct error *error);

/* At the end of a copy, since the original's may have been raised meanwhile. */
bool copy_follow_format(const struct environment *original, const struct environment *copy,
                        struct error *error);
