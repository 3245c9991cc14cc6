/* The record that a source went back in time. Its log soon grows past the place again, and its old
 * WAL is removed, after which it would look like one that has only lost its slot. Its tables would
 * then be reloaded over the only copy of what it has lost. These block on the disk. */
#pragma once

#include "store/state/state.h"

/* Records that the log no longer has what somebody had read up to `position`. Keeps the error. */
void fork_note(struct state *state, uint64_t position);

/* The same for a server that may only be an outdated primary, until the right one is seen again. */
void fork_suspect(struct state *state, uint64_t position);
bool fork_dismiss_suspicion(struct state *state, struct error *error);

/* Fails if that was found of a position at or after this one. */
bool fork_require_none(struct state *state, uint64_t position, struct error *error);

/* Fails, and records it, if a log that ends at `flushed` once reached `seen`. */
bool fork_check_end(struct state *state, uint64_t flushed, uint64_t seen, struct error *error);

/* Always returns false. */
bool fork_fail(uint64_t position, struct error *error);
