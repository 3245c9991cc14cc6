#include "ctl/node/move/upkeep.h"

#include "capture/snapshot/inventory.h"
#include "ctl/procedure/move.h"
#include "ctl/setup/removal.h"
#include "ctl/setup/retirement.h"
#include "ctl/setup/setup.h"
#include "dataplane/base/log.h"
#include "store/control/claim.h"
#include "store/control/fence.h"
#include "store/control/moves.h"
#include "store/control/schema.h"

struct upkeep {
    const struct site *site;
    /* By subscription, for each fence that it has closed: the tables, as fence_cover keeps them. */
    GHashTable *closed;
};

struct upkeep *upkeep_new(const struct site *site)
{
    struct upkeep *upkeep = g_new(struct upkeep, 1);
    *upkeep = (struct upkeep){site, g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                                          (GDestroyNotify)g_hash_table_unref)};
    return upkeep;
}

void upkeep_free(struct upkeep *upkeep)
{
    g_hash_table_unref(upkeep->closed);
    g_free(upkeep);
}

struct course upkeep_find_course(const json_t *courses,
                                 const struct subscription_config *subscription)
{
    struct course course;
    if (!course_decode(json_object_get(courses, subscription->name), &course))
        g_strlcpy(course.source, subscription->source->name, sizeof course.source);
    return course;
}

static bool takes_part(const struct site *site, const struct subscription_config *subscription,
                       const struct course *course)
{
    const char *node = site->node->name;
    return subscription->policy.mode == MODE_ONE_WAY &&
           (subscription_has_target(subscription, site->node) ||
            strcmp(course->source, node) == 0 || course_member(course, node) != NULL);
}

/* ---- Fences ---- */

/* A node that is its own target has its copies among the tables of its source. */
static enum fence_posture find_posture(const struct site *site,
                                       const struct subscription_config *subscription,
                                       const struct course *course)
{
    if (!takes_part(site, subscription, course))
        return FENCE_ABSENT;
    if (subscription->mappings.in_place)
        return subscription->fences_targets ? FENCE_CLOSED : FENCE_ABSENT;
    return course_fence(course, site->node->name, subscription->fences_targets);
}

bool upkeep_has_fences(const struct upkeep *upkeep, const json_t *courses)
{
    const struct site *site = upkeep->site;
    struct error ignored; /* The node reports that. */
    g_autoptr(GPtrArray) marks = state_names(site->database.state, MARK_FENCE, &ignored);
    bool has_fences = marks != NULL && marks->len > 0;
    for (unsigned index = 0; !has_fences && index < site->config->subscriptions->len; index++) {
        const struct subscription_config *subscription = site->config->subscriptions->pdata[index];
        const struct course course = upkeep_find_course(courses, subscription);
        has_fences = find_posture(site, subscription, &course) != FENCE_ABSENT;
    }
    return has_fences;
}

/* One that awaits the user's own load is left open to it. */
char *upkeep_list_tables(struct pg *pg, const struct progress_key *key,
                         const struct subscription_config *subscription, bool by_selection,
                         struct error *error)
{
    if (!by_selection)
        return pg_value(pg,
                        "SELECT array_remove(array_agg(coalesce(nullif(table_oid::oid, 0),"
                        " to_regclass(nullif(target_name, ''))::oid)) || 0::oid, NULL)"
                        " FROM tailrace.tables" OUR_ROWS
                        " AND phase NOT IN ('gone', 'removed', 'awaited')",
                        PG_ARGUMENTS(key->cluster, key->subscription), error);
    g_autoptr(inventory_handle) inventory = inventory_take(pg, subscription->selection, error);
    return inventory != NULL ? source_tables_oids(inventory->tables) : NULL;
}

static bool note_breach(const struct site *site, const char *subscription, const char *what,
                        struct error *error)
{
    log_error("fence_breached", site->node->name,
              "somebody has changed the fence of subscription %s (%s), and it is put back; "
              "`tailrace diff` shows whether anything was written past it",
              subscription, what);
    return topology_set_mark(site->database.state, MARK_BREACH, subscription, true, error);
}

/* The mark of a closed fence holds its tables and a zero, so that a change to the fence shows even
 * if it is made while the node is stopped. */
static bool store_closed(const struct upkeep *upkeep, const char *name, struct error *error)
{
    GHashTable *tables = g_hash_table_lookup(upkeep->closed, name);
    g_autoptr(GArray) oids = g_array_new(TRUE, FALSE, sizeof(uint32_t));
    g_autoptr(GList) keys = tables != NULL ? g_hash_table_get_keys(tables) : NULL;
    for (const GList *key = keys; key != NULL; key = key->next)
        g_array_append_vals(oids, &(uint32_t){GPOINTER_TO_UINT(key->data)}, 1);
    g_autofree char *mark = g_strconcat(MARK_FENCE, name, NULL);
    size_t size = tables != NULL ? (oids->len + 1) * sizeof(uint32_t) : 0;
    return state_put(upkeep->site->database.state, mark,
                     (struct slice){(const uint8_t *)oids->data, size}, error);
}

