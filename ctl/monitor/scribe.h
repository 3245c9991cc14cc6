/* The scribe: a thread that writes down what a node's watch sees. A target's figures go to its
 * database at each `monitor_interval`, and the latest of the log to the data_dir, so that
 * `support-bundle` has that even after a crash. */
#pragma once

#include "ctl/monitor/watch.h"
#include "ctl/setup/site.h"

struct scribe;

/* Both borrowed. */
struct scribe *scribe_new(const struct site *site, struct watch *watch);
void scribe_start(struct scribe *scribe);

/* After the halt is raised. */
void scribe_stop(struct scribe *scribe);
void scribe_free(struct scribe *scribe);

/* A new array of the entries (logbook.h) in an open data_dir. */
json_t *scribe_read_log(const struct site *site);
