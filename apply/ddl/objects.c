/* The stages that drop, rename and create whole objects. */
#include "apply/ddl/fitter.h"

static struct revision *holder_of(const struct visit *visit, const json_t *object)
{
    g_autofree char *identity = fact_identity(object);
    struct revision *holder = g_hash_table_lookup(visit->fitter->holders, identity);
    return holder != visit->revision ? holder : NULL;
}

static json_t *find_on_target(const struct visit *visit, const json_t *object)
{
    g_autofree char *identity = fact_identity(object);
    return json_object_get(visit->fitter->target, identity);
}

/* The statement fails on a row, and likewise if the role may not look. */
static bool may_hold_rows(const struct visit *visit)
{
    struct fitter *fitter = visit->fitter;
    g_autofree char *sql = visit_phrase(
        visit, "SELECT 1 / (1 - count(*)) FROM (SELECT FROM ONLY {name} LIMIT 1) first", NULL,
        NULL);
    return !pg_try(fitter->fitting->pg, sql, &fitter->refusal);
}

/* What was found under the source's name, and has contents that Tailrace never replaced, is the
 * user's. The roster forgets it, so that nothing of it is dropped, renamed or converted. */
void fit_stranger(struct visit *visit)
{
    struct revision *revision = visit->revision;
    bool is_unclaimed = revision->is_unclaimed;
    revision->is_unclaimed = false;
    bool is_stranger = fact_is(revision->base, "LARGE OBJECT")
                           ? revision->want == NULL && !fact_has(revision->base, "made") &&
                                 g_strcmp0(revision->contents, "") == 0
                           : is_unclaimed && visit->have != NULL && may_hold_rows(visit);
    if (!is_stranger)
        return;
    if (revision->want == NULL)
        visit_tell(visit, FITTED_AWAY, NULL, NULL);
    revision->holds_copy = false;
    fitter_set_base(visit->fitter, revision, NULL);
}

/* ---- Names ---- */

static void note_name(const struct visit *visit, const char *schema, const char *name,
                      const json_t *arguments)
{
    json_t *base = json_copy(visit->revision->base);
    json_object_update_new(
        base, json_pack("{ss ss sO*}", "schema", schema, "name", name, "arguments", arguments));
    g_autofree char *label = fact_label(base, NULL);
    visit_tell(visit, FITTED_NAME, label, NULL);
    fitter_set_base(visit->fitter, visit->revision, base);
}

/* All that a schema holds is renamed with it. */
static void note_schema_name(struct fitter *fitter, const char *old, const char *name)
{
    const GPtrArray *revisions = fitter->fitting->revisions;
    for (unsigned index = 0; index < revisions->len; index++) {
        const struct visit visit = {fitter, revisions->pdata[index], NULL, NULL};
        if (g_strcmp0(fact_text(visit.revision->base, "schema"), old) == 0)
            note_name(&visit, name, fact_text(visit.revision->base, "name"), NULL);
    }
}

static bool give_name(const struct visit *visit, const char *name)
{
    g_autoptr(GString) quoted = g_string_new(NULL);
    sql_append_identifier(quoted, name);
    json_auto_t *old = json_incref(visit->revision->base);
    if (strcmp(fact_text(old, "name"), name) == 0)
        return true;
    if (!visit_say(visit, "ALTER {object} RENAME TO {value}", NULL, quoted->str))
        return false;
    note_name(visit, fact_text(old, "schema"), name, NULL);
    if (fact_is(old, "SCHEMA"))
        note_schema_name(visit->fitter, fact_text(old, "name"), name);
    return true;
}

/* For one that is in another's way. */
static bool step_aside(const struct visit *visit)
{
    g_autofree char *name =
        g_strdelimit(g_strconcat(SET_ASIDE, visit->revision->key, NULL), ":", '_');
    return give_name(visit, name);
}

/* The roster must have it from the start, or it would miss that schema's own renaming. */
static void note_new_schema(const struct visit *visit, const char *name)
{
    const char *key = fact_text(visit->revision->want, "schema_key");
    if (key == NULL)
        return;
    json_t *schema = json_pack("{ss ss ss s{} sb sb}", "kind", "SCHEMA", "schema", "", "name", name,
                               "parts", "fresh", true, "made", true);
    struct revision *revision = revision_new(key, NULL, schema);
    revision->is_patch = revision->is_finished = true;
    fitter_set_base(visit->fitter, revision, schema);
    g_ptr_array_add(visit->fitter->fitting->revisions, revision);
}

