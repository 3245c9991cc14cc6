#include "apply/ddl/patches.h"

#include "apply/ddl/fitter.h"

static struct revision *begin_patch(const char *key, json_t *base)
{
    json_auto_t *want = json_deep_copy(base);
    struct revision *revision = revision_new(key, base, want);
    revision->is_patch = revision->holds_copy = true;
    return revision;
}

/* ---- From the log ---- */

struct patcher {
    struct pg *pg;
    const char *encoding;
    struct revision *revision;
    bool lacks_type;
    bool has_failed;
    struct error *error;
};

/* The type as the target spells it, and its OID there; no row if it has no such type. */
static PGresult *find_type(struct patcher *patcher, const json_t *column)
{
    struct qualified_name name = fact_name(json_object_get(column, "type"));
    g_autofree char *modifier = g_strdup_printf("%d", (int)fact_number(column, "modifier"));
    PGresult *found =
        pg_query(patcher->pg,
                 "SELECT format_type(t.oid, $3), t.oid FROM pg_type t JOIN pg_namespace n"
                 " ON n.oid = typnamespace WHERE nspname = $1 AND typname = $2",
                 PG_ARGUMENTS(name.schema, name.name, modifier), patcher->error);
    patcher->has_failed |= found == NULL && patcher->error->kind == ERROR_UNAVAILABLE;
    patcher->lacks_type |= PQntuples(found) == 0;
    return found;
}

/* As a literal in SQL; NULL if the target cannot read it. */
static json_t *spell_value(struct patcher *patcher, Oid type, const char *encoded)
{
    size_t size = 0;
    g_autofree uint8_t *field = g_base64_decode(encoded, &size);
    struct reader reader = reader_of((struct slice){field, size});
    struct slice checked = read_field(&reader);
    if (!reader_finished(&reader) || patcher->encoding == NULL)
        return NULL;
    struct buffer parameter = {0};
    pg_put_parameter(&parameter, checked);
    g_autoptr(GArray) types = g_array_new(FALSE, FALSE, sizeof type);
    g_array_append_val(types, type);
    g_autoptr(PGresult) text =
        pg_query_fields(patcher->pg, "SELECT $1", types, buffer_slice(&parameter),
                        patcher->encoding, patcher->error);
    buffer_free(&parameter);
    patcher->has_failed |= text == NULL && patcher->error->kind == ERROR_UNAVAILABLE;
    if (text == NULL)
        return NULL;
    g_autofree char *converted = encoding_to_utf8(patcher->encoding, PQgetvalue(text, 0, 0));
    g_autoptr(GString) literal = g_string_new(NULL);
    sql_append_literal(literal, converted);
    return json_string(literal->str);
}

static bool patch_type(struct patcher *patcher, json_t *column, const json_t *change)
{
    g_autoptr(PGresult) type = find_type(patcher, change);
    if (PQntuples(type) == 0)
        return false;
    bool keeps_collation = columns_are_alike(column, change);
    json_auto_t *model = json_copy((json_t *)change);
    json_object_set_new(
        model, "set",
        json_pack("{ss sO*}", "type", PQgetvalue(type, 0, 0), "collation",
                  keeps_collation ? json_object_get(fact_properties(column), "collation") : NULL));
    column_take_type(column, model);
    return fact_text(change, "value") == NULL ||
           json_object_set_new(
               column, "filling",
               spell_value(patcher, (Oid)pg_number(type, 0, 1), fact_text(change, "value"))) == 0;
}

