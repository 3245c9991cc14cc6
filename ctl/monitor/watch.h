/* A node's watch: a thread that gathers the cluster's status once a second. From that come trends,
 * alarms, the clocks' offsets, and what the web server and the scribe read. It never waits for a
 * database or a channel. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct node;
struct watch;

/* The node is borrowed, and has its dials. */
struct watch *watch_new(struct node *node);
void watch_start(struct watch *watch);

/* After the halt is raised. These two allow NULL. */
void watch_stop(struct watch *watch);
void watch_free(struct watch *watch);

/* The rest are for any thread. */

/* A copy of the last status, annotated; NULL if there is none from the last half minute. */
json_t *watch_latest(struct watch *watch);

/* Adds what trends_annotate does, the "alerts" that fire, and whether they are "muted". */
void watch_annotate(struct watch *watch, json_t *status, bool series);

/* As trends_take_peaks. */
json_t *watch_take_peaks(struct watch *watch, const json_t *subscription);

/* Adds its own part to the node's report: "warnings", and for other watches the "ledger". */
void watch_report(struct watch *watch, json_t *report, bool for_watch);
