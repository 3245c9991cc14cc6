/* Restart state: named values in a node's data_dir, each with a checksum. Any thread may use it,
 * and calls block on the disk. Opening it locks the data_dir against other processes. */
#pragma once

#include <glib.h>

#include "dataplane/base/bytes.h"
#include "dataplane/base/error.h"
#include "dataplane/runtime/halt.h"

#define STATE_LOCK_FILE "lock"

struct state;
struct environment;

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

/* Borrowed, for copying its file. */
struct environment *state_environment(struct state *state);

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

/* ---- For mirrors ----
 *
 * Each write, and each ticket, has the next serial number. A mirror that has reached one has all
 * that the data_dir had on disk by then: the state, the queues and the files beside them. */

struct state_mirrors {
    /* Any thread. Whether all those that the node waits for have reached that number. */
    bool (*have_reached)(void *context, uint64_t serial);
    void *context;
    struct waker *waker; /* Woken for each new number. */
};

/* Before the node's threads start. */
void state_set_mirrors(struct state *state, struct state_mirrors mirrors);

uint64_t state_serial(const struct state *state);
uint64_t state_ticket(struct state *state);

/* Always true without mirrors. Neither this nor the two above block. */
bool state_is_mirrored(const struct state *state, uint64_t ticket);

/* Zeroed memory is one that has allowed nothing. */
struct release_gate {
    uint64_t allowed;
    uint64_t asked;
    uint64_t ticket;
};

/* What is on disk now would let a slot move to `wanted`. Returns how far the mirrors let it, for
 * the caller to ask again while that is less. */
uint64_t state_allow_release(struct state *state, struct release_gate *gate, uint64_t wanted);

/* Waits until the mirrors have all that is on disk now. It fails if that takes longer than giving
 * up on one that is silent. */
bool state_await_mirrors(struct state *state, const struct halt *halt, struct error *error);

/* Appends every name, with its value if that was written after the serial number `since`, and for 0
 * with all values. Appends nothing if there has been no write since. */
bool state_export(struct state *state, uint64_t since, struct buffer *changes, struct error *error);

/* Makes it equal to the state that those were exported from, whole or not at all. */
bool state_import(struct state *state, struct slice changes, struct error *error);
