/* [access] sections: what Unix users may do through a node's sockets. */
#pragma once

#include "store/broker/rules.h"

struct access_config {
    char **users; /* These two: names or numbers. */
    char **groups;
    struct grants grants;
};

/* The commands that a grant can name, which end with NULL. Putting and getting go by the queue. */
extern const char *const grantable_commands[];

/* Untyped, to serve as the release function of GLib containers. */
void access_config_free(void *access);
