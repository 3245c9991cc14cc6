/* Committed changes as text: the form in which the two decoders are compared.
 *
 * A transaction shows its position, id and time, and is left out if it has no changes. A row shows
 * each column's name, type, type modifier, part in the key and value. */
#pragma once

#include "dataplane/message/log_format.h"
#include "dataplane/message/table.h"

struct transcript;

struct transcript *transcript_new(void);
void transcript_free(struct transcript *transcript);

/* Starts a change. `kind` is "insert", "truncate" and so on. */
void transcript_change(struct transcript *transcript, const char *kind, struct qualified_name name);

/* Adds to the last change. `row` is "new", "key" or "old", and `word` as in row.h. */
void transcript_field(struct transcript *transcript, const char *row, const struct column *column,
                      uint32_t word, struct slice value);

/* Notices of one kind that follow each other are in no particular order. */
void transcript_notice(struct transcript *transcript, const char *kind, struct qualified_name name);

/* After its changes. */
void transcript_commit(struct transcript *transcript, const struct transaction *transaction);

/* Fails the test at the first difference. */
void transcript_assert_equal(const struct transcript *captured, const struct transcript *expected);
