#include "apply/schema/contents.h"
#include "apply/schema/conversion.h"
#include "apply/session.h"
#include "capture/schema/dump.h"
#include "ctl/procedure/table_life.h"
#include "ctl/setup/occupied.h"
#include "ctl/setup/overlap.h"
#include "ctl/setup/side_effects.h"
#include "store/control/foreign_keys.h"
#include "store/control/schema.h"
#include "store/control/tables.h"

static bool inspect_control_schema(struct inspection *inspection, struct inspected_site *at,
                                   bool *exists, struct error *error)
{
    if (!control_schema_exists(at->pg, exists, error))
        return false;
    if (*exists)
        return true;
    const struct pg_identity *identity = pg_identity(at->pg);
    inspection_add(inspection, FINDING_CHANGE, at,
                   "create the schema tailrace, for progress and exceptions")
        ->sql = control_schema_sql_for(at->pg);
    g_autofree char *grant = inspection_grant_to_create(at, error);
    if (grant != NULL && grant[0] != '\0')
        inspection_add(inspection, FINDING_PROBLEM, at,
                       "role %s lacks the privilege to create the schema tailrace; run %s, or have "
                       "a superuser run what `tailrace setup --sql` prints",
                       identity->user, grant);
    return grant != NULL;
}

/* What the control schema has of a table that need not be empty: it holds a copy of ours, or will
 * get no first one. */
struct settled {
    bool is_halted;
    bool is_ours;
    uint64_t mapping;
};

/* Of those, by label. */
static GHashTable *settled_tables(struct inspected_site *at,
                                  const struct subscription_config *subscription, bool has_schema,
                                  struct error *error)
{
    const struct progress_key key = {at->site->config->cluster, subscription->name};
    g_autoptr(PGresult) rows = has_schema ? tables_read(at->pg, &key, error) : NULL;
    if (has_schema && rows == NULL)
        return NULL;
    GHashTable *all = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (int row = 0; row < PQntuples(rows); row++) {
        enum table_phase phase = table_phase_parse(PQgetvalue(rows, row, STORED_PHASE));
        enum table_contents contents = table_contents_parse(PQgetvalue(rows, row, STORED_CONTENTS));
        const struct settled settled = {table_is_halted(phase), contents == CONTENTS_OURS,
                                        (uint64_t)pg_number(rows, row, STORED_MAPPING)};
        if (contents >= CONTENTS_PARTIAL || phase == PHASE_AWAITED || settled.is_halted ||
            table_method_parse(PQgetvalue(rows, row, STORED_METHOD)) != METHOD_COPY)
            g_hash_table_insert(all, g_strdup(PQgetvalue(rows, row, STORED_NAME)),
                                g_memdup2(&settled, sizeof settled));
    }
    return all;
}

struct target {
    struct inspection *inspection;
    struct inspected_site *at;
    bool has_schema;
    GHashTable *contested; /* The source tables that get in each other's way. */
    GHashTable *refusals;  /* Those reported of other writers, less the table's name. */
    struct occupied *occupied;
};

/* It has the rows, whether or not its control schema says so yet. */
static bool is_moving_in(const struct subscription_config *subscription,
                         const struct inspected_site *at)
{
    const struct member *member = course_member(&subscription->course, at->site->node->name);
    return member != NULL && (member->ticket != 0 || subscription->course.move.kind != MOVE_NONE);
}

static GArray *list_tributaries(const struct inspection *inspection,
                                const struct inspected_site *at)
{
    GArray *tributaries = g_array_new(FALSE, FALSE, sizeof(struct tributary));
    const GPtrArray *subscriptions = at->site->config->subscriptions;
    for (unsigned index = 0; index < subscriptions->len; index++) {
        for (unsigned place = 0; place < inspection->sites->len; place++) {
            struct tributary tributary = {subscriptions->pdata[index],
                                          inspection->sites->pdata[place], NULL};
            tributary.inventory =
                g_hash_table_lookup(tributary.source->inventories, tributary.subscription);
            if (tributary.inventory != NULL && tributary.subscription->lead == NULL &&
                tributary.source->pg != NULL && !is_moving_in(tributary.subscription, at) &&
                subscription_has_target(tributary.subscription, at->site->node))
                g_array_append_val(tributaries, tributary);
        }
    }
    return tributaries;
}

/* Clones share a system identifier and their OIDs, but not the moment that they started. */
static bool require_apart(const struct inspected_site *at, const GArray *tributaries,
                          struct error *error)
{
    static const char sql[] =
        "SELECT extract(epoch FROM pg_postmaster_start_time()) || current_database()";
    for (unsigned index = 0; index < tributaries->len; index++) {
        const struct inspected_site *source =
            g_array_index(tributaries, struct tributary, index).source;
        if (source == at)
            continue;
        g_autofree char *ours = pg_value(at->pg, sql, NULL, error);
        g_autofree char *theirs = ours != NULL ? pg_value(source->pg, sql, NULL, error) : NULL;
        if (theirs == NULL)
            return false;
        if (strcmp(ours, theirs) == 0)
            return fail(
                error, ERROR_OPERATOR,
                "its `database` is the same one as that of its source, node %s; point it at "
                "the database that is to hold the copy, or for a copy under other names make "
                "that node its own target",
                source->site->node->name);
    }
    return true;
}

