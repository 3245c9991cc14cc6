#include "store/control/foreign_keys.h"

#include "dataplane/base/log.h"

/* A partition's keys are its parent's. */
#define KEYS_AROUND(tables)                                                              \
    " FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid WHERE contype = 'f'"      \
    " AND conparentid = 0 AND ARRAY[conrelid, confrelid] && ARRAY(SELECT unnest(" tables \
    "::oid[])"                                                                           \
    " UNION SELECT relid::oid FROM unnest(" tables "::oid[]) t, pg_partition_ancestors(t))"

#define MAY_ALTER \
    "(pg_has_role(relowner, 'USAGE') AND has_table_privilege(confrelid, 'REFERENCES'))"
#define ONE_KEY " WHERE cluster = $1 AND table_oid = $2::oid AND name = $3"

/* Before version 18, a partitioned table's key can only be checked as it is added. */
static const char set_aside_sql[] =
    "INSERT INTO tailrace.foreign_keys SELECT $1, conrelid, conname, confrelid,"
    " format('ALTER TABLE %s ADD CONSTRAINT %I %s%s; COMMENT ON CONSTRAINT %2$I ON %1$s IS %5$L;',"
    "  conrelid::regclass, conname, pg_get_constraintdef(k.oid),"
    "  CASE WHEN convalidated AND relkind = 'r' THEN ' NOT VALID' END,"
    "  obj_description(k.oid, 'pg_constraint')),"
    " CASE WHEN convalidated THEN format('ALTER TABLE %s VALIDATE CONSTRAINT %I;',"
    "  conrelid::regclass, conname) ELSE '' END" KEYS_AROUND(
        "$2") " AND " MAY_ALTER " ON CONFLICT (cluster, table_oid, name) DO UPDATE"
              " SET restoration = excluded.restoration,"
              " validation = coalesce(nullif(excluded.validation, ''), foreign_keys.validation, '')"
              " RETURNING format('ALTER TABLE %s DROP CONSTRAINT %I', table_oid, name)";

enum {
    DUE_OID,
    DUE_NAME,
    DUE_TABLE,
    DUE_RESTORATION,
    DUE_VALIDATION,
    DUE_EXISTS
};

static const char due_sql[] =
    "SELECT f.table_oid::oid, name, f.table_oid, restoration, validation,"
    " (SELECT count(*) FROM pg_class WHERE oid IN (f.table_oid, referenced))"
    "  = 1 + (f.table_oid <> referenced)::int"
    " FROM tailrace.foreign_keys f WHERE cluster = $1 AND NOT EXISTS (SELECT FROM tailrace.tables t"
    "  WHERE phase NOT IN ('active', 'gone', 'removed')"
    " AND to_regclass(nullif(target_name, '')) = ANY (ARRAY("
    "   SELECT relid FROM unnest(ARRAY[f.table_oid, referenced]) end_,"
    "   LATERAL (SELECT end_ AS relid UNION SELECT relid FROM pg_partition_tree(end_)) family)))"
    " ORDER BY 1, 2";

/* The query that finds a row with no parent. As under MATCH SIMPLE, one with a null has no need. */
static const char orphan_sql[] =
    "SELECT format('SELECT ROW(%s)::text FROM %s%s c WHERE num_nulls(%1$s) = 0"
    " AND NOT EXISTS (SELECT FROM %4$s%s p WHERE %s) LIMIT 1',"
    " string_agg(format('c.%I', ours.attname), ', '),"
    " (SELECT 'ONLY ' FROM pg_class WHERE oid = conrelid AND relkind = 'r'), conrelid::regclass,"
    " (SELECT 'ONLY ' FROM pg_class WHERE oid = confrelid AND relkind = 'r'), confrelid::regclass,"
    " string_agg(format('p.%I OPERATOR(%s.%s) c.%I%s', theirs.attname, oprnamespace::regnamespace,"
    "  oprname, ours.attname, ' COLLATE ' || nullif(theirs.attcollation, 0)::regcollation),"
    " ' AND '))"
    " FROM pg_constraint, unnest(conkey, confkey, conpfeqop) pair (our, their, equality)"
    " JOIN pg_operator o ON o.oid = equality, pg_attribute ours, pg_attribute theirs"
    " WHERE conrelid = $1::oid AND conname = $2 AND contype = 'f' AND oprcanmerge"
    " AND (ours.attrelid, ours.attnum, theirs.attrelid, theirs.attnum)"
    "  = (conrelid, our, confrelid, their) GROUP BY conrelid, confrelid";

