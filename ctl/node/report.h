/* The pieces that every part's JSON report is made of. Each returns a new reference. */
#pragma once

#include <jansson.h>

#include "capture/log_plan.h"
#include "dataplane/message/log_format.h"
#include "dataplane/runtime/counter.h"
#include "dataplane/runtime/health.h"
#include "store/queue/queue.h"

/* Any bytes become valid text. */
json_t *report_text(const char *text);

/* An array of those. NULL gives an empty one. */
json_t *report_texts(const GPtrArray *texts);

/* As PostgreSQL writes it; null for 0. */
json_t *report_position(uint64_t position);

json_t *report_count(const struct counter *counter);

/* A span in the units of clock_now, as seconds. */
json_t *report_span(uint64_t span);

/* One as from clock_wall, in ISO 8601; null for 0. */
json_t *report_time(int64_t time);

json_t *report_transaction(const struct transaction *transaction);
json_t *report_queue(const struct queue *queue);

/* Sets the members "log", "log_reason" and "log_limits". */
void report_log_plan(json_t *report, const struct log_plan *plan);

/* Appends what those members say, as sentences, if the report has them. */
void render_log_plan(const char *node, const json_t *report, GString *text);

/* Adds to the array `problems`, if there is one: its part, its code, its kind ("retrying" or
 * "needs_operator") and its message. */
void report_problem(json_t *problems, struct health *health);

/* For reading reports. A missing member gives NAN, "", false, 0 and 0. */
double member_number(const json_t *object, const char *name);
const char *member_text(const json_t *object, const char *name);
bool member_flag(const json_t *object, const char *name);
uint64_t member_count(const json_t *object, const char *name);
uint64_t member_position(const json_t *object, const char *name);

/* Borrowed: what lies at a path such as "queue/bytes"; or NULL. */
json_t *member_at(const json_t *object, const char *path);

/* Null unless it is finite. */
json_t *report_number(double number);

/* The first element of `array` whose member `name` is `value`, borrowed; or NULL. */
json_t *find_by_member(const json_t *array, const char *name, const char *value);
/* The same, by two members. */
json_t *find_by_members(const json_t *array, const char *name, const char *value,
                        const char *other_name, const char *other_value);
bool list_has_text(const json_t *array, const char *text);

/* What a source's "capture" says of one of its senders, borrowed; or NULL. */
const json_t *find_sending(const json_t *capture, const char *subscription, const char *target);

/* A subscription's delay as the file would write it, for g_free; NULL if it has none. */
char *report_delay_text(const json_t *subscription);
