/* The thread that looks at the live catalogs: when asked, and about once a second while the log
 * moves. For each view that differs from the last it commits a marker, which gives the view its
 * position and the stream a transaction there. Its problems are the keeper's and the
 * tables' in problems.h. */
#pragma once

#include "capture/engine.h"

struct watcher;

/* Starts the thread. All borrowed; `follower` is woken after each look. */
struct watcher *watcher_start(const struct engine_context *context, struct waker *follower);

/* After the halt is raised. */
void watcher_free(struct watcher *watcher);

/* The rest is for any thread. This says that the log has moved. */
void watcher_stir(struct watcher *watcher);

/* The newest view that has not been taken, for g_bytes_unref, or NULL. Cheap if there is none. */
GBytes *watcher_take_view(struct watcher *watcher, uint64_t *position);

/* Whether the views handed over so far show what that transaction did, and so also whatever it had
 * to wait for. If not, asks for another look. */
bool watcher_has_seen(struct watcher *watcher, uint32_t xid);

/* Whether the last look found something that forbids following the stream at all. */
bool watcher_forbids(struct watcher *watcher);

/* The source's flush position, at the last look. */
uint64_t watcher_flushed(const struct watcher *watcher);

/* Blocks for a look that starts after the call. Fails unless every selected table is followed. */
bool watcher_catch_up(struct watcher *watcher, struct error *error);
