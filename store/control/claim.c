#include "store/control/claim.h"

#include <inttypes.h>

#define LOCK_KEYS "hashtext($3 || $1), hashtext($2)"

bool claim_join(struct pg *pg, const struct progress_key *key, const char *claim,
                struct error *error)
{
    return pg_run(pg, "SELECT pg_advisory_lock_shared(" LOCK_KEYS ")",
                  PG_ARGUMENTS(key->cluster, key->subscription, claim), error);
}

bool claim_begin(struct pg *pg, const struct progress_key *key, const char *claim,
                 struct error *error)
{
    return pg_run(pg,
                  "SELECT pg_terminate_backend(pid) FROM pg_locks"
                  " WHERE locktype = 'advisory' AND objsubid = 2 AND pid <> pg_backend_pid()"
                  " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
                  " AND (classid::int4, objid::int4) = (" LOCK_KEYS ")",
                  PG_ARGUMENTS(key->cluster, key->subscription, claim), error) &&
           pg_run(pg, "BEGIN; SET LOCAL lock_timeout = '2s'", NULL, error);
}

struct number_text number_text(uint64_t number)
{
    struct number_text result;
    g_snprintf(result.text, sizeof result.text, "%" PRId64, (int64_t)number);
    return result;
}
