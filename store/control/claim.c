#include "store/control/claim.h"

bool claim_join(struct pg *pg, const struct progress_key *key, const char *claim,
                struct error *error)
{
    return pg_run(pg, "SELECT pg_advisory_lock_shared(" CLAIM_LOCK_KEYS ")",
                  PG_ARGUMENTS(key->cluster, key->subscription, claim), error);
}

bool claim_begin(struct pg *pg, const struct progress_key *key, const char *claim,
                 struct error *error)
{
    return pg_run(pg, "SELECT pg_terminate_backend(pid)" CLAIM_OTHER_HOLDERS,
                  PG_ARGUMENTS(key->cluster, key->subscription, claim), error) &&
           pg_run(pg, "BEGIN; SET LOCAL lock_timeout = '2s'", NULL, error);
}
