/* The last few minutes of each *flow*, which is one subscription's way to one target, drawn from a
 * status report for each second. One thread at a time. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct trends;

struct trends *trends_new(void);
void trends_free(struct trends *trends);

/* `before` may be NULL. */
void trends_add(struct trends *trends, const json_t *before, const json_t *status);

/* Gives each subscription its "recent" rates and latencies, and each queue and the retained WAL
 * their "seconds_until_full". With `series`, a subscription also gets those, for charts. */
void trends_annotate(const struct trends *trends, json_t *status, bool series);

/* A new object with that flow's "peak_lag_seconds" and "peak_queue_bytes" since the last call. */
json_t *trends_take_peaks(struct trends *trends, const json_t *subscription);

/* The same flow in an earlier status, if its counts are from the same start; otherwise NULL.
 * Borrowed. */
const json_t *flow_before(const json_t *before, const json_t *subscription);

/* What one of its counts has gained since then, or since that start. */
double flow_gain(const json_t *earlier, const json_t *subscription, const char *count);

/* Its source's "capture", borrowed; or NULL. */
json_t *flow_capture(const json_t *status, const json_t *subscription);
