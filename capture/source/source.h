/* Where the bytes of the WAL come from. One thread at a time. */
#pragma once

#include "dataplane/base/bytes.h"
#include "dataplane/base/error.h"

struct wal_source {
    const struct wal_source_operations *operations;
    /* Readable when a fetch that gave nothing is worth repeating; -1 if it has none of its own. */
    int descriptor;
};

struct wal_source_operations {
    /* Never blocks. Gives the bytes from `position` to `limit`, or to the end of some page or
     * record before it, borrowed until the next call; or none yet, and then must be asked for the
     * same position again. After a failure it may be asked for any position. */
    bool (*fetch)(struct wal_source *source, uint64_t position, uint64_t limit, struct slice *bytes,
                  struct error *error);
    /* Forgets what it holds, so that the next fetch sees a mended log. */
    void (*refresh)(struct wal_source *source);
    void (*close)(struct wal_source *source);
};
