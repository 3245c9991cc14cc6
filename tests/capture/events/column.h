/* The column v of a real server's table t, as events show it. */
#pragma once

#include "dataplane/value/event_value.h"
#include "store/pg/pg.h"
#include "tests/support/test.h"

struct source {
    struct database database;
    struct pg *pg;
    PGconn *session; /* The same connection. */
};

void source_open(struct source *source, const char *database);

/* The inventory's descriptor of public.t, for table_release. */
struct table *source_describe(struct source *source);

/* For PQclear. Values come in the server's encoding. */
PGresult *source_values(struct source *source, bool as_text);

/* The first column of that row, as a field in a block of exactly its size. For g_bytes_unref. */
GBytes *field_of_row(const PGresult *values, int row);
GBytes *field_of_bytes(struct slice value, bool is_text);
struct slice slice_of_field(GBytes *field);

/* For g_free; NULL if the field is refused. Each checks that it is UTF-8, or JSON on one line. */
char *json_of_field(struct event_value *value, GBytes *field);
char *text_of_field(struct event_value *value, GBytes *field);
