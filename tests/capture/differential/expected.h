/* The server's side of the comparison: what pgoutput sends in binary, with these amendments and no
 * others.
 *
 * - Tables outside `public` are not selected.
 * - DDL adds notices and leaves changes out, as fates.h says.
 * - An xml value, and an empty tsquery, int2vector or oidvector, are in text form.
 * - A column of the replica identity is never "unchanged", but has the old row's value. */
#pragma once

#include "tests/capture/differential/tally.h"
#include "tests/capture/differential/transcript.h"

#define ROWS_COMPARED "rows compared"
#define ROWS_LEFT_OUT "changes left out for a reload"

struct expected;

/* Decodes from now on. Borrows both, and tells the tally which events to require. */
struct expected *expected_new(const char *source, struct tally *tally);
void expected_free(struct expected *expected);

/* What was committed since the last call. */
void expected_read(struct expected *expected, struct transcript *transcript);
