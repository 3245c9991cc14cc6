#include "capture/slot.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"

enum {
    DROP_TRIES = 50 /* While its holder is ending. */
};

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

static bool copy_slot(struct pg *pg, const struct log_plan *plan, const char *original,
                      struct error *error)
{
    bool is_logical = plan->source == LOG_SOURCE_PGOUTPUT;
    g_autofree char *copy = g_strdup_printf(
        "SELECT pg_copy_%s_replication_slot(slot_name, '%s') FROM pg_replication_slots"
        " WHERE slot_name = '%s' AND restart_lsn IS NOT NULL AND wal_status <> 'lost'"
        " AND to_jsonb(pg_replication_slots) ->> 'invalidation_reason' IS NULL",
        is_logical ? "logical" : "physical", plan->slot, original);
    return pg_run(pg, copy, NULL, error);
}

/* A copy does not keep the wish to be copied to standbys. */
static bool make_fail_over(struct pg *pg, const struct log_plan *plan, struct error *error)
{
    if (plan->source != LOG_SOURCE_PGOUTPUT ||
        PQserverVersion(pg_connection(pg)) < SLOT_FAILOVER_VERSION)
        return true;
    g_autofree char *alter =
        g_strdup_printf("ALTER_REPLICATION_SLOT %s (FAILOVER true)", plan->slot);
    g_autoptr(pg_handle) own = pg_connect(pg_database(pg), PG_MODE_LOGICAL, "slot", error);
    /* One that was not worth copying is made again, with that wish. */
    return own != NULL &&
           (pg_run(own, alter, NULL, error) || strcmp(pg_sqlstate(own), "42704") == 0);
}

bool slot_drop(struct pg *pg, const char *slot, struct error *error)
{
    g_autofree char *end = g_strdup_printf(
        "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = '%s'",
        slot);
    g_autofree char *drop = g_strdup_printf("SELECT pg_drop_replication_slot(slot_name) FROM "
                                            "pg_replication_slots WHERE slot_name = '%s'",
                                            slot);
    for (unsigned tries = 1; pg_run(pg, end, NULL, error); tries++) {
        if (pg_run(pg, drop, NULL, error))
            return true;
        if (strcmp(pg_sqlstate(pg), "55006") != 0 || tries == DROP_TRIES ||
            !halt_pause(pg_database(pg)->halt, tries * MILLISECOND))
            break;
    }
    return fail_within(error, "cannot drop the replication slot %s", slot);
}

bool slot_succeed(struct pg *pg, const struct log_plan *plan, struct error *error)
{
    g_autofree char *family = log_plan_family(plan);
    g_autofree char *query = g_strdup_printf(
        "SELECT slot_name, EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = '%2$s')"
        " FROM pg_replication_slots WHERE slot_name ~ '%1$s' AND slot_name <> '%2$s' ORDER BY 1 "
        "DESC",
        family, plan->slot);
    g_autoptr(PGresult) others = pg_query(pg, query, NULL, error);
    if (PQntuples(others) == 0)
        return others != NULL;
    const struct database *database = pg_database(pg);
    const char *latest = PQgetvalue(others, 0, 0);
    if (database->epoch != 0 && log_plan_epoch_of(latest) > database->epoch)
        return database_fail_succeeded(database, log_plan_epoch_of(latest), error);
    bool is_done = (pg_flag(others, 0, 1) || copy_slot(pg, plan, latest, error)) &&
                   make_fail_over(pg, plan, error);
    for (int row = 0; is_done && row < PQntuples(others); row++)
        is_done = slot_drop(pg, PQgetvalue(others, row, 0), error);
    return is_done;
}

/* One row if it exists, which says whether it is lost. By JSON, since other causes of invalidation
 * than lost WAL show only from version 17. */
static PGresult *ask_of_slot(struct pg *pg, const char *slot, struct error *error)
{
    g_autofree char *query =
        g_strdup_printf("SELECT wal_status = 'lost' OR (restart_lsn IS NULL AND NOT active)"
                        " OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL"
                        " FROM pg_replication_slots s WHERE slot_name = '%s'",
                        slot);
    return pg_query(pg, query, NULL, error);
}

bool slot_require_sound(struct pg *pg, const char *slot, struct error *error)
{
    g_autoptr(PGresult) found = ask_of_slot(pg, slot, error);
    return found != NULL && ((PQntuples(found) > 0 && !pg_flag(found, 0, 0)) ||
                             fail(error, ERROR_OPERATOR, "the replication slot %s was lost", slot));
}

bool slot_replace(struct pg *pg, const struct log_plan *plan, const char *spare,
                  struct error *error)
{
    g_autoptr(PGresult) found = ask_of_slot(pg, spare, error);
    return found != NULL &&
           (PQntuples(found) == 0 ||
            (slot_drop(pg, plan->slot, error) && copy_slot(pg, plan, spare, error) &&
             make_fail_over(pg, plan, error) && slot_drop(pg, spare, error)));
}

bool slot_restore(struct pg *pg, const struct log_plan *plan, struct error *error)
{
    if (!slot_succeed(pg, plan, error))
        return false;
    g_autoptr(PGresult) slot = ask_of_slot(pg, plan->slot, error);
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
