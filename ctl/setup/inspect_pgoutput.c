/* What the pgoutput source needs of its publication, and of a slot that is already there. */
#include "capture/pgoutput/connection.h"
#include "capture/pgoutput/publication.h"
#include "ctl/setup/inspection.h"

/* Turns a failure into a finding, unless the database is away. */
static bool note(struct inspection *inspection, struct inspected_site *at, bool fine,
                 const struct error *error)
{
    if (!fine && error->kind != ERROR_UNAVAILABLE)
        inspection_add(inspection, FINDING_PROBLEM, at, "%s", error->text);
    return fine || error->kind != ERROR_UNAVAILABLE;
}

static bool inspect_slot(struct inspection *inspection, struct inspected_site *at,
                         struct error *error)
{
    const struct log_plan *plan = &at->site->plan;
    uint64_t confirmed = 0;
    bool fine = logical_check_slot(at->pg, plan, &confirmed, error);
    if (fine && confirmed == 0 && plan->slot_supplied)
        fine = fail(error, ERROR_OPERATOR,
                    "the source has no replication slot %s; correct `slot`, or once the "
                    "publication exists run SELECT pg_create_logical_replication_slot('%s', "
                    "'pgoutput');",
                    plan->slot, plan->slot);
    return note(inspection, at, fine, error);
}

static bool inspect_creation(struct inspection *inspection, struct inspected_site *at,
                             const struct publication *publication, struct error *error)
{
    const char *user = pg_identity(at->pg)->user;
    inspection_add(inspection, FINDING_CHANGE, at, "create the publication %s",
                   publication->plan->publication)
        ->sql = publication_create_sql(publication, user);
    g_autofree char *grant = inspection_grant_to_create(at, error);
    if (grant != NULL && grant[0] != '\0')
        inspection_add(inspection, FINDING_PROBLEM, at,
                       "role %s lacks the privilege to create a publication; run %s, or name one "
                       "of yours as `publication`",
                       user, grant);
    return grant != NULL;
}

static void inspect_members(struct inspection *inspection, struct inspected_site *at,
                            const struct publication *publication, const GPtrArray *tables)
{
    g_autoptr(GString) additions = g_string_new(NULL);
    unsigned count = 0;
    for (unsigned index = 0; index < tables->len; index++) {
        const struct source_table *source = tables->pdata[index];
        struct error problem;
        note(inspection, at, publication_check_table(publication, source, &problem), &problem);
        if (publication->plan->publication_supplied ||
            publication_member(publication, source->oid) != NULL ||
            !publication_check_generated(publication, source, &problem))
            continue;
        g_autofree char *sql = publication_add_sql(publication, source);
        g_string_append_printf(additions, "%s%s", count++ > 0 ? "\n" : "", sql);
    }
    if (count > 0)
        inspection_add(inspection, FINDING_CHANGE, at, "add %u table%s to the publication %s",
                       count, count == 1 ? "" : "s", publication->plan->publication)
            ->sql = g_strdup(additions->str);
}

bool inspect_pgoutput(struct inspection *inspection, struct inspected_site *at,
                      const GPtrArray *tables, struct error *error)
{
    const struct log_plan *plan = &at->site->plan;
    g_autoptr(publication_handle) publication = publication_read(at->pg, plan, error);
    if (publication == NULL || !inspect_slot(inspection, at, error) ||
        !note(inspection, at, logical_check_not_synchronous(at->pg, error), error))
        return false;
    g_autoptr(GList) inventories = g_hash_table_get_values(at->inventories);
    for (const GList *item = inventories; item != NULL; item = item->next)
        publication_adapt(publication, item->data);
    if (publication->exists || at->site->has_chosen) {
        note(inspection, at, publication_check(publication, error), error);
    } else if (plan->publication_supplied) {
        inspection_add(inspection, FINDING_PROBLEM, at,
                       "the source has no publication %s; correct `publication`, or create it",
                       publication->sql_name);
    } else if (!inspect_creation(inspection, at, publication, error)) {
        return false;
    }
    if (publication->exists || !(plan->publication_supplied || at->site->has_chosen))
        inspect_members(inspection, at, publication, tables);
    return true;
}
