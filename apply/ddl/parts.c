/* The stages that drop, rename and create an object's parts, but for its columns and labels. */
#include "apply/ddl/fitter.h"

#define NAME_IS_TAKEN "42P07 42710 42701"

static bool is_visited(const struct visit *visit)
{
    return visit->have != NULL && visit->revision->want != NULL;
}

static bool is_index(const json_t *part)
{
    return fact_is(part, "index") || fact_is(part, "key");
}

static bool is_namesake(const json_t *one, const json_t *other)
{
    return facts_agree(one, other, "kind") && facts_agree(one, other, "name");
}

static bool is_held(const struct revision *revision, const json_t *wanted)
{
    const char *key = NULL;
    json_t *part = NULL;
    json_object_foreach(fact_parts(revision->base), key, part)
    {
        if (is_namesake(part, wanted))
            return true;
    }
    return false;
}

static bool is_defined_alike(const json_t *one, const json_t *other)
{
    return facts_agree(one, other, "definition") && facts_agree(one, other, "unique");
}

void take_definition(json_t *base, const json_t *want)
{
    json_object_del(base, "bound");
    json_object_update_new(base,
                           json_pack("{sO* sO*}", "definition", json_object_get(want, "definition"),
                                     "bound", json_object_get(want, "bound")));
}

/* ---- Dropping ---- */

/* A build that was cut short leaves an index that is of no use, holds the name, and may yet refuse
 * rows. */
static char *tidying_sql(const struct visit *visit, const json_t *index)
{
    g_autofree char *name = visit_phrase(visit, "{schema}.{part}", index, NULL);
    GString *sql = g_string_new("SELECT tailrace.drop_unfinished_index(");
    sql_append_literal(sql, name);
    return g_string_free(g_string_append_c(sql, ')'), FALSE);
}

/* Whether a new part is just the same as that one, as after a REINDEX. */
static bool has_heir(const struct revision *revision, const json_t *part)
{
    const char *key = NULL;
    json_t *wanted = NULL;
    json_object_foreach(fact_parts(revision->want), key, wanted)
    {
        if (is_namesake(part, wanted) && !fact_has(fact_parts(revision->base), key))
            return fact_has(part, "definition") && is_defined_alike(part, wanted) &&
                   (fact_has(part, "bequeathed") || facts_agree(part, wanted, "bound"));
    }
    return false;
}

/* A column that has to stay must at least let new rows in. */
static bool drop_column(const struct visit *visit, const json_t *have)
{
    const char *phrase = phrases_of_part(have)->drop;
    g_autofree char *statement = visit_phrase(visit, phrase, have, NULL);
    g_autofree char *cascade = g_strconcat(statement, " CASCADE", NULL);
    if (visit_run(visit, statement) ||
        (visit_was_refused(visit, DEPENDED_ON) && clear_dependents(visit, have, false, cascade)))
        return true;
    struct error refusal = visit->fitter->refusal;
    if (fact_has(fact_properties(have), "not null") && !fact_has(have, "inherited"))
        visit_say(visit, "ALTER {object} ALTER {part} DROP NOT NULL", have, NULL);
    visit->fitter->refusal = refusal;
    return false;
}

/* The roster may know a parent by an older name. */
static const json_t *find_part(const struct visit *visit, const json_t *part)
{
    const char *key = NULL;
    json_t *have = NULL;
    json_object_foreach(fact_is(part, "partition") ? fact_parts(visit->have) : NULL, key, have)
    {
        if (fact_is(have, "partition"))
            return have;
    }
    return visit_find_part(visit, part);
}

static bool drop_part(const struct visit *visit, const json_t *part)
{
    const json_t *have = find_part(visit, part);
    if (have == NULL && is_index(part) && fact_has(part, "pending")) {
        g_autofree char *tidying = tidying_sql(visit, part);
        return visit_run(visit, tidying) || visit_note(visit, part, NULL);
    }
    if (have == NULL || visit_is_accepted(visit, part))
        return true;
    visit->revision->may_lack_grants |= fact_is(have, "grant");
    if (fact_is(have, "column") ? drop_column(visit, have)
                                : visit_say(visit, phrases_of_part(have)->drop, have, NULL))
        return true;
    return visit_note_undropped(visit, part);
}

