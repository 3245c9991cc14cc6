/* What the targets ask of every result. Each of these aborts if it is not so. */
#pragma once

#include "dataplane/message/log_reader.h"
#include "dataplane/message/log_writer.h"

/* A refusal has a kind, and a text that can be logged. Always returns false. */
bool check_refusal(const struct error *error);

/* These read the first byte and the last, so that a sanitizer sees whether they are there. */
void check_readable(struct slice bytes);
void check_text(const char *text);

/* Whether the change's rows have a field for each of the table's columns. This does not abort. */
bool rows_fit(const struct change *change, const struct table *table);

/* Takes the writer's finished messages. Whatever capture was fed, a target must be able to read
 * them. Returns how many changes they hold. */
size_t check_written(struct log_writer *writer, struct log_reader *reader);
