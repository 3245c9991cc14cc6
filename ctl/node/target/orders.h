/* The operator's orders to reload tables, on their way to a subscriber's thread. Asking never
 * blocks: the same request is made again and again, until the reply has the outcome. */
#pragma once

#include "ctl/node/target/clerk.h"

struct orders;

struct orders *orders_new(void);
void orders_free(struct orders *orders);

/* Any thread. The request has an "id" of the asker's choosing, the patterns under "tables", and
 * "confirmed", without which the tables are only listed. The reply is a new reference: {} for now,
 * and in the end "tables" or "error". An order that is no longer asked about is withdrawn. */
json_t *orders_ask(struct orders *orders, const json_t *request);

bool orders_are_waiting(struct orders *orders);

/* While apply stands still. Fails only if the book is in doubt. */
bool orders_carry_out(struct orders *orders, const struct clerk *clerk, struct error *error);
