/* An environment's folder: LMDB's two files, and `format`.
 *
 * One that has been moved is a symbolic link to a folder on another disk. During a move it has a
 * *spare* beside it, a hidden entry that is the new place until the two are exchanged, and the old
 * place afterwards. So whenever a move is killed, deleting the spare is all that is left to do. */
#pragma once

#include "store/lmdb/format.h"

#define FOLDER_DATA_FILE "data.mdb"
#define FOLDER_LOCK_FILE "lock.mdb"
/* The name under which a data file is written before it replaces the one in use. */
#define FOLDER_NEXT_DATA_FILE "next.mdb"

/* Makes all but the data file, unless it is there. Returns 0 or an errno. */
int folder_prepare(const char *directory);

/* Flushes the entries that lead to its files, which LMDB does not. Returns 0 or an errno. */
int folder_flush(const char *directory);
/* The same for the folder that holds it, after an exchange with its spare. */
bool folder_flush_parent(const char *directory, struct error *error);

/* Deletes an environment's own files, and the folder if that leaves it empty. A folder that holds
 * no environment is left alone. One that has been moved keeps its link and its emptied place, so
 * that it is made again there. */
bool folder_delete(const char *directory, struct error *error);

/* The same for one that is not to be made again: its link and its place go too. */
bool folder_remove(const char *directory, struct error *error);

bool folder_is_link(const char *directory);

/* Where its link leads, for g_free; NULL if it has not been moved. */
char *folder_place(const char *directory);

/* Fails if it is a link that leads nowhere, as when its disk is not mounted. */
bool folder_check_link(const char *directory, struct error *error);

/* For g_free. */
char *folder_spare(const char *directory);

/* Keeps other moves, and `folder_tidy`, away from the folders beside this one until the descriptor
 * is closed. -1 and errno if it cannot, which is EWOULDBLOCK if somebody has them. */
int folder_claim_spares(const char *directory);

/* With that claim. */
bool folder_remove_spare(const char *directory, struct error *error);

/* Removes a spare that no move is using, if it can. */
void folder_tidy(const char *directory);
