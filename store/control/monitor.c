#include "store/control/monitor.h"

#include <inttypes.h>

#include "dataplane/base/clock.h"
#include "dataplane/base/embed.h"
#include "store/control/schema.h"

EMBED_TEXT(monitor_sql, "store/control/monitor.sql");

bool monitor_add(struct pg *pg, const struct progress_key *key, const char *row, uint64_t retention,
                 struct error *error)
{
    bool exists = false;
    if (!control_schema_exists(pg, &exists, error)) /* A later release's is left untouched. */
        return false;
    g_autofree char *span = g_strdup_printf("%" PRIu64 " ms", retention / MILLISECOND);
    return pg_run(
        pg,
        "WITH given AS (SELECT * FROM jsonb_populate_record(NULL::tailrace.monitor,"
        " $3::jsonb || jsonb_build_object('cluster', $1::text, 'subscription', $2::text))),"
        " pruned AS (DELETE FROM tailrace.monitor WHERE cluster = $1"
        "  AND ended_at < (SELECT ended_at FROM given) - $4::interval)"
        " INSERT INTO tailrace.monitor TABLE given",
        PG_ARGUMENTS(key->cluster, key->subscription, row, span), error);
}

char *monitor_read(struct pg *pg, const struct progress_key *key, struct monitor_range range,
                   struct error *error)
{
    g_autofree char *most = g_strdup_printf("%" PRIu64, range.most_rows);
    return pg_run(pg, "SET TimeZone = 'UTC'", NULL, error)
               ? pg_value(pg, monitor_sql,
                          PG_ARGUMENTS(key->cluster, key->subscription, range.from, range.to, most),
                          error)
               : NULL;
}
