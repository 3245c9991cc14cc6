/* An environment's folder: LMDB's two files, and `format`, which holds the version as text. */
#pragma once

#include "dataplane/base/error.h"

/* The layout of a data_dir and of everything in it. */
enum {
    STORE_FORMAT_VERSION = 6
};

#define FOLDER_DATA_FILE "data.mdb"
#define FOLDER_LOCK_FILE "lock.mdb"

/* Fails if the folder has a format that is not known. Creates nothing. */
bool folder_check_format(const char *directory, struct error *error);

/* Makes all but the data file, unless it is there. Returns 0 or an errno. */
int folder_prepare(const char *directory);

/* Flushes the entries that lead to its files, which LMDB does not. Returns 0 or an errno. */
int folder_flush(const char *directory);

/* Deletes an environment's own files, and the folder if that leaves it empty. A folder that holds
 * no environment is left alone. */
bool folder_delete(const char *directory, struct error *error);

/* The name under which a data file is written before it replaces the one in use. */
#define FOLDER_NEXT_DATA_FILE "next.mdb"
