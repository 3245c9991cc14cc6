/* What the log says in place of changes that the slot was advanced past. */
#pragma once

#include "dataplane/message/log_writer.h"

#define REASON_RETAINED_WAL REASON_LOSS " changes when the retained WAL passed max_retained_wal"

/* Writes and flushes one transaction at `position`, which reloads the tables (of struct table). */
void loss_write(struct log_writer *log, const GPtrArray *tables, const char *reason,
                uint64_t position);
