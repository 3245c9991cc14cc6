/* [access] sections: what Unix users may do through a node's sockets. */
#pragma once

#include "store/broker/rules.h"

struct access_config {
    char **users; /* These two: names or numbers. */
    char **groups;
    struct grants grants;
};

/* Untyped, to serve as the release function of GLib containers. */
void access_config_free(void *access);
