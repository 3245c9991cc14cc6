/* What the servers do, to write the WAL of the seeds. */
#pragma once

struct wal_script {
    /* Run in turn, once the schema `s` has been made. NULL follows the last. */
    const char *statements[12];
    /* If set, the server logs page images, with this wal_compression. */
    const char *compression;
};

/* An empty one follows the last. */
extern const struct wal_script wal_scripts[];