/* One that the roster has already was added by a route that gave its older rows no value. */
static bool patch_column(struct patcher *patcher, const char *key, const json_t *change)
{
    json_t *parts = fact_parts(patcher->revision->want);
    json_t *column = json_object_get(parts, key);
    if (fact_text(change, "name") == NULL || fact_has(change, "unknown") ||
        fact_text(json_object_get(change, "type"), "schema") == NULL ||
        fact_text(json_object_get(change, "type"), "name") == NULL ||
        (column == NULL ? !fact_has(change, "new") : fact_has(change, "value")))
        return false;
    json_auto_t *patched = column != NULL
                               ? json_deep_copy(column)
                               : json_pack("{ss sI s{}}", "kind", "column", "order",
                                           (json_int_t)g_ascii_strtoll(key + 1, NULL, 10), "set");
    json_object_set(patched, "name", json_object_get(change, "name"));
    if (fact_has(change, "nullable"))
        json_object_del(fact_properties(patched), "not null");
    bool is_typed =
        (facts_agree(column, change, "type_key") && facts_agree(column, change, "modifier")) ||
        patch_type(patcher, patched, change);
    if (is_typed || column != NULL)
        json_object_set(parts, key, patched);
    return is_typed;
}

/* In their order, and none is added past one that is missing. */
static void patch_columns(struct patcher *patcher, const json_t *entry)
{
    const json_t *live = json_object_get(entry, "live");
    bool is_whole = true;
    for (size_t index = 0; index < json_array_size(live); index++) {
        g_autofree char *key =
            g_strdup_printf("a%d", (int)json_integer_value(json_array_get(live, index)));
        const json_t *change = json_object_get(fact_parts(entry), key);
        bool is_known = fact_has(fact_parts(patcher->revision->base), key);
        if (change != NULL && (is_known || is_whole))
            is_whole &= patch_column(patcher, key, change);
        else
            is_whole &= is_known;
    }
    patcher->revision->is_unfit = !is_whole;
}

static void patch_parts(struct revision *revision, const json_t *entry)
{
    json_t *parts = fact_parts(revision->want);
    const char *key = NULL;
    json_t *change = NULL;
    json_object_foreach(fact_parts(entry), key, change)
    {
        json_t *part = json_object_get(parts, key);
        const char *successor = fact_text(change, "successor");
        bool may_refuse_rows = fact_has(change, "remade") && !fact_has(part, "promotion") &&
                               !fact_has(part, "identifies") &&
                               (fact_has(part, "unique") || fact_is(part, "key"));
        if (successor != NULL && part != NULL && !may_refuse_rows) {
            json_object_set(parts, successor, part);
            json_object_set_new(fact_parts(revision->base), successor, json_deep_copy(part));
            json_object_del(fact_parts(revision->base), key);
        }
        if (key[0] == 'l' && fact_text(change, "name") != NULL)
            json_object_set_new(parts, key,
                                json_pack("{ss sO sO* s{}}", "kind", "label", "name",
                                          json_object_get(change, "name"), "order",
                                          json_object_get(change, "order"), "set"));
        else if (json_is_null(change) || successor != NULL)
            json_object_del(parts, key);
    }
}

static void patch_name(struct revision *revision, const json_t *entry, const json_t *schemas)
{
    const char *schema = fact_text(schemas, fact_text(revision->base, "schema"));
    if (schema != NULL)
        json_object_set_new(revision->want, "schema", json_string(schema));
    if (fact_text(entry, "name") != NULL && fact_text(entry, "schema") != NULL)
        json_object_update_new(revision->want,
                               json_pack("{ss ss ss*}", "schema", fact_text(entry, "schema"),
                                         "name", fact_text(entry, "name"), "schema_key",
                                         fact_text(entry, "schema_key")));
}

/* Only partitions hold the value of older rows, but the column must be added to their parent. */
static void pass_up_fillings(const json_t *wants, const json_t *child, unsigned depth)
{
    const char *key = NULL;
    json_t *link = NULL;
    json_object_foreach(depth > 0 ? fact_parts(child) : NULL, key, link)
    {
        json_t *parent = fact_is(link, "partition")
                             ? json_object_get(wants, fact_text(link, "refers_to"))
                             : NULL;
        json_auto_t *columns = facts_by_identity(fact_parts(parent));
        json_auto_t *own = facts_by_identity(parent != NULL ? fact_parts(child) : NULL);
        const char *identity = NULL;
        json_t *column = NULL;
        json_object_foreach(own, identity, column)
        {
            if (fact_has(column, "filling"))
                json_object_set(json_object_get(columns, identity), "filling",
                                json_object_get(column, "filling"));
        }
        pass_up_fillings(wants, parent, depth - 1);
    }
}