/* A tributary, and what is gathered of its tables. */
struct intake {
    const struct tributary *tributary;
    GHashTable *settled;
    GPtrArray *to_copy;
    GString *awaited_oids;
    GPtrArray *unindexed; /* The labels here. */
    unsigned missing;     /* Tables that will be created. */
};

static bool note_table(const struct target *target, struct intake *intake,
                       const struct source_table *source, const struct binding *binding,
                       struct error *error)
{
    const struct destination *destination = destination_of(source);
    enum first_load load = intake->tributary->subscription->load;
    if (!destination_only_grows(destination) && !binding_finds_by_index(binding))
        g_ptr_array_add(intake->unindexed, g_strdup(binding->target_label));
    if (binding->overwrites && binding_has_hand_overs(binding))
        inspection_add(
            target->inspection, FINDING_WARNING, target->at,
            "%s keeps deleted rows, which go on holding their values in its other unique "
            "indexes, so apply stops if the source uses one again; make those indexes plain",
            binding->target_label);
    const struct settled *settled = g_hash_table_lookup(intake->settled, source->label);
    if (settled != NULL)
        return !settled->is_ours || settled->mapping == destination->mapping ||
               destination->kind != DESTINATION_COPY || load == FIRST_LOAD_NONE ||
               binding_require_no_own_values(target->at->pg, binding, error);
    if (destination->loadless || load == FIRST_LOAD_NONE)
        return true;
    bool occupied = true;
    if (load == FIRST_LOAD_MANUAL && !destination_takes_events(destination)) {
        if (!binding_has_rows(target->at->pg, binding, &occupied, error))
            return false;
        if (!occupied)
            g_string_append_printf(intake->awaited_oids, ",%u", binding->oid);
        return true;
    }
    g_ptr_array_add(intake->to_copy, (void *)source);
    return destination_only_grows(destination) || binding->of_extension ||
           occupied_examine(target->occupied, binding, error);
}

/* Returns whether Tailrace will mend it. */
static bool note_misfit(struct intake *intake, const struct source_table *source, enum fit fit)
{
    const struct subscription_config *subscription = intake->tributary->subscription;
    const struct table *table = source->projection->table;
    bool creates = mappings_keep_shape(&subscription->mappings, &table->shape) &&
                   (subscription->ddl == DDL_APPLY || g_hash_table_size(intake->settled) == 0);
    if (fit == FIT_MISSING && creates) {
        intake->missing++;
        if (subscription->load == FIRST_LOAD_AUTO)
            g_ptr_array_add(intake->to_copy, (void *)source);
    }
    return fit == FIT_MISSING && creates;
}

static void note_following(const struct target *target, const struct intake *intake)
{
    const struct subscription_config *subscription = intake->tributary->subscription;
    struct error fault;
    g_autofree char *program = intake->missing > 0
                                   ? dump_find_program(intake->tributary->source->pg,
                                                       subscription->source->pg_dump, &fault)
                                   : NULL;
    if (intake->missing > 0 && program == NULL)
        inspection_add(target->inspection, FINDING_PROBLEM, intake->tributary->source, "%s",
                       fault.text);
    if (intake->missing > 0)
        inspection_add(target->inspection, FINDING_CHANGE, target->at,
                       "create %u table%s of subscription %s, with all that %s", intake->missing,
                       intake->missing == 1 ? "" : "s", subscription->name,
                       selection_is_whole(subscription->selection)
                           ? "the database has, and the roles that it needs"
                           : "they need");
    if (!target->has_schema && subscription->fences_targets)
        inspection_add(target->inspection, FINDING_CHANGE, target->at,
                       "fence the tables of subscription %s with triggers, so that only Tailrace "
                       "can write to them",
                       subscription->name);
    if (!target->has_schema && subscription->ddl == DDL_APPLY && !subscription->mappings.in_place)
        inspection_add(target->inspection, FINDING_CHANGE, target->at,
                       "make the source's schema changes for subscription %s, drops included",
                       subscription->name);
}

/* False only if the target is away. */
static bool inspect_table(struct target *target, struct intake *intake,
                          const struct source_table *source, struct error *error)
{
    struct pg *pg = target->at->pg;
    const struct subscription_config *subscription = intake->tributary->subscription;
    const struct progress_key key = {target->at->site->config->cluster, subscription->name};
    struct table *table = source->projection->table;
    g_autoptr(binding_handle) binding = NULL;
    if (target->has_schema && !tables_require_sole_writer(pg, &key, table, NULL, error)) {
        const char *reason = strstr(error->text, " is already fed");
        if (!g_hash_table_add(target->refusals, g_strdup(reason != NULL ? reason : error->text)))
            return true;
    } else {
        enum fit fit =
            binding_new(pg, table, subscription_follows(subscription, table), &binding, error);
        if (fit == FIT_GOOD ? note_table(target, intake, source, binding, error)
                            : note_misfit(intake, source, fit))
            return true;
    }
    if (error->kind == ERROR_UNAVAILABLE)
        return false;
    inspection_add(target->inspection, FINDING_PROBLEM, target->at, "%s", error->text);
    return true;
}