/* The schema may be new on the source too. */
static bool move(const struct visit *visit, const char *schema)
{
    g_autoptr(GString) quoted = g_string_new(NULL);
    sql_append_identifier(quoted, schema);
    json_auto_t *old = json_incref(visit->revision->base);
    if (!visit_say(visit, "ALTER {object} SET SCHEMA {value}", NULL, quoted->str)) {
        if (!visit_was_refused(visit, "3F000") ||
            !visit_say(visit, "CREATE SCHEMA {value}; ALTER {object} SET SCHEMA {value}", NULL,
                       quoted->str))
            return false;
        note_new_schema(visit, schema);
    }
    note_name(visit, schema, fact_text(old, "name"), NULL);
    return true;
}

static bool rename_object(const struct visit *visit)
{
    const struct revision *revision = visit->revision;
    struct qualified_name name = fact_name(revision->want);
    if (holder_of(visit, revision->want) != NULL)
        return step_aside(visit) &&
               fail(&visit->fitter->refusal, ERROR_OPERATOR, "another object still has its name");
    if (facts_agree(revision->base, revision->want, "schema"))
        return give_name(visit, name.name);
    return (facts_agree(revision->base, revision->want, "name") || step_aside(visit)) &&
           move(visit, name.schema) && give_name(visit, name.name);
}

/* One that the target lacks under its old name may have been renamed there already. */
void fit_name(struct visit *visit)
{
    struct revision *revision = visit->revision;
    if (revision->base == NULL || revision->want == NULL)
        return;
    bool keeps_name = facts_agree(revision->base, revision->want, "schema") &&
                      facts_agree(revision->base, revision->want, "name");
    if (keeps_name && facts_agree(revision->base, revision->want, "arguments"))
        return;
    bool is_ours = !fact_is(revision->base, "ROLE") || fact_has(revision->base, "made");
    if (visit->have == NULL && holder_of(visit, revision->want) == NULL) {
        struct qualified_name name = fact_name(revision->want);
        note_name(visit, name.schema, name.name, json_object_get(revision->want, "arguments"));
    } else if (visit->have == NULL || keeps_name || !is_ours ||
               !phrases_of_object(revision->base)->has_own_name) {
        fitter_set_base(visit->fitter, revision, NULL);
    } else if (!rename_object(visit)) {
        visit_note(visit, NULL, NULL);
    }
}

/* ---- Dropping ---- */

static bool is_name_wanted(const struct visit *visit)
{
    const GPtrArray *revisions = visit->fitter->fitting->revisions;
    const json_t *base = visit->revision->base;
    for (unsigned index = 0; index < revisions->len; index++) {
        const json_t *want = ((struct revision *)revisions->pdata[index])->want;
        if (facts_agree(want, base, "name") && facts_agree(want, base, "schema"))
            return phrases_of_object(base)->has_own_name;
    }
    return false;
}

/* A partitioned table would take its partitions along unasked. */
static bool drop_object(const struct visit *visit)
{
    const char *phrase = phrases_of_object(visit->have)->drop;
    if (!fact_has(visit->have, "partitioned") && visit_say(visit, phrase, NULL, NULL))
        return true;
    g_autofree char *statement = visit_phrase(visit, "DROP {object} CASCADE", NULL, NULL);
    return (fact_has(visit->have, "partitioned") || visit_was_refused(visit, DEPENDED_ON)) &&
           clear_dependents(visit, NULL, false, statement);
}

void fit_dropped_object(struct visit *visit)
{
    struct revision *revision = visit->revision;
    if (revision->want != NULL || revision->base == NULL)
        return;
    if (visit->have == NULL || visit_is_accepted(visit, NULL) || drop_object(visit)) {
        if (visit->have == NULL || !visit_is_accepted(visit, NULL))
            visit_tell(visit, FITTED_AWAY, NULL, NULL);
        fitter_set_base(visit->fitter, revision, NULL);
        return;
    }
    visit_note_undropped(visit, NULL);
    if (is_name_wanted(visit))
        step_aside(visit);
}

/* ---- Creating ---- */

/* Its parts and properties are taken in as they are met on the target. */
static void begin_base(const struct visit *visit, bool made)
{
    struct revision *revision = visit->revision;
    json_t *base = json_copy(revision->want);
    json_object_del(base, "set");
    json_object_set_new(base, "parts", json_object());
    json_object_set_new(base, made ? "fresh" : "found", json_true());
    if (made)
        json_object_set_new(base, "made", json_true());
    fitter_set_base(visit->fitter, revision, base);
    revision->is_new = made;
    if (!fact_has(base, "partitioned") && !fact_has(base, "note"))
        visit_tell(visit, FITTED_TABLE, NULL, made ? "" : NULL);
}

