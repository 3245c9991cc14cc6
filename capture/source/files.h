/* The WAL as the files in the server's pg_wal, read with io_uring. */
#pragma once

#include "capture/source/source.h"
#include "capture/wal/format.h"

/* Fails if io_uring is refused. Opens no file yet. */
struct wal_source *wal_files_open(const char *directory, const struct wal_identity *identity,
                                  struct error *error);

/* Whether this user can read the log that ends at `flushed`, and it is this server's. Blocks. */
bool wal_files_check(const char *directory, const struct wal_identity *identity, uint64_t flushed,
                     struct error *error);
