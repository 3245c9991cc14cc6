#include "apply/session.h"

enum {
    CONNECTIONS_LEFT_FREE = 5
};

bool session_become_replica(struct pg *pg, struct error *error)
{
    return pg_run(pg, "SET session_replication_role = replica", NULL, error) ||
           fail_within(error,
                       "the target's triggers and foreign keys must stay off for replicated rows, "
                       "so run GRANT SET ON PARAMETER session_replication_role TO %s",
                       pg_identity(pg)->user);
}

bool session_use_own_path(struct pg *pg, bool for_transaction, struct error *error)
{
    return pg_run(
        pg, "SELECT set_config('search_path', concat('pg_catalog', ', ' || nullif($1, '')), $2)",
        PG_ARGUMENTS(pg_identity(pg)->search_path, for_transaction ? "true" : "false"), error);
}

bool session_use_narrow_path(struct pg *pg, struct error *error)
{
    return pg_run(pg, "SET LOCAL search_path = pg_catalog, pg_temp", NULL, error);
}

/* Unlike pg_stat_activity, pg_stat_database hides nothing from an ordinary role. */
bool session_require_spare_connection(struct pg *pg, struct error *error)
{
    g_autoptr(PGresult) spare =
        pg_query(pg,
                 "SELECT current_setting('max_connections')::int"
                 " - current_setting('superuser_reserved_connections')::int"
                 " - coalesce(current_setting('reserved_connections', true)::int, 0)"
                 " - sum(numbackends) FROM pg_stat_database",
                 NULL, error);
    return spare != NULL &&
           (pg_number(spare, 0, 0) > CONNECTIONS_LEFT_FREE ||
            fail(error, ERROR_UNAVAILABLE, "the last %d of its max_connections are left to others",
                 CONNECTIONS_LEFT_FREE));
}
