/* A thread that takes the connections to one socket in a data_dir, and makes the socket again if
 * somebody deletes it. */
#pragma once

#include "dataplane/base/error.h"
#include "dataplane/runtime/halt.h"

/* All borrowed, for the listener's life. */
struct listener_options {
    const char *data_dir;
    const char *file;
    bool is_shared; /* Any user can reach it, and `admit` has to judge them. */
    const struct halt *halt;
    /* On the listener's thread. Takes over the connection, which never blocks. */
    void (*admit)(void *context, int descriptor);
    void *context;
};

struct listener;

/* The caller holds the data_dir's lock, so a socket that is already there is stale. */
struct listener *listener_start(const struct listener_options *options, struct error *error);

/* After the halt is raised. NULL is allowed. */
void listener_close(struct listener *listener);
