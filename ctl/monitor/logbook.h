/* What a running process does with its log: it prints what passes the level, as text or JSON, and
 * remembers the latest entries. There is one for the process, as there is one standard error. All
 * but the first are for any thread. */
#pragma once

#include <jansson.h>

#include "ctl/config/monitoring.h"

/* Before any thread that logs. */
void logbook_open(const struct monitoring_config *monitoring);

void logbook_set_level(enum log_level level);

/* How many errors that node has logged since that time, up to 10,000. */
unsigned logbook_count_errors(const char *node, int64_t since);

/* A new array of the entries from number `*next` on, without any row's values. Moves `*next`. */
json_t *logbook_read(uint64_t *next);

/* Values follow a colon in a message, so this is all before the first, and any SQLSTATE. Of a
 * problem that is being retried, only the server's own words are left out. For g_free. */
char *text_without_values(const char *text, bool is_retried);