/* A schema's new name is one for all that it holds. `*schemas` maps the old to the new. */
static json_t *read_bases(const struct fitting *fitting, json_t *alterations, json_t *schemas,
                          struct error *error)
{
    g_autoptr(GString) keys = g_string_new("{}");
    const char *key = NULL;
    json_t *entry = NULL;
    json_object_foreach(alterations, key, entry) pg_list_add(keys, key);
    json_auto_t *bases = roster_read(fitting->pg, fitting->key, keys->str, error);
    json_object_foreach(bases, key, entry)
    {
        if (fact_is(entry, "SCHEMA"))
            json_object_set(schemas, fact_text(entry, "name"),
                            json_object_get(json_object_get(alterations, key), "name"));
    }
    if (json_object_size(schemas) == 0)
        return json_incref(bases);
    json_auto_t *index = roster_read_index(fitting->pg, fitting->key, error);
    json_object_foreach(index, key, entry) pg_list_add(keys, key);
    return index != NULL ? roster_read(fitting->pg, fitting->key, keys->str, error) : NULL;
}

bool patches_from_log(struct fitting *fitting, json_t *alterations, bool *lacks_type,
                      struct error *error)
{
    enum {
        PARTITION_DEPTH_LIMIT = 100
    };
    json_auto_t *schemas = json_object();
    json_auto_t *bases = read_bases(fitting, alterations, schemas, error);
    json_auto_t *wants = json_object();
    const char *encoding = fact_text(alterations, "encoding");
    struct patcher patcher = {fitting->pg, encoding != NULL ? encoding_find(encoding) : NULL,
                              .has_failed = bases == NULL, .error = error};
    const char *key = NULL;
    json_t *object = NULL;
    json_object_foreach(bases, key, object)
    {
        const json_t *entry = json_object_get(alterations, key);
        if (patcher.has_failed ||
            (entry == NULL && !fact_has(schemas, fact_text(object, "schema"))))
            continue;
        patcher.revision = begin_patch(key, object);
        g_ptr_array_add(fitting->revisions, patcher.revision);
        patch_name(patcher.revision, entry, schemas);
        patch_parts(patcher.revision, entry);
        patch_columns(&patcher, entry);
        json_object_set(wants, key, patcher.revision->want);
        if (fact_has(entry, "dropped"))
            g_clear_pointer(&patcher.revision->want, json_decref);
    }
    json_object_foreach(wants, key, object) pass_up_fillings(wants, object, PARTITION_DEPTH_LIMIT);
    *lacks_type = patcher.lacks_type;
    return !patcher.has_failed;
}

bool patch_has_held(const struct revision *revision)
{
    if (revision->is_unfit || revision->base == NULL ||
        !facts_agree(revision->base, revision->want, "name") ||
        !facts_agree(revision->base, revision->want, "schema"))
        return false;
    const char *key = NULL;
    json_t *wanted = NULL;
    json_object_foreach(fact_parts(revision->want), key, wanted)
    {
        const json_t *part = json_object_get(fact_parts(revision->base), key);
        if (part_is_column(wanted) &&
            !(facts_agree(part, wanted, "name") && facts_agree(part, wanted, "type_key") &&
              facts_agree(part, wanted, "modifier")))
            return false;
    }
    return true;
}

/* ---- Ahead of the stream ---- */

