/* What the files of dataplane/value/print share. */
#pragma once

#include "dataplane/value/print/print.h"
#include "dataplane/value/spelling.h"

/* Reads a value in wire form, and appends its text. The reader says whether that went well. */
typedef void scalar_printer(struct reader *value, struct buffer *text);

scalar_printer print_float4, print_float8, print_numeric, print_money;
scalar_printer print_date, print_time, print_timetz, print_timestamp, print_timestamptz,
    print_interval;
scalar_printer print_point, print_lseg, print_box, print_line, print_circle, print_path,
    print_polygon;
scalar_printer print_tsvector, print_tsquery, print_xml;
scalar_printer print_hstore, print_vector, print_halfvec, print_sparsevec;

/* By the bits of a float4. */
void put_float4(struct buffer *text, uint32_t bits);

/* These put what follows `start` in quotes, if it needs them there. */
void quote_element(struct buffer *text, size_t start, char delimiter);
void quote_bound(struct buffer *text, size_t start);
void quote_field(struct buffer *text, size_t start);

/* Always, with `escape` before each quote and backslash; if that is 0, they are doubled. */
void quote_with(struct buffer *text, size_t start, char quote, char escape);
