/* A network namespace of the benchmark's own, with one address. It has no name, so it goes when the
 * last process in it does. Unix sockets still reach across. */
#pragma once

#include <stdbool.h>

struct site {
    int inside; /* Descriptors of namespaces. */
    int outside;
    const char *host;
};

/* False, with errno set, if this process may not make one. It has no interface yet. */
bool site_open(struct site *site, const char *host);
void site_close(const struct site *site);

/* In between, this thread is at the site, and so for good is each process that it starts. With
 * NULL they do nothing. */
void site_enter(const struct site *site);
void site_leave(const struct site *site);