/* A table that leaves its parent keeps the columns that we gave to that ahead of the stream, though
 * the source may have added them later. In the roster, they go as any other that the source lacks.
 * The same holds for longer types. */
static void note_early_columns(const struct visit *visit, const json_t *link)
{
    const struct fitting *fitting = visit->fitter->fitting;
    struct revision *revision = visit->revision;
    const char *parent_key = fact_text(link, "refers_to");
    if (revision->is_patch || parent_key == NULL)
        return;
    g_autoptr(GString) keys = g_string_new("{}");
    pg_list_add(keys, parent_key);
    json_auto_t *parents = roster_read(fitting->pg, fitting->key, keys->str, visit->fitter->error);
    json_auto_t *ours = facts_by_identity(fact_parts(json_object_get(parents, parent_key)));
    json_auto_t *wanted = facts_by_identity(fact_parts(revision->want));
    json_auto_t *held = facts_by_identity(fact_parts(revision->base));
    visit->fitter->has_failed |= parents == NULL;
    const char *identity = NULL;
    json_t *have = NULL;
    json_object_foreach(visit->have_parts, identity, have)
    {
        const json_t *given = json_object_get(ours, identity);
        json_t *own = json_object_get(held, identity);
        if (!fact_is(have, "column") || !fact_has(have, "inherited") || given == NULL)
            continue;
        if (own != NULL && columns_are_alike(own, given) &&
            facts_agree(fact_properties(have), fact_properties(given), "type"))
            column_take_type(own, given);
        g_autofree char *key = g_strconcat("a:", fact_text(have, "name"), NULL);
        if (own == NULL && !fact_has(wanted, identity))
            json_object_set_new(fact_parts(revision->base), key, json_deep_copy(have));
    }
}

static void drop_parts(struct visit *visit, bool only_parents)
{
    struct revision *revision = visit->revision;
    g_autoptr(GPtrArray) keys = list_parts(is_visited(visit) ? revision->base : NULL);
    for (unsigned index = keys->len; index-- > 0;) {
        const char *key = keys->pdata[index];
        json_auto_t *part = json_incref(json_object_get(fact_parts(revision->base), key));
        if (part == NULL || fact_has(fact_parts(revision->want), key) ||
            only_parents != (fact_is(part, "partition") || fact_is(part, "inheritance")) ||
            !(has_heir(revision, part) || drop_part(visit, part)))
            continue;
        if (fact_is(part, "column"))
            visit_tell(visit, FITTED_COLUMN, fact_text(part, "name"), "");
        if (only_parents)
            note_early_columns(visit, part);
        if (only_parents && revision->parts_under_parent == NULL)
            revision->parts_under_parent = json_incref(visit->have_parts);
        json_object_del(fact_parts(revision->base), key);
    }
}

/* Before any other change, which a parent would otherwise pass on to a table that has left it. */
void fit_lost_parents(struct visit *visit)
{
    drop_parts(visit, true);
}

/* A parent that was loosened for its own rows has passed that on. */
static void note_loosenings(const struct visit *visit)
{
    const struct revision *revision = visit->revision;
    const char *key = NULL;
    json_t *part = NULL;
    void *next = NULL;
    json_object_foreach_safe(fact_parts(revision->base), next, key, part)
    {
        if (is_index(part) && !revision->is_patch && visit_find_part(visit, part) == NULL) {
            json_object_del(fact_parts(revision->base), key);
            continue;
        }
        if (!fact_is(part, "column") ||
            fact_has(fact_properties(visit_find_part(visit, part)), "not null"))
            continue;
        json_object_del(fact_properties(part), "not null");
        if (revision->is_patch)
            json_object_del(fact_properties(json_object_get(fact_parts(revision->want), key)),
                            "not null");
    }
}

/* A table that leaves its parent keeps that one's checks and foreign keys as its own, even those
 * which the source had dropped by then. The roster must know them, or they would stay for good. */