static bool recall_closed(struct upkeep *upkeep, const char *name, struct error *error)
{
    g_autofree char *mark = g_strconcat(MARK_FENCE, name, NULL);
    g_autoptr(GBytes) stored = NULL;
    if (g_hash_table_contains(upkeep->closed, name))
        return true;
    if (!state_get(upkeep->site->database.state, mark, &stored, error))
        return false;
    size_t size = 0;
    const uint32_t *oids = stored != NULL ? g_bytes_get_data(stored, &size) : NULL;
    if (size == 0)
        return true;
    GHashTable *tables = g_hash_table_new(NULL, NULL);
    for (size_t index = 0; index + 1 < size / sizeof *oids; index++)
        g_hash_table_add(tables, GUINT_TO_POINTER(oids[index]));
    g_hash_table_insert(upkeep->closed, g_strdup(name), tables);
    return true;
}

/* Before the fence is opened, so that a kill in between does not look like a breach. */
static bool forget_closed(struct upkeep *upkeep, const char *name, struct error *error)
{
    return recall_closed(upkeep, name, error) &&
           (!g_hash_table_remove(upkeep->closed, name) || store_closed(upkeep, name, error));
}

/* Changes with the set, bar a rare collision. */
static uint64_t digest_tables(GHashTable *tables)
{
    uint64_t sum = 0;
    GHashTableIter walk;
    g_hash_table_iter_init(&walk, tables);
    for (void *oid = NULL; g_hash_table_iter_next(&walk, &oid, NULL);)
        sum += (UINT64_C(1) << 32) + GPOINTER_TO_UINT(oid);
    return sum;
}

/* Where a fence sends the writers. A source is only fenced while the writes leave it. */
static const char *next_writer(const struct course *course, const struct site *site)
{
    bool is_leaving = strcmp(course->source, site->node->name) == 0 && course->move.heir[0] != '\0';
    return is_leaving ? course->move.heir : course->source;
}

/* The function is closed first, so that each table is fenced as soon as it has its trigger. */
static bool put_up(struct upkeep *upkeep, struct pg *pg,
                   const struct subscription_config *subscription, const struct course *course,
                   bool closes, struct error *error)
{
    const struct site *site = upkeep->site;
    const char *name = subscription->name;
    const struct progress_key key = {site->config->cluster, name};
    const struct member *member = course_member(course, site->node->name);
    bool has_led = member != NULL ? member->has_led : strcmp(course->source, site->node->name) == 0;
    if (!(closes ? recall_closed : forget_closed)(upkeep, name, error))
        return false;
    bool was_ours = g_hash_table_contains(upkeep->closed, name);
    bool was_closed = false;
    if ((!was_ours && !store_closed(upkeep, name, error)) ||
        (!was_ours && !setup_control_schema(pg, error)) ||
        !fence_set(pg, &key, closes ? next_writer(course, site) : NULL, &was_closed, error))
        return false;
    g_autoptr(GHashTable) covered =
        was_ours ? g_hash_table_ref(g_hash_table_lookup(upkeep->closed, name))
                 : g_hash_table_new(NULL, NULL);
    if (closes && !was_ours)
        g_hash_table_insert(upkeep->closed, g_strdup(name), g_hash_table_ref(covered));
    uint64_t before = digest_tables(covered);
    g_autofree char *tables = upkeep_list_tables(
        pg, &key, subscription, has_led && subscription->mappings.all->len == 0, error);
    g_autofree char *breached = NULL;
    bool is_whole = tables != NULL && fence_cover(pg, &key, tables, covered, &breached, error);
    bool is_breached = closes && (was_closed ? breached != NULL : was_ours);
    bool has_news = closes && (!was_ours || digest_tables(covered) != before);
    return (!is_breached ||
            note_breach(site, name, was_closed ? breached : "its function", error)) &&
           is_whole && (!has_news || store_closed(upkeep, name, error));
}

static bool take_down(struct upkeep *upkeep, struct pg *pg, const char *name, struct error *error)
{
    const struct site *site = upkeep->site;
    bool is_marked = false;
    return forget_closed(upkeep, name, error) &&
           fence_remove(pg, &(struct progress_key){site->config->cluster, name}, error) &&
           topology_has_mark(site->database.state, MARK_FENCE, name, &is_marked, error) &&
           (!is_marked ||
            (topology_set_mark(site->database.state, MARK_BREACH, name, false, error) &&
             topology_set_mark(site->database.state, MARK_FENCE, name, false, error)));
}

static bool lift(struct upkeep *upkeep, struct pg *pg, const char *name, struct error *error)
{
    const struct progress_key key = {upkeep->site->config->cluster, name};
    unsigned count = 0;
    bool was_closed = false;
    return forget_closed(upkeep, name, error) && fence_count(pg, &key, &count, error) &&
           (count == 0 || fence_set(pg, &key, NULL, &was_closed, error));
}

