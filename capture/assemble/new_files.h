/* Which rows are worth holding, of those in files that no committed catalog row names yet.
 *
 * A table that is created, rewritten, or truncated and loaded may take any number of rows before
 * its commit. Only a table that was selected before needs them: a new or rewritten one is reloaded.
 * But a publication needs a new one's too, and its name may change until the commit.
 * A verdict only ever rises, so a rollback to a savepoint cannot make one wrong. */
#pragma once

#include "capture/catalog/relation.h"

struct new_files;

/* Both borrowed. */
struct new_files *new_files_new(const struct catalog *catalog, const struct relations *relations,
                                bool publishes);
void new_files_free(struct new_files *files);

/* Call with each row of pg_class that the transaction `xid` writes. */
void new_files_observe(struct new_files *files, uint32_t xid, const struct class_row *class,
                       bool inserted);

/* Whether the next record of rows in that file must be held. */
bool new_files_admit(struct new_files *files, uint64_t file);

/* When a transaction or a subtransaction has ended. */
void new_files_end(struct new_files *files, uint32_t xid);