static void note_bequests(const struct visit *visit)
{
    struct revision *revision = visit->revision;
    json_auto_t *before = g_steal_pointer(&revision->parts_under_parent);
    const char *identity = NULL;
    json_t *have = NULL;
    if (before == NULL || !is_visited(visit))
        return;
    note_loosenings(visit);
    json_object_foreach(visit->have_parts, identity, have)
    {
        if (fact_has(before, identity) || is_held(revision, have) ||
            !(fact_is(have, "check") || fact_is(have, "foreign key")))
            continue;
        g_autofree char *key = g_strconcat("k:", fact_text(have, "name"), NULL);
        json_t *part = json_deep_copy(have);
        json_object_set_new(part, "bequeathed", json_true());
        json_object_set_new(fact_parts(revision->base), key, part);
        if (revision->is_patch)
            json_object_set(fact_parts(revision->want), key, part);
    }
}

void fit_dropped_parts(struct visit *visit)
{
    note_bequests(visit);
    drop_parts(visit, false);
}

/* ---- Names ---- */

static void note_part_name(const struct visit *visit, json_t *part, const char *name)
{
    if (fact_is(part, "column")) {
        visit_tell(visit, FITTED_COLUMN, fact_text(part, "name"), name);
        if (!visit->revision->is_patch)
            visit_tell(visit, FITTED_VALUES, NULL, "had a column renamed on the source");
    }
    json_object_set_new(part, "name", json_string(name));
}

static bool say_name(const struct visit *visit, const json_t *part, const char *name)
{
    g_autoptr(GString) quoted = g_string_new(NULL);
    (fact_is(part, "label") ? sql_append_literal : sql_append_identifier)(quoted, name);
    return visit_say(visit, phrases_of_part(part)->rename, part, quoted->str);
}

/* Parts may exchange names, and indexes even with another table's. One then steps aside. An
 * inherited column follows its parent's, but its notes must take the same steps. */
static void rename_part(const struct visit *visit, const char *key, json_t *part,
                        const json_t *wanted)
{
    const json_t *have = visit_find_part(visit, part);
    const char *name = fact_text(wanted, "name");
    bool is_free = !is_held(visit->revision, wanted);
    bool follows = have == NULL || fact_has(have, "inherited");
    if (is_free && (follows || say_name(visit, part, name))) {
        note_part_name(visit, part, name);
        return;
    }
    g_autofree char *aside =
        g_strdelimit(g_strconcat(SET_ASIDE, visit->revision->key, "_", key, NULL), ":", '_');
    bool is_in_the_way = !is_free || (is_index(part) && visit_was_refused(visit, NAME_IS_TAKEN));
    visit_note(visit, wanted, is_free ? NULL : NOTE_NAME_IS_HELD);
    if (is_in_the_way && strcmp(fact_text(part, "name"), aside) != 0 &&
        (follows || say_name(visit, part, aside))) {
        note_part_name(visit, part, aside);
        visit->revision->has_acted = true;
    }
}

void fit_part_names(struct visit *visit)
{
    const struct revision *revision = visit->revision;
    g_autoptr(GPtrArray) keys = list_parts(is_visited(visit) ? revision->base : NULL);
    for (unsigned index = 0; index < keys->len; index++) {
        const char *key = keys->pdata[index];
        json_t *part = json_object_get(fact_parts(revision->base), key);
        const json_t *wanted = json_object_get(fact_parts(revision->want), key);
        if (wanted == NULL || facts_agree(part, wanted, "name"))
            continue;
        if (phrases_of_part(part)->rename != NULL)
            rename_part(visit, key, part, wanted);
        else if (drop_part(visit, part))
            json_object_del(fact_parts(revision->base), key);
    }
}

/* ---- Creating ---- */

void adopt_part(const struct visit *visit, const char *key, const json_t *have, bool made)
{
    const json_t *wanted = json_object_get(fact_parts(visit->revision->want), key);
    json_t *part = json_deep_copy(wanted);
    adopt_properties(part, wanted, have, true, made);
    json_object_set_new(fact_parts(visit->revision->base), key, part);
}