static void warn_of_scans(const struct target *target, const GPtrArray *labels)
{
    g_autofree char *others = g_strdup_printf(" and %u more", labels->len - 1);
    if (labels->len > 0)
        inspection_add(
            target->inspection, FINDING_WARNING, target->at,
            "no usable index finds the rows of %s%s, so each update and delete reads the "
            "whole table; give it a key, or an index on some of the replicated columns",
            (const char *)labels->pdata[0], labels->len > 1 ? others : "");
}

static bool inspect_foreign_keys(const struct target *target, const char *oids, struct error *error)
{
    g_autoptr(PGresult) keys = foreign_keys_around(target->at->pg, oids, error);
    for (int row = 0; row < PQntuples(keys); row++) {
        bool owned = pg_flag(keys, row, 2);
        inspection_add(
            target->inspection, FINDING_WARNING, target->at, "the foreign key %s of %s %s",
            PQgetvalue(keys, row, 0), PQgetvalue(keys, row, 1),
            owned ? "is set aside for your load, and is back and checked after `tailrace loaded`"
                  : "cannot be set aside for your load, since the table has another owner; "
                    "load with SET session_replication_role = replica");
    }
    return keys != NULL;
}

static bool inspect_tributary(struct target *target, const struct tributary *tributary,
                              struct error *error)
{
    g_autofree char *warning = NULL;
    if (!conversion_check(target->at->pg, pg_identity(tributary->source->pg)->encoding, &warning,
                          error))
        return false;
    if (warning != NULL)
        inspection_add(target->inspection, FINDING_WARNING, target->at, "%s", warning);
    g_autoptr(GHashTable) settled =
        settled_tables(target->at, tributary->subscription, target->has_schema, error);
    if (settled == NULL)
        return false;
    g_autoptr(GString) awaited = g_string_new("{0");
    g_autoptr(GPtrArray) unindexed = g_ptr_array_new_with_free_func(g_free);
    struct planned_load load = {tributary->subscription, tributary->source, target->at,
                                g_ptr_array_new()};
    g_array_append_val(target->inspection->loads, load);
    struct intake intake = {tributary, settled, load.tables, awaited, unindexed, 0};
    for (unsigned index = 0; index < tributary->inventory->tables->len; index++) {
        const struct source_table *source = tributary->inventory->tables->pdata[index];
        const struct settled *stored = g_hash_table_lookup(settled, source->label);
        if (source->projection != NULL && !g_hash_table_contains(target->contested, source) &&
            (stored == NULL || !stored->is_halted) &&
            !inspect_table(target, &intake, source, error))
            return false;
    }
    occupied_compare(target->occupied, tributary->source->pg, tributary->inventory);
    warn_of_scans(target, unindexed);
    note_following(target, &intake);
    return tributary->subscription->load != FIRST_LOAD_MANUAL ||
           inspect_foreign_keys(target, g_string_append_c(awaited, '}')->str, error);
}

static bool inspect_tributaries(struct inspection *inspection, struct inspected_site *at,
                                const GArray *tributaries, bool has_schema, struct error *error)
{
    g_autoptr(GHashTable) contested = overlap_inspect(inspection, at, tributaries);
    g_autoptr(GHashTable) refusals = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(occupied_handle) occupied = occupied_new(at);
    struct target target = {inspection, at, has_schema, contested, refusals, occupied};
    for (unsigned index = 0; index < tributaries->len; index++) {
        if (!inspect_tributary(&target, &g_array_index(tributaries, struct tributary, index),
                               error))
            return false;
    }
    return occupied_report(occupied, inspection, error);
}

bool inspect_target(struct inspection *inspection, struct inspected_site *at, struct error *error)
{
    g_autoptr(GArray) tributaries = list_tributaries(inspection, at);
    g_autofree char *standby = pg_value(at->pg, "SELECT pg_is_in_recovery()", NULL, error);
    if (standby == NULL)
        return false;
    if (standby[0] == 't')
        return fail(
            error, ERROR_OPERATOR,
            "the target is a standby, which takes no writes; point `database` at a primary");
    bool has_schema = false;
    bool is_source = site_is_source(at->site);
    if (!require_apart(at, tributaries, error) ||
        (!is_source && !inspect_standbys(inspection, at, false, error)) ||
        !side_effects_on_target(inspection, at, error) ||
        !inspect_control_schema(inspection, at, &has_schema, error))
        return false;
    if (!session_become_replica(at->pg, error)) {
        if (error->kind == ERROR_UNAVAILABLE)
            return false;
        inspection_add(inspection, FINDING_PROBLEM, at, "%s", error->text);
    }
    return inspect_tributaries(inspection, at, tributaries, has_schema, error);
}
