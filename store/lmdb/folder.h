/* An environment's folder: LMDB's two files, and `format`. */
#pragma once

#include "store/lmdb/format.h"

#define FOLDER_DATA_FILE "data.mdb"
#define FOLDER_LOCK_FILE "lock.mdb"

/* Makes all but the data file, unless it is there. Returns 0 or an errno. */
int folder_prepare(const char *directory);

/* Flushes the entries that lead to its files, which LMDB does not. Returns 0 or an errno. */
int folder_flush(const char *directory);

/* Deletes an environment's own files, and the folder if that leaves it empty. A folder that holds
 * no environment is left alone. */
bool folder_delete(const char *directory, struct error *error);

/* The name under which a data file is written before it replaces the one in use. */
#define FOLDER_NEXT_DATA_FILE "next.mdb"
