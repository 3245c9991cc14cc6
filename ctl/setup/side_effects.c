#include "ctl/setup/side_effects.h"

#include "capture/snapshot/identity.h"

enum {
    NAMES_SHOWN = 3
};

static bool gets_full_identity(const struct source_table *source)
{
    return identity_to_be(source) == 'f' && !source->needs_full_identity;
}

static bool gets_index_identity(const struct source_table *source)
{
    return !source->identity_usable && identity_to_be(source) == 'i';
}

/* The first few of the tables that the test holds for, or "". */
static GString *name_tables(const GPtrArray *tables, bool (*test)(const struct source_table *))
{
    GString *names = g_string_new(NULL);
    unsigned count = 0;
    for (unsigned index = 0; index < tables->len; index++) {
        const struct source_table *source = tables->pdata[index];
        if (test(source) && count++ < NAMES_SHOWN)
            g_string_append_printf(names, "%s%s", count > 1 ? ", " : "", source->label);
    }
    if (count > NAMES_SHOWN)
        g_string_append_printf(names, " and %u more", count - NAMES_SHOWN);
    return names;
}

static void warn_of_identities(struct inspection *inspection, struct inspected_site *at,
                               const GPtrArray *tables)
{
    g_autoptr(GString) full = name_tables(tables, gets_full_identity);
    g_autoptr(GString) indexed = name_tables(tables, gets_index_identity);
    if (full->len > 0)
        inspection_add(inspection, FINDING_WARNING, at,
                       "with REPLICA IDENTITY FULL on %s, each update and delete writes the whole "
                       "old row to the WAL, and without a key scans any target's table; a primary "
                       "key that is not deferrable, as the identity, avoids both",
                       full->str);
    if (indexed->len > 0)
        inspection_add(inspection, FINDING_WARNING, at,
                       "a unique index becomes the replica identity of %s, so its columns must "
                       "stay NOT NULL; choose another identity before you drop that index",
                       indexed->str);
}

static bool warn_of_new_identities(struct inspection *inspection, struct inspected_site *at,
                                   const GPtrArray *tables, struct error *error)
{
    g_autoptr(GString) oids = g_string_new("{0");
    for (unsigned index = 0; index < tables->len; index++) {
        const struct source_table *source = tables->pdata[index];
        if (!source->identity_usable)
            g_string_append_printf(oids, ",%u", source->oid);
    }
    if (strcmp(g_string_append_c(oids, '}')->str, "{0}") == 0)
        return true;
    g_autoptr(PGresult) rows = pg_query(
        at->pg,
        "SELECT quote_ident(pubname), min(c::regclass::text), count(DISTINCT c) - 1"
        " FROM pg_publication, pg_get_publication_tables(pubname::text) t, unnest($1::oid[]) c"
        " WHERE (t.relid = c OR t.relid IN (SELECT relid FROM pg_partition_ancestors(c)))"
        " AND pubname <> $2 GROUP BY 1 ORDER BY 1",
        PG_ARGUMENTS(oids->str, at->site->plan.publication), error);
    for (int row = 0; row < PQntuples(rows); row++) {
        g_autofree char *others = g_strdup_printf(" and %s more", PQgetvalue(rows, row, 2));
        inspection_add(inspection, FINDING_WARNING, at,
                       "the publication %s also has %s%s, whose replica identity set-up changes; "
                       "its subscribers will get updates and deletes by the new identity, which "
                       "any column list or row filter of it must allow for",
                       PQgetvalue(rows, row, 0), PQgetvalue(rows, row, 1),
                       pg_number(rows, row, 2) > 0 ? others : "");
    }
    return rows != NULL;
}

static bool warn_of_messages(struct inspection *inspection, struct inspected_site *at,
                             struct error *error)
{
    g_autofree char *slots =
        pg_value(at->pg,
                 "SELECT string_agg(slot_name, ', ' ORDER BY slot_name) FROM pg_replication_slots"
                 " WHERE database = current_database() AND slot_name NOT LIKE 'tailrace%' AND "
                 "slot_name <> $1",
                 PG_ARGUMENTS(at->site->plan.slot), error);
    if (slots != NULL && slots[0] != '\0')
        inspection_add(inspection, FINDING_WARNING, at,
                       "Tailrace writes logical messages with the prefix \"tailrace\", which the "
                       "readers of these slots get if they ask for messages (PostgreSQL's own "
                       "subscriptions do not): %s",
                       slots);
    return slots != NULL;
}

static bool warn_of_signals(struct inspection *inspection, struct inspected_site *at,
                            struct error *error)
{
    g_autofree char *grant = pg_value(
        at->pg,
        "SELECT format('REVOKE EXECUTE ON FUNCTION %1$s FROM PUBLIC; GRANT EXECUTE ON FUNCTION "
        "%1$s TO %2$I;',"
        " string_agg(oid::regprocedure::text, ', '), current_user) FROM pg_proc"
        " WHERE proname = 'pg_logical_emit_message' AND has_function_privilege('public', oid, "
        "'EXECUTE')"
        " AND EXISTS (SELECT FROM pg_roles r WHERE rolcanlogin AND NOT rolsuper AND NOT "
        "rolreplication"
        "  AND has_database_privilege(r.oid, current_database(), 'CONNECT')) HAVING count(*) > 0",
        NULL, error);
    if (grant != NULL && grant[0] != '\0')
        inspection_add(
            inspection, FINDING_WARNING, at,
            "every user can send signals, and so stop tables or have a transaction ignored; to "
            "prevent that, run %s",
            grant);
    return grant != NULL;
}

bool side_effects_on_source(struct inspection *inspection, struct inspected_site *at,
                            const GPtrArray *tables, struct error *error)
{
    warn_of_identities(inspection, at, tables);
    return warn_of_new_identities(inspection, at, tables, error) &&
           warn_of_signals(inspection, at, error) && warn_of_messages(inspection, at, error);
}

bool side_effects_on_target(struct inspection *inspection, struct inspected_site *at,
                            struct error *error)
{
    g_autoptr(PGresult) rows = pg_query(
        at->pg,
        "SELECT quote_ident(pubname) FROM pg_publication WHERE puballtables AND pubname <> $1",
        PG_ARGUMENTS(at->site->plan.publication), error);
    for (int row = 0; row < PQntuples(rows); row++)
        inspection_add(inspection, FINDING_WARNING, at,
                       "the publication %s is FOR ALL TABLES, so it also sends those of the schema "
                       "tailrace, and a subscriber that lacks them stops; create them there, or "
                       "publish by schema",
                       PQgetvalue(rows, row, 0));
    bool is_source = site_is_source(at->site);
    return rows != NULL && (is_source || warn_of_messages(inspection, at, error));
}