static bool create_object(const struct visit *visit)
{
    struct fitting *fitting = visit->fitter->fitting;
    const json_t *want = visit->revision->want;
    const struct object_phrases *phrases = phrases_of_object(want);
    struct error *refusal = &visit->fitter->refusal;
    if (fact_has(want, "of_service"))
        return fail(refusal, ERROR_OPERATOR, "it belongs to the source's managed service");
    if (phrases->create != NULL) {
        bool is_superuser =
            g_strcmp0(PQparameterStatus(pg_connection(fitting->pg), "is_superuser"), "on") == 0;
        g_autofree char *joining =
            visit_phrase(visit, is_superuser ? "" : "GRANT {name} TO CURRENT_USER", NULL, NULL);
        return visit_say(visit, phrases->create, NULL, joining) ||
               (phrases->create_otherwise != NULL &&
                visit_say(visit, phrases->create_otherwise, NULL, NULL));
    }
    const char *statement = fact_text(fitting->statements, visit->revision->key);
    if (statement != NULL)
        return visit_run(visit, statement);
    fitting->lacks_statement |=
        fitting_needs_dump(want) && !fact_has(fitting->statements, visit->revision->key);
    return fail(refusal, ERROR_OPERATOR, "%s",
                fact_has(want, "of_identity") ? "its column is no identity on the target"
                : fitting->fault != NULL      ? fitting->fault
                                              : "pg_dump has no statement for it");
}

static void note_missing(const struct visit *visit)
{
    const struct revision *revision = visit->revision;
    const json_t *tables = json_object_get(revision->want, "tables");
    /* Its column may await a load. */
    if (fact_has(revision->want, "of_identity") && visit->fitter->fitting->is_loading) {
        visit->revision->is_deferred = true;
        return;
    }
    visit_note(visit, NULL, NULL);
    for (size_t index = 0; index < json_array_size(tables); index++) {
        struct fitting_event event = {
            FITTED_NOWHERE, qualified_name_text(fact_name(json_array_get(tables, index))), NULL,
            g_strdup_printf("belongs to the extension %s, which the target lacks",
                            fact_text(revision->want, "name"))};
        g_array_append_val(visit->fitter->events, event);
    }
}

/* A view can be replaced only by one that has all of its columns. */
static void replace_definition(const struct visit *visit)
{
    struct revision *revision = visit->revision;
    const char *phrase = phrases_of_object(revision->want)->replace;
    if (facts_agree(revision->base, revision->want, "definition") &&
        (!fact_has(revision->want, "definition") ||
         facts_agree(revision->base, revision->want, "bound")))
        return;
    if (facts_agree(visit->have, revision->want, "definition") || visit_is_accepted(visit, NULL) ||
        visit_say(visit, phrase, revision->want, NULL)) {
        take_definition(revision->base, revision->want);
    } else if (!revision->is_patch && visit_was_refused(visit, "42P16 42P13") &&
               drop_object(visit)) {
        fitter_set_base(visit->fitter, revision, NULL);
        if (create_object(visit))
            begin_base(visit, true);
    } else {
        visit_note(visit, NULL, NULL);
    }
}

void fit_object(struct visit *visit)
{
    struct revision *revision = visit->revision;
    if (revision->want == NULL || json_array_size(revision->notes) > 0)
        return;
    if (visit->have != NULL) {
        replace_definition(visit);
        return;
    }
    if (revision->is_patch) {
        revision->is_unfit = true;
        return;
    }
    fitter_set_base(visit->fitter, revision, NULL);
    bool is_missing = find_on_target(visit, revision->want) == NULL;
    if (holder_of(visit, revision->want) != NULL)
        visit_note(visit, NULL, "is not carried over: another object still has its name");
    else if (is_missing && visit_is_accepted(visit, NULL))
        return;
    else if (is_missing && create_object(visit))
        begin_base(visit, true);
    else if (is_missing)
        note_missing(visit);
    else if (visit->fitter->fitting->only_creates && !fact_has(revision->want, "of_identity"))
        fitter_set_base(visit->fitter, revision, json_deep_copy(revision->want));
    else
        begin_base(visit, false);
}
