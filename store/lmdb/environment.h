/* An LMDB environment as the queues and the restart state use it: its format has a version, every
 * value has a checksum, and its map grows with need. */
#pragma once

#include <lmdb.h>

#include "dataplane/base/bytes.h"
#include "dataplane/base/error.h"

/* The layout of a data_dir and of everything in it. */
enum {
    STORE_FORMAT_VERSION = 2
};

enum shelf {
    SHELF_NAMED, /* Keys are text. */
    SHELF_LOG,   /* Keys start with big-endian sequence numbers. */
};

/* Beside LMDB's own codes. */
enum {
    STORE_BAD_CHECKSUM = -40000
};

struct environment;

/* Creates `directory` if it is missing. Refuses an unknown format, and leaves it untouched. */
struct environment *environment_open(const char *directory, struct error *error);

/* That refusal alone. Opens and creates nothing. */
bool environment_check_format(const char *directory, struct error *error);
void environment_close(struct environment *environment);

/* Deletes an environment's own files, and the folder if that leaves it empty. A folder that holds
 * no environment is left alone. */
bool environment_delete(const char *directory, struct error *error);

struct store_transaction {
    MDB_txn *handle;
    MDB_dbi shelves[2];
};

/* Returns 0, or an LMDB code. What it reads is valid only until it returns. */
typedef int (*store_work)(struct store_transaction *transaction, void *context);

/* Any thread. Waits only while the map is being enlarged. */
bool environment_read(struct environment *environment, store_work work, void *context,
                      struct error *error);

/* Any thread. On disk when it returns. `work` runs again if the map has to grow. */
bool environment_write(struct environment *environment, store_work work, void *context,
                       struct error *error);

/* Drops the pages that reading has added to this process's resident memory. It waits for open
 * transactions, so call it on the thread that writes. */
bool environment_shed_pages(struct environment *environment, struct error *error);

/* Stores `head` followed by `body`. On SHELF_LOG, the key must be the highest. */
int shelf_put(struct store_transaction *transaction, enum shelf shelf, struct slice key,
              struct slice head, struct slice body);

/* The rest give MDB_NOTFOUND where there is nothing. */
int shelf_get(struct store_transaction *transaction, enum shelf shelf, struct slice key,
              struct slice *value);

/* The first entry at or after `*key`, which is set to that entry's. */
int shelf_find(struct store_transaction *transaction, enum shelf shelf, struct slice *key,
               struct slice *value);

/* The same, but it gives only the size of the value, without reading it. */
int shelf_locate(struct store_transaction *transaction, enum shelf shelf, struct slice *key,
                 size_t *size);

int shelf_delete(struct store_transaction *transaction, enum shelf shelf, struct slice key);

static inline struct slice slice_of_text(const char *text)
{
    return (struct slice){(const uint8_t *)text, strlen(text)};
}
