/* In place of its rows, an ignored transaction (ignore.h) gets a notice for every table that it
 * changed. One thread. */
#pragma once

#include "dataplane/message/log_writer.h"

/* What one ignored transaction has changed. Zeroed memory is nothing. */
struct omissions {
    GHashTable *counts;
};

void omissions_add(struct omissions *omissions, struct table *table);

/* Writes the notices into the open transaction, and clears. */
void omissions_write(struct omissions *omissions, const char *reason, struct log_writer *log);
void omissions_clear(struct omissions *omissions);
