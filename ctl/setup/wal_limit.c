#include "ctl/setup/wal_limit.h"

#define RELOAD_SQL "\nSELECT pg_reload_conf();"

/* Holds the limit that was set, in megabytes. */
static const char state_name[] = "wal limit";

static const char setting_sql[] =
    "SELECT setting, has_parameter_privilege(name, 'ALTER SYSTEM')"
    " AND has_function_privilege('pg_reload_conf()', 'EXECUTE')"
    " AND current_setting('allow_alter_system', true) IS DISTINCT FROM 'off'"
    " FROM pg_settings WHERE name = 'max_slot_wal_keep_size'";

static char *set_sql(const struct site *site)
{
    return g_strdup_printf("ALTER SYSTEM SET max_slot_wal_keep_size = '%uMB';" RELOAD_SQL,
                           site->wal_limit);
}

bool wal_limit_inspect(struct inspection *inspection, struct inspected_site *at,
                       struct error *error)
{
    g_autoptr(PGresult) setting = pg_query(at->pg, setting_sql, NULL, error);
    if (setting == NULL)
        return false;
    bool may_set = pg_flag(setting, 0, 1);
    bool wanted = at->site->wal_limit != 0;
    if (pg_number(setting, 0, 0) >= 0) {
        if (wanted && pg_number(setting, 0, 0) != at->site->wal_limit)
            inspection_add(inspection, FINDING_WARNING, at,
                           "max_slot_wal_keep_size is already %sMB, and is left as it is",
                           PQgetvalue(setting, 0, 0));
        return true;
    }
    at->can_limit_wal = may_set || wanted;
    if (!wanted) {
        inspection_add(inspection, FINDING_WARNING, at,
                       "while Tailrace is stopped, its slot keeps WAL without limit; to bound that "
                       "for every slot of the server, set max_slot_wal_keep_size to what the disk "
                       "can spare%s",
                       may_set ? ", as `tailrace setup --limit-wal 50GB` does" : "");
        return true;
    }
    inspection_add(inspection, FINDING_CHANGE, at,
                   "set max_slot_wal_keep_size to %uMB for the whole server, which then gives up "
                   "any slot that falls further behind",
                   at->site->wal_limit)
        ->sql = set_sql(at->site);
    if (!may_set)
        inspection_add(inspection, FINDING_PROBLEM, at,
                       "role %s lacks the privilege to set max_slot_wal_keep_size; leave out "
                       "--limit-wal, and set it as a superuser or in the service's parameters",
                       pg_identity(at->pg)->user);
    return true;
}

bool wal_limit_run(struct pg *pg, const char *sql, struct error *error)
{
    g_auto(GStrv) statements = g_strsplit(sql, "\n", -1);
    for (char **statement = statements; *statement != NULL; statement++) {
        if (!pg_run(pg, *statement, NULL, error))
            return false;
    }
    return true;
}

bool wal_limit_remember(const struct inspected_site *at, bool set, struct error *error)
{
    if (!at->can_limit_wal || at->site->wal_limit == 0)
        return true;
    g_autofree char *megabytes = g_strdup_printf("%u", at->site->wal_limit);
    g_autofree char *sql = set_sql(at->site);
    return state_put_text(at->site->database.state, state_name, megabytes, error) &&
           (!set || wal_limit_run(at->pg, sql, error));
}

bool wal_limit_plan_removal(struct inspection *plan, struct inspected_site *at, struct error *error)
{
    g_autofree char *ours = NULL;
    if (!state_get_text(at->site->database.state, state_name, &ours, error))
        return false;
    if (ours == NULL)
        return true;
    g_autoptr(PGresult) setting = pg_query(at->pg, setting_sql, NULL, error);
    if (setting == NULL || strcmp(PQgetvalue(setting, 0, 0), ours) != 0)
        return setting != NULL;
    static const char sql[] = "ALTER SYSTEM RESET max_slot_wal_keep_size;" RELOAD_SQL;
    if (!pg_flag(setting, 0, 1)) {
        inspection_add(plan, FINDING_WARNING, at,
                       "max_slot_wal_keep_size stays at %sMB; to undo that, as a superuser run %s",
                       ours, sql);
        return true;
    }
    struct finding *finding =
        inspection_add(plan, FINDING_CHANGE, at, "lift the server's max_slot_wal_keep_size again");
    finding->sql = g_strdup(sql);
    finding->is_setting = true;
    return true;
}
