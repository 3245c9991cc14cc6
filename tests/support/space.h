/* Network namespaces, as the test's own machines. Making one needs root. */
#pragma once

#include <glib.h>

#include "tests/support/child.h"

/* An empty one with private mounts, which lasts as long as the process returned. NULL if this
 * machine allows none. */
struct child *space_try(void);

/* Adds the words that run the rest of a command in it. */
void space_enter(GStrvBuilder *words, const struct child *space);

/* Runs a shell command in it. */
void space_run(const struct child *space, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* A veth pair, up, with the same name at both ends. */
void space_connect(const struct child *one, const struct child *other, const char *name);
