/* Orders on their way to a thread that may block. Asking never does: the same request is made again
 * and again, until the reply has the outcome. Any thread may make any call. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct mailbox;

struct mailbox *mailbox_new(void);
void mailbox_free(struct mailbox *mailbox);

/* The request has an "id" of the asker's choosing. The reply is a new reference, and {} for now. An
 * order that is no longer asked about is withdrawn. */
json_t *mailbox_ask(struct mailbox *mailbox, const json_t *request);

bool mailbox_has_waiting(struct mailbox *mailbox);

/* A copy of a request that waits, which is then no longer offered; or NULL. */
json_t *mailbox_take(struct mailbox *mailbox);

/* Takes over the outcome. With NULL, the request waits again. */
void mailbox_settle(struct mailbox *mailbox, const json_t *request, json_t *outcome);
