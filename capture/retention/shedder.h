/* The shedder stands between an engine and the send queue, and nearly always just passes messages
 * on. When a full queue would make the source keep too much WAL, it drops them instead, and owes
 * the queue a reload of each table that they changed.
 *
 * To the engine a dropped message counts as appended, and as durable once the debt is saved, so the
 * slot moves by its usual rules. The queue stands still until there is room for the notices, which
 * cover the whole interval. A target therefore never passes a lost change without hearing of it. */
#pragma once

#include "capture/capture.h"
#include "store/state/state.h"

struct shedder;

/* Both borrowed. */
struct shedder *shedder_new(const struct capture_options *options,
                            const struct capture_counters *counters);
void shedder_free(struct shedder *shedder);

/* Before any other use: takes up the debt that a previous run left. Blocks on the disk. */
bool shedder_load(struct shedder *shedder, struct error *error);

/* These two are for the stage's thread. Polling pays the debt when there is room. */
struct appender *shedder_appender(struct shedder *shedder);
unsigned shedder_poll(struct shedder *shedder);

/* The rest is for one other thread. */

/* Whether the engine has been refused room since it was last given some. */
bool shedder_is_blocking(const struct shedder *shedder);

bool shedder_is_paused(const struct shedder *shedder);

/* Drops what the queue has no room for, until the slot has come that far. */
void shedder_drop_until(struct shedder *shedder, uint64_t position);

/* Lets nothing more through, for as long as the process runs. */
void shedder_close(struct shedder *shedder);

/* Once closed: owes a reload of these tables (of struct table) for all up to `position`. */
void shedder_owe(struct shedder *shedder, const GPtrArray *tables, uint64_t position);

/* The tables that it owes, for g_ptr_array_unref. */
GPtrArray *shedder_debt(struct shedder *shedder);

/* Saves the debt, unless the queue has yet to commit what came before it. Blocks on the disk. */
bool shedder_save(struct shedder *shedder, struct error *error);