static char **statements_of(const struct visit *visit, const json_t *part,
                            const char *const *phrases, const char *value)
{
    GPtrArray *statements = g_ptr_array_new();
    for (; *phrases != NULL; phrases++)
        g_ptr_array_add(statements, visit_phrase(visit, *phrases, part, value));
    g_ptr_array_add(statements, NULL);
    return (char **)g_ptr_array_free(statements, FALSE);
}

static void add_index_chore(const struct visit *visit, const json_t *part)
{
    static const char tidy[] = "{value}";
    static const char *const index[] = {
        tidy, "CREATE {unique} INDEX CONCURRENTLY {part} ON {name} {definition}", NULL};
    static const char *const key[] = {
        tidy, "CREATE UNIQUE INDEX CONCURRENTLY IF NOT EXISTS {part} ON {name} {method}",
        "ALTER TABLE ONLY {name} ADD CONSTRAINT {part} {promotion} USING INDEX {part} {timing}",
        NULL};
    g_autofree char *tidying = tidying_sql(visit, part);
    const char *const *gentle = fact_is(part, "index")     ? index
                                : fact_has(part, "method") ? key
                                                           : NULL;
    const char *const plain[] = {tidy, phrases_of_part(part)->create, NULL};
    visit_add_chore(visit, CHORE_INDEX, part, statements_of(visit, part, plain, tidying),
                    gentle != NULL ? statements_of(visit, part, gentle, tidying) : NULL);
}

static bool is_valid(const json_t *part)
{
    return fact_has(fact_properties(part), "validity");
}

/* Before version 18, a partitioned table's key can only be checked as it is added. */
static void add_reference_chore(const struct visit *visit, const json_t *part)
{
    const char *const plain[] = {phrases_of_part(part)->create, NULL};
    const char *const gentle[] = {plain[0], "ALTER {object} VALIDATE CONSTRAINT {part}", NULL};
    bool in_steps = is_valid(part) && !fact_has(visit->have, "partitioned");
    visit_add_chore(visit, CHORE_CONSTRAINT, part,
                    statements_of(visit, part, plain, is_valid(part) ? "" : "NOT VALID"),
                    in_steps ? statements_of(visit, part, gentle, "NOT VALID") : NULL);
}

/* The table's key; or if it has none, any index. */
static bool is_finder(const struct visit *visit, const json_t *part)
{
    if (!is_index(part) || fact_has(visit->have, "partitioned"))
        return false;
    const char *key = NULL;
    json_t *other = NULL;
    json_object_foreach(fact_parts(visit->revision->want), key, other)
    {
        if (fact_has(other, "identifies"))
            return fact_has(part, "identifies");
    }
    return true;
}

/* A new table gets its key, and what costs its load nothing. One that had to read all its rows for
 * each change might never catch up. */
static bool must_wait(const struct visit *visit, const json_t *part)
{
    const struct revision *revision = visit->revision;
    bool any_is_loading = visit->fitter->fitting->is_loading;
    if (!phrases_of_part(part)->restricts || (revision->catches_up && is_finder(visit, part)))
        return false;
    if (revision->is_new && (fact_has(part, "identifies") || fact_is(part, "partition") ||
                             (!fact_is(part, "foreign key") && is_valid(part))))
        return false;
    bool spans_tables = fact_is(part, "foreign key") || fact_is(part, "domain check") ||
                        g_str_has_prefix(fact_text(part, "kind"), "inherited ") ||
                        fact_has(visit->have, "partitioned");
    return revision->is_loading || (spans_tables && any_is_loading);
}

/* It is in the roster from now on, so that the log can say that it is gone. */
static void leave_pending(const struct visit *visit, const char *key, const json_t *wanted)
{
    json_t *part = json_deep_copy(wanted);
    json_object_set_new(part, "pending", json_true());
    json_object_set_new(fact_parts(visit->revision->base), key, part);
    visit->revision->is_deferred = true;
    visit->revision->lacks_finder |= visit->revision->is_loading && is_finder(visit, wanted);
}

