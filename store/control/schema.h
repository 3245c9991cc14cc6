/* The control schema `tailrace`, which every target has. Installations that share a database share
 * the schema, and keep their rows apart by cluster name. */
#pragma once

#include "store/pg/pg.h"

/* The program works on any version from the oldest on, and leaves it at that until it is migrated.
 */
enum {
    CONTROL_SCHEMA_OLDEST = 7,
    CONTROL_SCHEMA_VERSION = 8
};

/* Both fail on a schema of that name that is not ours, or whose version is outside that range. The
 * version is 0 if there is no schema. */
bool control_schema_exists(struct pg *pg, bool *exists, struct error *error);
bool control_schema_version(struct pg *pg, uint32_t *version, struct error *error);

/* The statements that create the newest for `owner`, in one transaction, for g_free. */
char *control_schema_sql(const char *owner);

/* The same for the connection's role. While its node's data_dir is not migrated they create the
 * oldest, so that the older program still starts. */
char *control_schema_sql_for(const struct pg *pg);

/* What a version after the oldest brings, for a plan. A static text. */
const char *control_schema_step(uint32_t version);

/* Takes every step up to the newest version, in one transaction that does not hold up apply. */
bool control_schema_migrate(struct pg *pg, struct error *error);

/* The other clusters that use it, with commas between, for g_free. */
char *control_schema_other_clusters(struct pg *pg, const char *cluster, struct error *error);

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
