/* The porter: runs one round of a load (load.h) after another, each on a thread of its own, and
 * knows when the next is due. All calls are for the subscriber's thread, unless they say otherwise.
 */
#pragma once

#include "ctl/node/host.h"
#include "ctl/node/load/load.h"

struct porter;

/* All borrowed. The owner is woken when a round has news, or ends. */
struct porter *porter_new(struct host *host, const struct subscription_config *subscription,
                          const struct progress_key *key, struct waker *owner);

/* After the halt is raised. */
void porter_stop(struct porter *porter);
void porter_free(struct porter *porter);

/* Until the round has been collected. */
bool porter_is_busy(const struct porter *porter);

/* When the book calls for the next round; NEVER if it does not, or if one is on. There is only one
 * spill, so no round starts while tables are catching up. */
uint64_t porter_next_round(struct porter *porter, const struct book *book, bool first_load);

/* Has a round check the target's foreign keys (store/control/foreign_keys.h), when no load is due.
 */
void porter_order_check(struct porter *porter);

/* Any thread: from then until they have all been found to hold. */
bool porter_owes_check(const struct porter *porter);

/* `received` is the end of the receive queue. */
void porter_start_round(struct porter *porter, const struct progress *terms, uint64_t epoch,
                        uint64_t received, struct schema_standing schema);

/* True, once, when the round has ended. The book is then out of date. */
bool porter_collect(struct porter *porter);

/* Whether a round has changed the tables since the last call. */
bool porter_has_news(struct porter *porter);

/* While busy: the round's tables will need the changes after this. */
uint64_t porter_hold(const struct porter *porter);

/* Any thread: has failed tables tried again at once. */
void porter_hurry(struct porter *porter);

/* Any thread. */
void porter_report_problems(const struct porter *porter, json_t *problems);
uint64_t porter_count_loads(const struct porter *porter);
struct gauge *porter_gauge(struct porter *porter);
