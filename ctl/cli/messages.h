/* `queue put`, `get`, `browse` and `retry`, which are clients of the queues like any other. */
#pragma once

#include "ctl/cli/command.h"
#include "dataplane/client/client.h"

/* One such command, on the command line or in a node. */
struct delivery {
    const struct invocation *invocation;
    struct outcome *outcome;
    const struct config *config; /* NULL under --data-dir. */
    const char *queue;
    struct dialer dialer;
    int client; /* Of the command socket; -1 on the command line. */
    struct tailrace *connection;
    uint64_t count; /* Of the messages that are done with. */
};

/* Closes any earlier connection. */
bool delivery_connect(struct delivery *delivery, struct tailrace_options options);

/* Always returns false. */
bool delivery_fail(struct delivery *delivery, enum tailrace_status status);

/* A whole number up to `limit`, which NULL leaves as it is. */
bool delivery_read_number(const struct delivery *delivery, const char *option, const char *text,
                          uint64_t limit, uint64_t *number);

/* Runs --exec with the message, and fails unless that succeeds. */
bool delivery_execute(const struct delivery *delivery, const struct tailrace_message *message);

bool delivery_put(struct delivery *delivery);
bool delivery_get(struct delivery *delivery);
bool delivery_browse(struct delivery *delivery);
bool delivery_retry(struct delivery *delivery);