static void create_part(const struct visit *visit, const char *key, const json_t *wanted)
{
    const struct revision *revision = visit->revision;
    bool is_quick = fact_has(visit->have, "partitioned") ||
                    (revision->is_new && fact_has(wanted, "identifies"));
    bool is_chore = fact_is(wanted, "foreign key") || (is_index(wanted) && !is_quick);
    if (must_wait(visit, wanted) || is_chore)
        leave_pending(visit, key, wanted);
    if (must_wait(visit, wanted))
        return;
    if (is_chore) {
        (is_index(wanted) ? add_index_chore : add_reference_chore)(visit, wanted);
        return;
    }
    if (fact_is(wanted, "setting") &&
        strstr(fact_text(wanted, "name"), "_preload_libraries") != NULL) {
        visit_note(visit, wanted,
                   "is not carried over, since nobody could connect if the target lacked a "
                   "library; set it there yourself");
        return;
    }
    visit->revision->may_lack_grants |= fact_is(wanted, "revoke");
    bool checks_now = revision->is_new && is_valid(wanted);
    if (visit_say(visit, phrases_of_part(wanted)->create, wanted, checks_now ? "" : "NOT VALID"))
        adopt_part(visit, key, NULL, true);
    else
        visit_note(visit, wanted, NULL);
}

/* A partition gets its parent's indexes under names of the server's choosing. */
static bool rename_twin(const struct visit *visit, const json_t *wanted)
{
    json_auto_t *names = facts_by_identity(fact_parts(visit->revision->want));
    const char *identity = NULL;
    json_t *have = NULL;
    json_object_foreach(visit->have_parts, identity, have)
    {
        if (facts_agree(have, wanted, "kind") && is_defined_alike(have, wanted) &&
            !fact_has(names, identity) && !is_held(visit->revision, have) &&
            !fact_has(have, "claimed")) {
            json_object_set_new(have, "claimed", json_true());
            return say_name(visit, have, fact_text(wanted, "name")) ||
                   !visit_note(visit, wanted, NULL);
        }
    }
    return false;
}

/* Returns whether the part is still to be created. */
static bool review_part(const struct visit *visit, const char *key, const json_t *wanted,
                        bool regrants)
{
    json_t *parts = fact_parts(visit->revision->base);
    json_t *part = json_object_get(parts, key);
    const json_t *have = visit_find_part(visit, wanted);
    if (part == NULL || fact_has(part, "pending")) {
        if (have != NULL && (part != NULL || !is_held(visit->revision, wanted)))
            adopt_part(visit, key, have, part != NULL || fact_has(visit->revision->base, "fresh"));
        else if (have != NULL)
            visit_note(visit, wanted, NOTE_NAME_IS_HELD);
        bool has_twins = is_index(wanted) || fact_is(wanted, "foreign key");
        return have == NULL && !(has_twins && rename_twin(visit, wanted));
    }
    if (have == NULL && regrants && fact_is(part, "grant"))
        return json_object_del(parts, key) == 0;
    if ((is_defined_alike(part, wanted) && facts_agree(part, wanted, "bound")) ||
        !facts_agree(part, wanted, "name"))
        return false;
    if (have != NULL && is_defined_alike(have, wanted)) {
        take_definition(part, wanted);
        return false;
    }
    return drop_part(visit, part) && json_object_del(parts, key) == 0;
}

void fit_parts(struct visit *visit)
{
    struct revision *revision = visit->revision;
    bool regrants = revision->may_lack_grants;
    revision->may_lack_grants = false;
    g_autoptr(GPtrArray) keys =
        list_parts(is_visited(visit) && !revision->is_patch ? revision->want : NULL);
    for (unsigned index = 0; index < keys->len; index++) {
        const char *key = keys->pdata[index];
        const json_t *wanted = json_object_get(fact_parts(revision->want), key);
        if (!part_is_column(wanted) && !visit_is_accepted(visit, wanted) &&
            review_part(visit, key, wanted, regrants))
            create_part(visit, key, wanted);
    }
}
