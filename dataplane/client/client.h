/* The library as the node's own parts use it, with no socket file between. */
#pragma once

#include <stdbool.h>

#include "dataplane/client/tailrace.h"

struct dialer {
    /* A connected socket that never blocks, which the connection then owns; or -1 and errno. */
    int (*dial)(void *context);
    void *context;
    int cancel; /* Once this is readable, no call waits any longer. */
};

enum tailrace_status client_connect(const struct tailrace_options *options, struct dialer dialer,
                                    struct tailrace **connection);

/* Puts the first messages, as many as is easy, and sets `*count`. It fails only if the very first
 * is refused. */
enum tailrace_status client_put_some(struct tailrace *connection, const char *queue,
                                     struct tailrace_message *messages, size_t *count);

/* As tailrace_rollback. A blameless one adds to no message's backouts. */
enum tailrace_status client_roll_back(struct tailrace *connection, bool is_blameless);
