#include "capture/slot.h"

#include "dataplane/base/log.h"

/* The configuration and set-up allow only letters, digits and _ in its name. */

char *slot_creation_sql(const struct log_plan *plan, struct pg *pg)
{
    bool fails_over = PQserverVersion(pg_connection(pg)) >= SLOT_FAILOVER_VERSION;
    return plan->source == LOG_SOURCE_PGOUTPUT
               ? g_strdup_printf("SELECT pg_create_logical_replication_slot('%s', 'pgoutput'%s);",
                                 plan->slot, fails_over ? ", failover => true" : "")
               : g_strdup_printf("SELECT pg_create_physical_replication_slot('%s', true);",
                                 plan->slot);
}

bool slot_restore(struct pg *pg, const struct log_plan *plan, struct error *error)
{
    /* By JSON, since other causes of invalidation than lost WAL show only from version 17. */
    g_autofree char *query =
        g_strdup_printf("SELECT wal_status = 'lost' OR (restart_lsn IS NULL AND NOT active)"
                        " OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL"
                        " FROM pg_replication_slots s WHERE slot_name = '%s'",
                        plan->slot);
    g_autoptr(PGresult) slot = pg_query(pg, query, NULL, error);
    bool exists = PQntuples(slot) > 0;
    if (slot == NULL || (exists && !pg_flag(slot, 0, 0)))
        return slot != NULL;
    const char *fate = exists ? "was invalidated, as by max_slot_wal_keep_size" : "is missing";
    g_autofree char *drop = g_strdup_printf("SELECT pg_drop_replication_slot('%s');", plan->slot);
    g_autofree char *create = slot_creation_sql(plan, pg);
    if (plan->slot_supplied)
        return fail(error, ERROR_OPERATOR,
                    "the replication slot %s %s; run %s%s%s on the source, and every table will be "
                    "reloaded",
                    plan->slot, fate, exists ? drop : "", exists ? " " : "", create);
    log_warning("slot_remade", pg_database(pg)->node,
                "the replication slot %s %s, and is made again", plan->slot, fate);
    return ((!exists || pg_run(pg, drop, NULL, error)) && pg_run(pg, create, NULL, error)) ||
           fail_within(error, "cannot make the replication slot %s again", plan->slot);
}
