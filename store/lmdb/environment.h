/* An LMDB environment as the queues and the restart state use it: its format has a version, its map
 * grows with need, and damage to it is an error and never a crash.
 *
 * Once damage is found, at the opening or later, every transaction fails until the environment is
 * renewed. Any thread may read and write. The rest is for one thread, unless it says otherwise. */
#pragma once

#include "dataplane/base/error.h"
#include "store/lmdb/shelf.h"

struct environment;

/* Creates `directory` if it is missing. Refuses an unknown format, and leaves it untouched, and a
 * link that leads nowhere. Damage is no failure. */
struct environment *environment_open(const char *directory, struct error *error);

/* NULL is allowed. */
void environment_close(struct environment *environment);

/* Any thread. What is wrong with it, as a static text; NULL if nothing is known to be. */
const char *environment_damage(const struct environment *environment);

/* Returns 0, or an LMDB code. What it reads is valid only until it returns. It may be cut off at
 * any access to the store, so it should own no memory. */
typedef int (*store_work)(struct store_transaction *transaction, void *context);

/* Waits only while the file is being mapped again. */
bool environment_read(struct environment *environment, store_work work, void *context,
                      struct error *error);

/* On disk when it returns. `work` runs again if the map has to grow. */
bool environment_write(struct environment *environment, store_work work, void *context,
                       struct error *error);

/* Any thread that may block. Drops the pages that reading has added to this process's resident
 * memory. */
bool environment_shed_pages(struct environment *environment, struct error *error);

/* Deletes all that it holds, and gives the space back. After a failure it counts as damaged. */
bool environment_renew(struct environment *environment, struct error *error);

/* Any thread that may block. Checks the file's structure again, as the opening did. */
void environment_examine(struct environment *environment);

/* Writes the file anew, with no free pages. Nothing is lost if it fails. */
bool environment_compact(struct environment *environment, struct error *error);

/* Whether somebody has deleted the file. It goes on working, but would not outlast the process.
 * Compacting puts it back. */
bool environment_is_deleted(struct environment *environment);

/* Any thread. */
uint64_t environment_file_size(const struct environment *environment);

/* Any thread. As it was opened, wherever that leads now. Borrowed. */
const char *environment_directory(const struct environment *environment);

/* Any thread that may block. Between the two, nothing is written, renewed or compacted, and the
 * holder may only read. */
void environment_hold(struct environment *environment);
void environment_release(struct environment *environment);

/* For the holder, once the directory leads to the file of `other`, which nobody else uses. Goes on
 * with that file, and leaves `other` fit only to be closed. */
void environment_swap_files(struct environment *environment, struct environment *other);