static bool set_fence(struct upkeep *upkeep, struct pg *pg,
                      const struct subscription_config *subscription, const json_t *courses,
                      struct error *error)
{
    const struct course course = upkeep_find_course(courses, subscription);
    enum fence_posture posture = find_posture(upkeep->site, subscription, &course);
    if (posture == FENCE_ABSENT)
        return course.serial == 0 || take_down(upkeep, pg, subscription->name, error);
    return posture == FENCE_LIFTED
               ? lift(upkeep, pg, subscription->name, error)
               : put_up(upkeep, pg, subscription, &course, posture == FENCE_CLOSED, error);
}

static bool is_wanted(const struct site *site, const json_t *courses, const char *name)
{
    struct error ignored;
    const struct subscription_config *subscription =
        config_subscription(site->config, name, &ignored);
    if (subscription == NULL)
        return false;
    const struct course course = upkeep_find_course(courses, subscription);
    return find_posture(site, subscription, &course) != FENCE_ABSENT;
}

/* One subscription's trouble must not leave another's fence as it was. */
bool upkeep_set_fences(struct upkeep *upkeep, struct pg *pg, const json_t *courses,
                       struct error *error)
{
    const struct site *site = upkeep->site;
    bool is_set = true;
    struct error fault;
    for (unsigned index = 0; index < site->config->subscriptions->len; index++) {
        if (!set_fence(upkeep, pg, site->config->subscriptions->pdata[index], courses, &fault))
            is_set = fail(error, fault.kind, "%s", fault.text);
    }
    g_autoptr(GPtrArray) marks =
        is_set ? state_names(site->database.state, MARK_FENCE, error) : NULL;
    for (unsigned index = 0; marks != NULL && index < marks->len; index++) {
        const char *name = (const char *)marks->pdata[index] + strlen(MARK_FENCE);
        if (!is_wanted(site, courses, name) && !take_down(upkeep, pg, name, error))
            return false;
    }
    return marks != NULL;
}

/* ---- What a move leaves ---- */

/* A first switchover that was taken back leaves a source with no control schema, as it found it. */
static bool tidy_source(const struct site *site, struct pg *pg, const char *name,
                        const struct course *course, struct error *error)
{
    const struct progress_key key = {site->config->cluster, name};
    bool exists = false;
    if (!control_schema_exists(pg, &exists, error))
        return false;
    if (!exists)
        return true;
    g_autoptr(PGresult) rows =
        pg_query(pg,
                 "SELECT count(*) FILTER (WHERE subscription = $2), count(*) FILTER (WHERE"
                 " subscription <> $2) + (SELECT count(*) FROM tailrace.courses WHERE cluster = $1)"
                 " FROM tailrace.progress WHERE cluster = $1",
                 PG_ARGUMENTS(key.cluster, name), error);
    if (rows == NULL || (pg_number(rows, 0, 0) > 0 && !retirement_retire(site, name, error)) ||
        (course_absentee(course) == NULL && !moves_forget_merged(pg, &key, error)))
        return false;
    g_autofree char *sql = NULL;
    bool is_whole = false;
    unsigned fences = 0;
    if (course->term > 0 || pg_number(rows, 0, 1) > 0 ||
        ((config_roles(site->config, site->node) | site->approved) & ROLE_TARGET) != 0)
        return true;
    return fence_count(pg, &(struct progress_key){key.cluster, NULL}, &fences, error) &&
           control_schema_removal(pg, key.cluster, &sql, &is_whole, error) &&
           (sql == NULL || fences > 0 || pg_run_briefly(pg, sql, error));
}

bool upkeep_tidy(const struct upkeep *upkeep, struct pg *pg, const json_t *courses,
                 struct error *error)
{
    const struct site *site = upkeep->site;
    bool has_moved = false;
    bool is_moving = false;
    json_auto_t *lasting = json_object();
    for (unsigned index = 0; index < site->config->subscriptions->len; index++) {
        const struct subscription_config *subscription = site->config->subscriptions->pdata[index];
        const struct course course = upkeep_find_course(courses, subscription);
        if (course.serial == 0 || !takes_part(site, subscription, &course))
            continue;
        has_moved = true;
        is_moving |= move_is_on(&course);
        /* A node that starts from this copy has no command to finish the move for it. */
        struct course ended = course;
        if (course.move.step == STEP_TIDY)
            move_advance(&ended);
        if (course.term > 0)
            json_object_set_new(lasting, subscription->name, course_encode(&ended));
        if (!move_is_on(&course) && subscription->source == site->node &&
            !tidy_source(site, pg, subscription->name, &course, error))
            return false;
    }
    bool captures = site_is_source(site);
    return moves_store_courses(pg, site->config->cluster, lasting, error) &&
           (!has_moved || is_moving || captures || removal_end_capture(site, pg, error));
}
