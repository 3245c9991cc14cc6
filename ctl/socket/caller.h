/* Who is at the other end of a socket, by the kernel's word, and what the [access] sections let
 * them do. The node's own user and root may do anything. */
#pragma once

#include "ctl/config/config.h"

struct caller {
    char *user;
    bool is_named; /* By some section; or it is the owner. */
    struct grants grants;
};

/* It may block on the machine's list of users. Anything but a Unix socket is nobody's. */
struct caller caller_identify(const struct config *config, int connection);

/* One that may do anything, for the node's own parts. */
struct caller caller_of_node(void);

/* Fails, and logs that, unless it is named. */
bool caller_check_named(const struct caller *caller, const char *node, struct error *error);

/* The first user or group of an [access] section that this machine does not know, borrowed; or
 * NULL.
 */
const char *callers_find_unknown(const struct config *config);

void caller_clear(struct caller *caller);

typedef struct caller caller_handle;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(caller_handle, caller_clear)
