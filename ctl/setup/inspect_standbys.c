/* What would make a promotion of one of a database's standbys cost a reload or a repair. */
#include "capture/slot.h"
#include "ctl/setup/inspection.h"
#include "store/pg/hosts.h"

/* A logical WAL sender has a database, and a physical one has none. */
static const char standbys_sql[] =
    "SELECT count(*), bool_or(r.state IS NULL), quote_ident(current_user),"
    " array_to_string($1::text[], ', ') <> '' AND count(*) FILTER (WHERE"
    "  r.application_name = ANY ($1)) = 0, string_agg(r.application_name, ', ')"
    " FROM pg_stat_replication r JOIN pg_stat_activity a USING (pid)"
    " WHERE a.datid IS NULL AND r.state IS DISTINCT FROM 'backup'"
    " AND r.application_name NOT LIKE 'tailrace %'";

enum {
    STANDBY_COUNT,
    STANDBY_IS_HIDDEN,
    STANDBY_ROLE,
    STANDBY_NONE_IS_NAMED,
    STANDBY_NAMES
};

static PGresult *read_standbys(const struct inspected_site *at, struct error *error)
{
    g_autoptr(GString) names = g_string_new("{}");
    for (char **name = at->site->node->promotable; name != NULL && *name != NULL; name++)
        pg_list_add(names, *name);
    return pg_query(at->pg, standbys_sql, PG_ARGUMENTS(names->str), error);
}

bool inspection_finds_standbys(const struct inspected_site *at, bool *found, struct error *error)
{
    g_autoptr(PGresult) standbys = read_standbys(at, error);
    *found = standbys != NULL && (pg_number(standbys, 0, STANDBY_COUNT) > 0 ||
                                  hosts_count(at->site->database.connection_string) > 1);
    return standbys != NULL;
}

/* Patroni keeps a copy of its settings in the data directory, which not every role may read. */
static bool inspect_patroni(struct inspection *inspection, struct inspected_site *at,
                            struct error *error)
{
    /* With mirrors, the slot's name changes at each takeover. */
    const struct log_plan *plan = &at->site->plan;
    const char *key = node_has_mirrors(at->site->node) ? "type" : "name";
    const char *kind = plan->source == LOG_SOURCE_PGOUTPUT ? "logical" : "physical";
    const char *value = node_has_mirrors(at->site->node) ? kind : plan->slot;
    g_autofree char *found =
        pg_value(at->pg, "SELECT true FROM pg_stat_activity WHERE application_name LIKE 'Patroni%'",
                 NULL, error);
    if (found == NULL || found[0] == '\0')
        return found != NULL;
    struct error ignored;
    g_autofree char *is_known = pg_value(
        at->pg,
        "SELECT true FROM (SELECT convert_from(pg_read_binary_file('patroni.dynamic.json', 0, "
        "1000000, true), 'UTF8')::jsonb) file (settings), jsonb_array_elements(settings -> "
        "'ignore_slots') rule WHERE rule ->> $1 = $2 AND ($1 = 'name' OR NOT rule ? 'name') LIMIT "
        "1",
        PG_ARGUMENTS(key, value), &ignored);
    if (g_strcmp0(is_known, "t") != 0)
        inspection_add(inspection, FINDING_WARNING, at,
                       "Patroni drops the slots that it does not know; add ours to any that it "
                       "ignores already, as with: patronictl edit-config --force --set "
                       "'ignore_slots=[{%s: %s}]'",
                       key, value);
    return true;
}

static void inspect_slots(struct inspection *inspection, struct inspected_site *at)
{
    const char *warning = NULL;
    if (at->site->plan.source != LOG_SOURCE_PGOUTPUT)
        warning = hosts_count(at->site->database.connection_string) > 1
                      ? NULL
                      : "its slot is kept only on the standbys that `database` names, so a "
                        "promotion may cost a reload; list them all, as in host=db1,db2";
    else if (PQserverVersion(pg_connection(at->pg)) < SLOT_FAILOVER_VERSION)
        warning = "before PostgreSQL 17 a standby gets no copy of a logical slot, so a promotion "
                  "reloads every table; `log = stream` has no such cost";
    else
        warning = "a promotion reloads every table unless the standby has copied the slot; that "
                  "takes sync_replication_slots and hot_standby_feedback there, a "
                  "primary_slot_name, and a dbname in primary_conninfo";
    if (warning != NULL)
        inspection_add(inspection, FINDING_WARNING, at, "%s", warning);
}

bool inspect_standbys(struct inspection *inspection, struct inspected_site *at, bool is_source,
                      struct error *error)
{
    char *const *promotable = at->site->node->promotable;
    g_autoptr(PGresult) standbys = read_standbys(at, error);
    if (standbys == NULL || (is_source && !inspect_patroni(inspection, at, error)))
        return false;
    if (pg_number(standbys, 0, STANDBY_COUNT) == 0 || (promotable != NULL && *promotable == NULL))
        return true;
    if (pg_flag(standbys, 0, STANDBY_IS_HIDDEN))
        inspection_add(inspection, FINDING_WARNING, at,
                       "the role may not see how far the standbys have flushed, so a promotion may "
                       "cost a repair or a reload; run GRANT pg_read_all_stats TO %s",
                       PQgetvalue(standbys, 0, STANDBY_ROLE));
    if (pg_flag(standbys, 0, STANDBY_NONE_IS_NAMED))
        inspection_add(
            inspection, FINDING_WARNING, at,
            "`promotable` has the application_name of none of the standbys, which are: %s",
            PQgetvalue(standbys, 0, STANDBY_NAMES));
    if (is_source)
        inspect_slots(inspection, at);
    return true;
}
