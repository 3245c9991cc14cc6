/* A node's work as a source: one capture and one send queue, and for each target of each of its
 * subscriptions a sender and the providers of loads and comparisons. */
#pragma once

#include "ctl/node/host.h"

struct source;

/* Adds its stages to the host's runners. The host is borrowed. */
struct source *source_new(struct host *host, struct error *error);

/* Once set-up is done: begins to use the database. */
bool source_start(struct source *source, struct error *error);

/* About once a second, on the thread that started it. */
bool source_tend(struct source *source, struct error *error);

/* After the halt is raised and the runners have stopped. Free it only once every node of the
 * process has stopped, since their lanes wake its threads. Both allow NULL. */
void source_stop(struct source *source);
void source_free(struct source *source);

/* Borrowed: its capture, the runner of that, its send queue, and the watch on slow readers of that.
 */
struct capture *source_capture(const struct source *source);
struct runner *source_runner(const struct source *source);
struct queue *source_queue(const struct source *source);
struct laggards *source_laggards(const struct source *source);

/* Borrowed: as from host_peers_ever, for one of its subscriptions; NULL unless that is among peers.
 */
const char *const *source_peers(const struct source *source,
                                const struct subscription_config *subscription);

/* Any thread; see marker.h. */
uint64_t source_request_mark(struct source *source);

/* Any thread that may block, after the start. Returns once the send queue has, on disk, all that
 * was committed before the call. Sets `*position`, which may be NULL, to a place past that. */
bool source_reach_present(struct source *source, uint64_t deadline, uint64_t *position,
                          struct error *error);

/* Any thread. Adds to `problems`. */
json_t *source_report(struct source *source, json_t *problems);

/* Any thread. */
void source_obey_dials(struct source *source);
