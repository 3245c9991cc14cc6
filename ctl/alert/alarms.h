/* Alarms: conditions that have lasted. One fires or clears only once its condition has been the
 * same for the whole hold, and until the first time it is undecided. Pure, and one thread at a
 * time.
 *
 * They are a JSON object like that of the conditions. Each also has "firing" if it is decided, and
 * "since". */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* `now` is as from clock_now, and `time` as from clock_wall. One whose condition is missing stays
 * as it is. */
void alarms_update(json_t *alarms, const json_t *conditions, uint64_t hold, uint64_t now,
                   int64_t time);

/* A new array of those that fire, each with its "name", "subject", "message" and "since". */
json_t *alarms_report(const json_t *alarms);
