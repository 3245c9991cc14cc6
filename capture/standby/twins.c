#include "capture/standby/twins.h"

#include "capture/slot.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"
#include "store/pg/hosts.h"

#define ROUND_SPAN SECOND

enum {
    /* While the slot stands still, for a standby that is new or has lost its twin. */
    IDLE_ROUNDS = 5
};

/* One that was invalidated, or copied without a position, holds nothing. */
static const char drop_sql[] =
    "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name ~ $1"
    " AND pg_is_in_recovery() AND ($2 OR restart_lsn IS NULL OR wal_status = 'lost')";

static const char create_sql[] =
    "SELECT pg_create_physical_replication_slot($1, true) WHERE pg_is_in_recovery()"
    " AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1)";

static const char advance_sql[] =
    "SELECT pg_replication_slot_advance(slot_name, goal)"
    " FROM pg_replication_slots, least($2::pg_lsn, pg_last_wal_replay_lsn()) goal"
    " WHERE slot_name = $1 AND pg_is_in_recovery() AND restart_lsn < goal";

bool twins_are_kept(const struct database *database, const struct log_plan *plan)
{
    return plan->source != LOG_SOURCE_PGOUTPUT && hosts_count(database->connection_string) > 1;
}

static bool keep_one(const struct capture_options *options, unsigned host, uint64_t position,
                     struct error *error)
{
    const char *slot = options->plan->slot;
    g_autoptr(pg_handle) pg = pg_connect_host(options->database, host, "slot", error);
    g_autofree char *family = log_plan_family(options->plan);
    return pg != NULL && pg_run(pg, drop_sql, PG_ARGUMENTS(family, "false"), error) &&
           slot_succeed(pg, options->plan, error) &&
           pg_run(pg, create_sql, PG_ARGUMENTS(slot), error) &&
           pg_run(pg, advance_sql, PG_ARGUMENTS(slot, lsn_text(position).text), error);
}

/* A standby that is away is no fault of ours, and any other is told of once. */
void *twins_keep(void *twins)
{
    const struct twins *self = twins;
    const struct database *database = self->options->database;
    unsigned count = hosts_count(database->connection_string);
    g_autofree bool *has_failed = g_new0(bool, count);
    uint64_t kept = 0;
    for (unsigned round = 1; halt_pause(database->halt, kept != 0 ? ROUND_SPAN : ROUND_SPAN / 10);
         round++) {
        uint64_t position = counter_read(&self->counters->slot);
        if (position == 0 || (position == kept && round % IDLE_ROUNDS != 0))
            continue;
        for (unsigned host = 0; host < count; host++) {
            struct error error;
            bool fails =
                !keep_one(self->options, host, position, &error) && error.kind != ERROR_UNAVAILABLE;
            if (fails && !has_failed[host])
                log_warning("standby_slot", database->node,
                            "cannot keep its slot on host %u of `database`, so a promotion of that "
                            "may cost a reload: %s",
                            host + 1, error.text);
            has_failed[host] = fails;
        }
        kept = position;
    }
    return NULL;
}

bool twins_drop(const struct database *database, const struct log_plan *plan, struct error *error)
{
    g_autofree char *family = log_plan_family(plan);
    bool dropped = true;
    for (unsigned host = 0;
         twins_are_kept(database, plan) && host < hosts_count(database->connection_string);
         host++) {
        struct error fault;
        g_autoptr(pg_handle) pg = pg_connect_host(database, host, "slot", &fault);
        if (pg == NULL || !pg_run(pg, drop_sql, PG_ARGUMENTS(family, "true"), &fault))
            dropped = fail(error, fault.kind,
                           "host %u of `database` may still have the slot %s, which keeps WAL "
                           "until you drop it there: %s",
                           host + 1, plan->slot, fault.text);
    }
    return dropped;
}
