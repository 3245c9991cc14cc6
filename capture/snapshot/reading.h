/* A reading of a table's rows by COPY, as they are sent: on a source through the mapping, and on a
 * target as they lie. */
#pragma once

#include "capture/snapshot/inventory.h"
#include "dataplane/message/load_format.h"

/* Until the transaction or the savepoint ends. */
#define SQL_READ_ALIKE "SET LOCAL TimeZone = 'UTC'; SET LOCAL max_parallel_workers_per_gather = 0"

/* All borrowed. */
struct reading {
    const struct table *table;           /* As it is sent. */
    const struct projection *projection; /* NULL on a target. */
    const char *rows;                    /* The table's name in SQL. */
    const char *condition;
    struct slice wanted; /* A byte for each column. */
    /* Lines of text to compare, each with its place first and then the key's columns. Otherwise it
     * is for a load: in binary unless table_needs_text. */
    bool as_lines;
    bool with_partition; /* Each line's place has the OID of its table after it. */
    uint64_t position;   /* Of the snapshot, for a history. */
};

/* These begin a COPY, to be read with pg_copy_read. */
bool reading_of_pages(const struct reading *reading, struct pg *pg, struct page_range pages,
                      struct error *error);
bool reading_of_places(const struct reading *reading, struct pg *pg, const uint64_t *places,
                       size_t count, struct error *error);

/* The columns in the order in which they come, of size_t, for g_array_unref. */
GArray *reading_columns(const struct reading *reading);

/* Of a tid's text; 0 if it is none. Sets `*rest`, which may be NULL, to what follows. */
uint64_t place_parse(const char *text, const char **rest);

/* The condition for rows in those places, for g_free. */
char *places_sql(const uint64_t *places, size_t count);

/* For qsort. */
int place_compare(const void *left, const void *right);
