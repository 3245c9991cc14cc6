/* Cuts a source's log down to what one subscription sends to one target, and maps it. It runs after
 * the send queue, so that one log serves every subscription. What it cannot map becomes a notice,
 * and so stops no other table. One thread. */
#pragma once

#include "capture/filter/mapping.h"
#include "capture/filter/transform.h"
#include "dataplane/message/message.h"

/* All borrowed. */
struct log_filter_options {
    const struct selection *selection;
    const char *target; /* Transactions that first happened there are not sent back to it. */
    struct mappings mappings;
    const char *cluster; /* These two are for the records of ignored transactions. */
    const char *subscription;
    /* The source's peers, former ones too, ending with NULL; or NULL. Each sends its own changes to
     * all. */
    const char *const *peers;
    bool tells_of_losses; /* As in struct capture_options. */
};

struct log_filter;

struct log_filter *log_filter_new(const struct log_filter_options *options);
void log_filter_free(struct log_filter *filter);

/* A sender_filter (dataplane/channel/sender.h). A message with nothing to change is not copied. */
struct message *log_filter_apply(void *filter, struct message *message, struct error *error);

/* Any thread. */
const struct withheld *log_filter_withheld(const struct log_filter *filter);
