/* A connection string that names several servers, as those of a primary and its standbys. They are
 * tried one by one, since libpq, when it must not block, waits for ever on one that is silent. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "dataplane/base/error.h"

/* 1 for any other string. */
unsigned hosts_count(const char *connection_string);

/* The same string for just that one of them, for g_free. With `must_be_primary`, libpq refuses a
 * standby. */
char *hosts_choose(const char *connection_string, unsigned host, bool must_be_primary);

/* Whether libpq would take it. The message never repeats a password. */
bool check_connection_string(const char *text, struct error *error);
