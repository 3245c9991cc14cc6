/* The thread that follows the logical stream and makes log messages of it.
 *
 * It keeps two rules. The server is told only of positions that the send queue has on disk, so
 * after a kill it sends again exactly what the queue lacks. And a transaction in which the server
 * describes a table, as it does after any change to its definition, waits for a view of the
 * catalogs that shows that transaction. */
#pragma once

#include "capture/pgoutput/watcher.h"
#include "dataplane/runtime/ring.h"

struct follower;

/* Starts the thread, which sleeps on `waker` and is the ring's writer. All borrowed. It sets the
 * counters `ready`, `began_at` and `slot`, and those of transactions. */
struct follower *follower_start(const struct engine_context *context, struct watcher *watcher,
                                struct ring *messages, struct waker *waker);

/* After the halt is raised. */
void follower_free(struct follower *follower);

/* Any thread: how far the server has sent. */
uint64_t follower_heard(const struct follower *follower);
