/* The source drops or alters an object only once its dependents are gone, but the target hears of
 * those later. */
#include "apply/ddl/fitter.h"
#include "dataplane/base/embed.h"

EMBED_TEXT(dependents_sql, "apply/ddl/dependents.sql");

enum {
    VICTIM_LABEL,
    VICTIM_KIND, /* Null, unless it is a whole object that can be made again. */
    VICTIM_SCHEMA,
    VICTIM_NAME, /* A part's is that of its table. */
    VICTIM_PART,
    VICTIM_STATEMENT,
    VICTIM_IS_DEFAULT,
    VICTIM_ARGUMENTS,
};

static struct revision *find_revision(struct fitter *fitter, const char *key, json_t *stored)
{
    struct fitting *fitting = fitter->fitting;
    for (unsigned index = 0; index < fitting->revisions->len; index++) {
        struct revision *revision = fitting->revisions->pdata[index];
        if (strcmp(revision->key, key) == 0)
            return revision;
    }
    json_t *want = json_object_get(fitting->facts, key);
    json_auto_t *same = json_deep_copy(stored);
    struct revision *revision = revision_new(key, NULL, want != NULL ? want : same);
    revision->digest = want != NULL ? fact_digest(want) : 0;
    revision->is_patch = want == NULL;
    revision->is_loading = fitting->is_loading;
    fitter_set_base(fitter, revision, json_incref(stored));
    g_ptr_array_add(fitting->revisions, revision);
    return revision;
}

static bool is_victim(const json_t *base, const PGresult *victims, int row)
{
    const char *arguments = fact_text(base, "arguments");
    bool is_part = !PQgetisnull(victims, row, VICTIM_PART);
    return g_strcmp0(fact_text(base, "name"), PQgetvalue(victims, row, VICTIM_NAME)) == 0 &&
           strcmp(fact_text(base, "schema"), PQgetvalue(victims, row, VICTIM_SCHEMA)) == 0 &&
           (is_part ? fact_is(base, "TABLE") || fact_is(base, "VIEW")
                    : fact_is(base, PQgetvalue(victims, row, VICTIM_KIND))) &&
           (arguments == NULL ||
            strcmp(arguments, PQgetvalue(victims, row, VICTIM_ARGUMENTS)) == 0);
}

/* NULL if the roster does not have it. */
static struct revision *find_owner(struct fitter *fitter, const PGresult *victims, int row)
{
    const struct fitting *fitting = fitter->fitting;
    g_autoptr(GString) names = g_string_new(NULL);
    pg_list_add(names, PQgetvalue(victims, row, VICTIM_NAME));
    json_auto_t *stored = roster_read(fitting->pg, fitting->key, names->str, fitter->error);
    fitter->has_failed |= stored == NULL;
    const char *key = NULL;
    json_t *object = NULL;
    json_object_foreach(stored, key, object)
    {
        if (is_victim(object, victims, row))
            find_revision(fitter, key, object);
    }
    for (unsigned index = 0; index < fitting->revisions->len; index++) {
        struct revision *revision = fitting->revisions->pdata[index];
        if (is_victim(revision->base, victims, row))
            return revision;
    }
    return NULL;
}

/* Returns whether the object has it. */
static bool forget_part(json_t *object, const PGresult *victims, int row, bool forgets)
{
    bool is_default = pg_flag(victims, row, VICTIM_IS_DEFAULT);
    const char *key = NULL;
    json_t *part = NULL;
    json_object_foreach(fact_parts(object), key, part)
    {
        if (strcmp(fact_text(part, "name"), PQgetvalue(victims, row, VICTIM_PART)) != 0 ||
            g_str_has_suffix(fact_text(part, "kind"), "column") != is_default)
            continue;
        if (forgets)
            json_object_del(is_default ? fact_properties(part) : fact_parts(object),
                            is_default ? "default" : key);
        return true;
    }
    return false;
}

static void forget(struct fitter *fitter, struct revision *owner, const PGresult *victims, int row)
{
    owner->is_finished = false;
    owner->is_dirty = owner->has_acted = true;
    if (PQgetisnull(victims, row, VICTIM_PART)) {
        fitter_set_base(fitter, owner, NULL);
        return;
    }
    forget_part(owner->base, victims, row, true);
    if (owner->is_patch)
        forget_part(owner->want, victims, row, true);
}

static PGresult *list_victims(const struct visit *visit, const json_t *column, bool to_alter)
{
    struct fitter *fitter = visit->fitter;
    g_auto(GStrv) address = g_strsplit(fact_text(visit->have, "key"), ":", 2);
    g_autofree char *number = g_strdup_printf("%d", (int)fact_number(column, "order"));
    PGresult *victims = pg_query_often(
        fitter->fitting->pg, dependents_sql,
        PG_ARGUMENTS(address[0], address[1], number, to_alter ? "t" : "f"), fitter->error);
    fitter->has_failed |= victims == NULL;
    return victims;
}

bool clear_dependents(const struct visit *visit, const json_t *column, bool to_alter,
                      const char *statement)
{
    struct fitter *fitter = visit->fitter;
    g_autoptr(PGresult) victims = fitter->has_failed ? NULL : list_victims(visit, column, to_alter);
    g_autoptr(GPtrArray) owners = g_ptr_array_new();
    g_autoptr(GString) sql = g_string_new(to_alter ? "" : statement);
    for (int row = 0; row < PQntuples(victims); row++) {
        struct revision *owner = find_owner(fitter, victims, row);
        if (owner == NULL || (!PQgetisnull(victims, row, VICTIM_PART) &&
                              !forget_part(owner->base, victims, row, false)))
            return fail(&fitter->refusal, ERROR_OPERATOR, "the target's %s depends on it",
                        PQgetvalue(victims, row, VICTIM_LABEL));
        g_ptr_array_add(owners, owner);
        if (to_alter && !pg_flag(victims, row, VICTIM_IS_DEFAULT))
            g_string_append_printf(sql, "%s;", PQgetvalue(victims, row, VICTIM_STATEMENT));
    }
    if (victims == NULL || sql->len == 0 || !visit_run(visit, sql->str))
        return false;
    for (int row = 0; row < PQntuples(victims); row++)
        forget(fitter, owners->pdata[row], victims, row);
    return true;
}
