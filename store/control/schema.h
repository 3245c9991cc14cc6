/* The control schema `tailrace`, which every target has. Installations that share a database share
 * the schema, and keep their rows apart by cluster name. */
#pragma once

#include "store/pg/pg.h"

enum {
    CONTROL_SCHEMA_VERSION = 7
};

/* Fails on a schema of that name that is not ours, or whose version is unknown. */
bool control_schema_exists(struct pg *pg, bool *exists, struct error *error);

/* The statements that create it for `owner`, in one transaction, for g_free. */
char *control_schema_sql(const char *owner);

/* The statements that undo a cluster's use of it: all of it, unless another cluster has rows there.
 * `*sql` is for g_free, and NULL if there is nothing to undo. */
bool control_schema_removal(struct pg *pg, const char *cluster, char **sql, bool *whole,
                            struct error *error);

/* The rows of tailrace.tables by which a subscription has rows of its own in a table. */
#define CONTROL_OWNED_TABLE "contents <> 'foreign' AND phase <> 'gone' AND target_name <> ''"

/* Takes the text of a regclass[]. Truncates where it can, and otherwise deletes. */
#define CONTROL_EMPTY_TABLES_SQL \
    "SELECT tailrace.empty_tables($1::pg_catalog.text::pg_catalog.regclass[])"

/* Ends a statement that begins "WITH w AS (...)". It fails on the server unless `w` has one row. */
#define CONTROL_ONE_ROW_SQL                                   \
    "SELECT tailrace.wrong_count(pg_catalog.count(*)) FROM w" \
    " HAVING pg_catalog.count(*) OPERATOR(pg_catalog.<>) 1"
#define CONTROL_WRONG_COUNT_SQLSTATE "TR001"