bool foreign_keys_note(struct pg *pg, const char *cluster, const char *tables, struct error *error)
{
    return pg_run(
        pg,
        "INSERT INTO tailrace.foreign_keys SELECT $1, conrelid, conname, confrelid" KEYS_AROUND(
            "$2") " AND convalidated ORDER BY 2, 3 ON CONFLICT DO NOTHING",
        PG_ARGUMENTS(cluster, tables), error);
}

bool checks_set_aside(struct pg *pg, const char *cluster, const char *tables, struct error *error)
{
    g_autofree char *drops = pg_value(
        pg,
        "WITH listed AS (INSERT INTO tailrace.foreign_keys SELECT $1, conrelid, conname, conrelid,"
        " format('ALTER TABLE %s ADD CONSTRAINT %I %s;"
        " COMMENT ON CONSTRAINT %2$I ON %1$s IS %4$L;',"
        "  conrelid::regclass, conname, pg_get_constraintdef(k.oid),"
        "  obj_description(k.oid, 'pg_constraint')),"
        /* A table that was made after its parent's check has that as valid. */
        " (WITH RECURSIVE heirs (heir) AS (SELECT k.conrelid"
        "   UNION SELECT inhrelid FROM pg_inherits JOIN heirs ON inhparent = heir)"
        "  SELECT coalesce(string_agg(format('ALTER TABLE IF EXISTS %s VALIDATE CONSTRAINT %I;',"
        "   heir::regclass, conname), ' '), '') FROM heirs JOIN pg_constraint below"
        "  ON conrelid = heir AND conname = k.conname AND convalidated)"
        " FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid"
        " WHERE contype = 'c' AND NOT convalidated AND coninhcount = 0"
        " AND pg_has_role(relowner, 'USAGE') AND conrelid IN (SELECT unnest($2::oid[])"
        "  UNION SELECT relid::oid FROM unnest($2::oid[]) t, pg_partition_ancestors(t))"
        " ON CONFLICT (cluster, table_oid, name) DO UPDATE SET restoration = excluded.restoration,"
        " validation = coalesce(nullif(excluded.validation, ''), foreign_keys.validation)"
        " RETURNING table_oid, name)"
        " SELECT string_agg(format('ALTER TABLE %s DROP CONSTRAINT %I', table_oid, name), '; ')"
        " FROM listed",
        PG_ARGUMENTS(cluster, tables), error);
    return drops != NULL && (drops[0] == '\0' || pg_run_briefly(pg, drops, error));
}

bool foreign_keys_set_aside(struct pg *pg, const char *cluster, const char *tables,
                            struct error *error)
{
    g_autoptr(PGresult) drops = pg_query(pg, set_aside_sql, PG_ARGUMENTS(cluster, tables), error);
    for (int row = 0; row < PQntuples(drops); row++) {
        if (!pg_run_briefly(pg, PQgetvalue(drops, row, 0), error))
            return fail_within(error, "cannot set a foreign key aside for the manual load");
    }
    return drops != NULL;
}

PGresult *foreign_keys_around(struct pg *pg, const char *tables, struct error *error)
{
    return pg_query(pg,
                    "SELECT quote_ident(conname), conrelid::regclass, " MAY_ALTER KEYS_AROUND(
                        "$1") " ORDER BY conrelid, 1",
                    PG_ARGUMENTS(tables), error);
}

bool foreign_keys_are_listed(struct pg *pg, const char *cluster, bool *listed, struct error *error)
{
    g_autoptr(PGresult) rows =
        pg_query(pg, "SELECT FROM tailrace.foreign_keys WHERE cluster = $1 LIMIT 1",
                 PG_ARGUMENTS(cluster), error);
    *listed = PQntuples(rows) > 0;
    return rows != NULL;
}

