/* From the messages inside one of pgoutput's transactions to changes in the log. */
#pragma once

#include "capture/omissions.h"
#include "capture/pgoutput/tracker.h"

/* Adds the rows that it writes to `*rows`. With `omissions`, they are only counted there. After a
 * failure, abandon the log's transaction. */
bool translate_message(struct tracker *tracker, struct slice bytes, struct log_writer *log,
                       struct omissions *omissions, uint64_t *rows, struct error *error);