static bool is_longer(const json_t *column, const json_t *wanted)
{
    json_int_t old = fact_number(column, "modifier");
    json_int_t new = fact_number(wanted, "modifier");
    /* A numeric's scale is in the low half, and char(n) pads. */
    const char *type = fact_text(fact_properties(column), "type");
    bool is_text = g_str_has_prefix(type, "character varying") || strcmp(type, "text") == 0;
    return columns_are_alike(column, wanted) && !g_str_has_prefix(type, "character(") &&
           (new == -1 || (old != -1 && new >= old && (is_text || (new - old) % 65536 == 0)));
}

/* The key stays, since apply may need it to find a long backlog's rows. */
static void loosen_parts(json_t *want, const json_t *outline)
{
    const char *key = NULL;
    json_t *part = NULL;
    void *next = NULL;
    json_object_foreach_safe(fact_parts(want), next, key, part)
    {
        const json_t *now = json_object_get(fact_parts(outline), key);
        if (now == NULL && phrases_of_part(part)->restricts && !fact_is(part, "partition") &&
            !fact_has(part, "identifies"))
            json_object_del(fact_parts(want), key);
        if (now == NULL || !fact_is(part, "column"))
            continue;
        if (!fact_has(fact_properties(now), "not null"))
            json_object_del(fact_properties(part), "not null");
        if (is_longer(part, now))
            column_take_type(part, now);
    }
}

static void add_early(json_t *want, const json_t *outline)
{
    g_autoptr(GPtrArray) keys = list_parts(outline);
    json_auto_t *names = facts_by_identity(fact_parts(want));
    for (unsigned index = 0; index < keys->len; index++) {
        json_t *known = json_object_get(fact_parts(want), keys->pdata[index]);
        if (fact_is(known, "label"))
            json_object_set(
                known, "order",
                json_object_get(json_object_get(fact_parts(outline), keys->pdata[index]), "order"));
    }
    for (unsigned index = 0; index < keys->len; index++) {
        json_t *part = json_object_get(fact_parts(outline), keys->pdata[index]);
        g_autofree char *identity = fact_identity(part);
        if (fact_has(fact_parts(want), keys->pdata[index]) ||
            !(fact_is(part, "column") || fact_is(part, "label")))
            continue;
        if (fact_has(part, "filled") || fact_has(part, "generation") || fact_has(names, identity))
            return;
        json_t *plain = json_deep_copy(part);
        json_object_set_new(plain, "set", json_object());
        if (fact_is(part, "column"))
            column_take_type(plain, part);
        json_object_set_new(fact_parts(want), keys->pdata[index], plain);
    }
}

/* A column that the source has dropped gets no value in new rows. */
static void let_go_of_columns(json_t *want, const json_t *outline)
{
    const char *key = NULL;
    json_t *part = NULL;
    json_object_foreach(fact_parts(want), key, part)
    {
        if (fact_is(part, "column") && !fact_has(fact_parts(outline), key))
            json_object_del(fact_properties(part), "not null");
    }
}

struct revision *patch_to_loosen(const char *key, json_t *base, json_t *outline, bool of_tables)
{
    static const char *const early[] = {"SCHEMA", "EXTENSION", "COLLATION", "TYPE", "DOMAIN", NULL};
    if (base == NULL)
        return g_strv_contains(early, fact_text(outline, "kind")) ? revision_new(key, NULL, outline)
                                                                  : NULL;
    if (!of_tables)
        return NULL;
    struct revision *revision = begin_patch(key, base);
    loosen_parts(revision->want, outline);
    let_go_of_columns(revision->want, outline);
    add_early(revision->want, outline);
    if (fact_is(base, "DOMAIN") && !fact_has(fact_properties(outline), "not null"))
        json_object_del(fact_properties(revision->want), "not null");
    /* A check may call it. */
    if (fact_is(base, "FUNCTION") && fact_has(outline, "definition") &&
        facts_agree(base, outline, "name") && facts_agree(base, outline, "schema"))
        json_object_set(revision->want, "definition", json_object_get(outline, "definition"));
    if (json_equal(revision->want, base))
        g_clear_pointer(&revision, revision_free);
    return revision;
}
