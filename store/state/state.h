/* Restart state: named values in a node's data_dir, each with a checksum. Any thread may use it,
 * and calls block on the disk. Opening it locks the data_dir against other processes. */
#pragma once

#include <glib.h>

#include "dataplane/base/bytes.h"
#include "dataplane/base/error.h"

struct state;

/* Creates `data_dir` if it is missing. */
struct state *state_open(const char *data_dir, struct error *error);

/* What is wrong with it, as a static text, or NULL. Every use of one that is damaged fails. */
const char *state_damage(const struct state *state);

/* Deletes all of its values, and with them any damage. */
bool state_renew(struct state *state, struct error *error);

/* Puts its files and the data_dir's lock back if somebody has deleted them, and sets `*mended`. */
bool state_tend(struct state *state, bool *mended, struct error *error);

/* Whether that failed because another process has locked the data_dir since. */
bool state_is_taken(const struct state *state);

/* Fails if this user could not create the data_dir, or write to it. Changes nothing. */
bool state_check_directory(const char *data_dir, struct error *error);

/* NULL is allowed. */
void state_close(struct state *state);

const char *state_directory(const struct state *state);

/* Sets `*value`, for g_bytes_unref, or to NULL if there is none. */
bool state_get(struct state *state, const char *name, GBytes **value, struct error *error);

/* The same for text, for g_free. */
bool state_get_text(struct state *state, const char *name, char **text, struct error *error);

/* On disk, whole or not at all, when it returns. */
bool state_put(struct state *state, const char *name, struct slice value, struct error *error);
bool state_put_text(struct state *state, const char *name, const char *text, struct error *error);
bool state_delete(struct state *state, const char *name, struct error *error);

/* Deletes all whose names start with one of the prefixes, which end with NULL, or none of them. */
bool state_delete_all(struct state *state, const char *const *prefixes, struct error *error);

/* The names that start with `prefix`, in order, for g_ptr_array_unref; NULL on failure. */
GPtrArray *state_names(struct state *state, const char *prefix, struct error *error);