static bool find_orphan(struct pg *pg, const char *const *key, struct error *error)
{
    g_autofree char *sql = pg_value(pg, orphan_sql, key + 1, error);
    g_autofree char *orphan = sql != NULL && sql[0] != '\0' ? pg_value(pg, sql, NULL, error) : NULL;
    if (sql == NULL || (sql[0] != '\0' && orphan == NULL))
        return false;
    return orphan == NULL || orphan[0] == '\0' ||
           fail(error, ERROR_OPERATOR, "no row is there for the key %.300s", orphan);
}

/* Another subscription may be at the same one. */
static bool restore(struct pg *pg, const char *const *key, struct error *error)
{
    struct error later; /* The next statement meets it. */
    g_autofree char *sql =
        pg_run(pg, "BEGIN", NULL, error)
            ? pg_value(pg, "SELECT restoration FROM tailrace.foreign_keys" ONE_KEY " FOR UPDATE",
                       key, error)
            : NULL;
    if (sql != NULL &&
        (sql[0] == '\0' || pg_try(pg, sql, error) || strcmp(pg_sqlstate(pg), "42710") == 0) &&
        pg_run(pg, "UPDATE tailrace.foreign_keys SET restoration = NULL" ONE_KEY, key, error))
        return pg_run(pg, "COMMIT", NULL, error);
    pg_run(pg, "ROLLBACK", NULL, &later);
    return false;
}

static bool settle_one(struct pg *pg, const char *const *key, const PGresult *due, int row,
                       struct error *error)
{
    const char *validation = PQgetvalue(due, row, DUE_VALIDATION);
    if (!pg_flag(due, row, DUE_EXISTS))
        return true;
    if (PQgetisnull(due, row, DUE_VALIDATION))
        return find_orphan(pg, key, error);
    /* The operator may have dropped it since, as the message says to. */
    return (PQgetisnull(due, row, DUE_RESTORATION) || restore(pg, key, error)) &&
           (validation[0] == '\0' || pg_run(pg, validation, NULL, error) ||
            strcmp(pg_sqlstate(pg), "42704") == 0);
}

bool foreign_keys_settle(struct pg *pg, const char *cluster, const char *log_subject,
                         struct error *error)
{
    g_autoptr(PGresult) due = pg_query(pg, due_sql, PG_ARGUMENTS(cluster), error);
    bool all_hold = due != NULL;
    for (int row = 0; row < PQntuples(due); row++) {
        const char *name = PQgetvalue(due, row, DUE_NAME);
        const char *table = PQgetvalue(due, row, DUE_TABLE);
        const char *const *key = PG_ARGUMENTS(cluster, PQgetvalue(due, row, DUE_OID), name);
        struct error fault;
        bool holds = settle_one(pg, key, due, row, &fault);
        bool is_unreadable = !holds && PQgetisnull(due, row, DUE_VALIDATION) &&
                             strcmp(pg_sqlstate(pg), "42501") == 0;
        if (is_unreadable)
            log_warning("key_unchecked", log_subject, "cannot check the foreign key %s of %s: %s",
                        name, table, fault.text);
        if ((holds || is_unreadable) &&
            pg_run(pg, "DELETE FROM tailrace.foreign_keys" ONE_KEY, key, &fault))
            continue;
        if (fault.kind == ERROR_UNAVAILABLE)
            return fail(error, ERROR_UNAVAILABLE, "%s", fault.text);
        all_hold = fail(error, ERROR_OPERATOR,
                        "the target's foreign key %s of %s does not hold after the load: %s; send "
                        "the rows that it needs, or drop it and delete its row from "
                        "tailrace.foreign_keys",
                        name, table, fault.text);
    }
    return all_hold;
}

char *foreign_keys_restoration(struct pg *pg, const char *cluster, struct error *error)
{
    return pg_value(pg,
                    "SELECT string_agg(restoration, E'\\n') FROM tailrace.foreign_keys"
                    " WHERE cluster = $1 AND table_oid IN (SELECT oid FROM pg_class)"
                    " AND referenced IN (SELECT oid FROM pg_class)",
                    PG_ARGUMENTS(cluster), error);
}
