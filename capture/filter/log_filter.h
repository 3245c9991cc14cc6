/* Cuts a source's log down to what one subscription sends to one target. It runs after the send
 * queue, so that one log serves every subscription. One thread. */
#pragma once

#include "capture/filter/selection.h"
#include "dataplane/message/message.h"

struct log_filter;

/* Both borrowed. Transactions that first happened on `target` are not sent back to it. */
struct log_filter *log_filter_new(const struct selection *selection, const char *target);
void log_filter_free(struct log_filter *filter);

/* A sender_filter (dataplane/channel/sender.h). A message with nothing to drop is not copied. */
struct message *log_filter_apply(void *filter, struct message *message, struct error *error);
