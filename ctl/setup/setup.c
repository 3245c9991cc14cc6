#include "ctl/setup/setup.h"

#include "capture/pgoutput/publication.h"
#include "capture/slot.h"
#include "capture/snapshot/identity.h"
#include "ctl/setup/wal_limit.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "store/control/schema.h"

/* The pause lets through whatever queued up behind the attempt. */
enum {
    LOCK_ATTEMPTS = 5
};
#define LOCK_PAUSE (500 * MILLISECOND)

char *setup_slot_sql(const struct log_plan *plan, struct pg *pg, struct error *error)
{
    if (plan->slot_supplied)
        return g_strdup("");
    g_autofree char *family = log_plan_family(plan);
    g_autofree char *exists =
        pg_value(pg, "SELECT true FROM pg_replication_slots WHERE slot_name ~ $1 LIMIT 1",
                 PG_ARGUMENTS(family), error);
    if (exists == NULL)
        return NULL;
    return exists[0] != '\0' ? g_strdup("") : slot_creation_sql(plan, pg);
}

/* `publication` is NULL unless it is one of ours. */
static bool set_up_table(const struct inspected_site *at, const struct publication *publication,
                         const struct source_table *source, struct error *error)
{
    const struct database *database = &at->site->database;
    for (int attempt = 1;; attempt++) {
        if (identity_ensure_table(at->pg, database->state, source, database->node, error) &&
            (publication == NULL || publication_member(publication, source->oid) != NULL ||
             publication_add(at->pg, publication, source, error)))
            return true;
        if (attempt == LOCK_ATTEMPTS || error->kind != ERROR_UNAVAILABLE ||
            !halt_pause(database->halt, LOCK_PAUSE))
            return false;
    }
}

static struct publication *ensure_publication(const struct inspected_site *at, struct error *error)
{
    g_autoptr(publication_handle) publication = publication_read(at->pg, &at->site->plan, error);
    if (publication == NULL || publication->exists)
        return g_steal_pointer(&publication);
    g_autofree char *sql = publication_create_sql(publication, pg_identity(at->pg)->user);
    return pg_run(at->pg, sql, NULL, error) ? g_steal_pointer(&publication) : NULL;
}

static void explain_delay(void *node)
{
    const char **unspoken = node;
    if (*unspoken != NULL)
        log_info("slot_waits", g_steal_pointer(unspoken),
                 "making the slot waits for the source's open and prepared transactions to end");
}

static bool ensure_slot(const struct inspected_site *at, struct error *error)
{
    const char *node = at->site->node->name;
    g_autofree char *sql = setup_slot_sql(&at->site->plan, at->pg, error);
    pg_watch_delays(at->pg, explain_delay, (void *)&node);
    bool made = sql != NULL && (sql[0] == '\0' || pg_run(at->pg, sql, NULL, error));
    pg_watch_delays(at->pg, NULL, NULL);
    at->site->found_slot = made && sql[0] == '\0';
    return made;
}

/* The slot comes last: it is the one change that costs something if set-up fails and is given up.
 */
bool setup_source(const struct inspected_site *at, struct error *error)
{
    const struct log_plan *plan = &at->site->plan;
    g_autoptr(publication_handle) publication = NULL;
    if (plan->source == LOG_SOURCE_PGOUTPUT && !plan->publication_supplied &&
        (publication = ensure_publication(at, error)) == NULL)
        return false;
    g_autoptr(GPtrArray) tables = inspected_tables(at);
    for (unsigned index = 0; index < tables->len; index++) {
        if (!set_up_table(at, publication, tables->pdata[index], error))
            return false;
    }
    return wal_limit_remember(at, true, error) && ensure_slot(at, error);
}

bool setup_control_schema(struct pg *pg, struct error *error)
{
    bool exists = false;
    g_autofree char *sql = control_schema_sql_for(pg);
    return control_schema_exists(pg, &exists, error) && (exists || pg_run(pg, sql, NULL, error));
}

static bool set_up_role(const struct inspection *inspection, enum role role, struct error *error)
{
    for (unsigned index = 0; index < inspection->sites->len; index++) {
        const struct inspected_site *at = inspection->sites->pdata[index];
        if ((config_roles(at->site->config, at->site->node) & role) != 0 &&
            !(role == ROLE_SOURCE ? setup_source(at, error) : setup_control_schema(at->pg, error)))
            return fail_within(error, "cannot set up node %s", at->site->node->name);
    }
    return true;
}

bool setup_perform(const struct inspection *inspection, struct error *error)
{
    if (!set_up_role(inspection, ROLE_TARGET, error) ||
        !set_up_role(inspection, ROLE_SOURCE, error))
        return false;
    for (unsigned index = 0; index < inspection->sites->len; index++) {
        const struct inspected_site *at = inspection->sites->pdata[index];
        if (!site_approve(at->site, at->pg, error))
            return false;
    }
    return true;
}

bool setup_remember(const struct inspection *inspection, struct error *error)
{
    for (unsigned index = 0; index < inspection->sites->len; index++) {
        const struct inspected_site *at = inspection->sites->pdata[index];
        g_autoptr(GPtrArray) tables = inspected_tables(at);
        for (unsigned place = 0; place < tables->len; place++) {
            const struct source_table *source = tables->pdata[place];
            if (!source->identity_usable &&
                !identity_remember(at->site->database.state, source, error))
                return false;
        }
        if (!wal_limit_remember(at, false, error))
            return false;
    }
    return true;
}
