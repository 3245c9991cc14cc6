#include "apply/session.h"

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
