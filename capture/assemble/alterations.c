#include "capture/assemble/alterations.h"

#include "store/schema/facts.h"

struct alterations {
    const struct catalog *catalog;
    const struct relations *relations;
    json_t *objects;
    GHashTable *created; /* The OIDs of the transaction's own tables and types. */
};

struct alterations *alterations_new(const struct catalog *catalog,
                                    const struct relations *relations)
{
    struct alterations *alterations = g_new(struct alterations, 1);
    *alterations =
        (struct alterations){catalog, relations, json_object(), g_hash_table_new(NULL, NULL)};
    return alterations;
}

void alterations_free(struct alterations *alterations)
{
    if (alterations == NULL)
        return;
    json_decref(alterations->objects);
    g_hash_table_unref(alterations->created);
    g_free(alterations);
}

static json_t *member_of(json_t *object, const char *name)
{
    if (!fact_has(object, name))
        json_object_set_new(object, name, json_object());
    return json_object_get(object, name);
}

static json_t *entry_of(struct alterations *self, enum catalog_kind kind, uint32_t oid)
{
    g_autofree char *key = g_strdup_printf("%u:%u", catalog_oid(kind), oid);
    return member_of(self->objects, key);
}

/* Takes over the value, which replaces what was said of that part. */
static void set_part(json_t *entry, char letter, uint32_t number, json_t *value)
{
    g_autofree char *key = g_strdup_printf("%c%u", letter, number);
    json_object_set_new(member_of(entry, "parts"), key, value);
}

/* An SQL_ASCII database's name may be no UTF-8, and then matches nothing on the target. */
static json_t *name_of(const struct alterations *self, const char *name)
{
    g_autofree char *valid = g_utf8_make_valid(catalog_convert_name(self->catalog, name), -1);
    return json_string(valid);
}

static json_t *schema_of(const struct alterations *self, uint32_t oid)
{
    union catalog_row row;
    return catalog_find(self->catalog, CATALOG_NAMESPACE, oid, 0, &row)
               ? name_of(self, row.named.name)
               : json_string("");
}

static bool is_created(const struct alterations *self, uint32_t oid)
{
    return g_hash_table_contains(self->created, GUINT_TO_POINTER(oid));
}

/* NULL for what is not a lasting table from before the transaction. */
static json_t *table_entry(struct alterations *self, uint32_t oid)
{
    union catalog_row row;
    bool counts = !is_created(self, oid) && oid >= FIRST_USER_TYPE &&
                  catalog_find(self->catalog, CATALOG_CLASS, oid, 0, &row) &&
                  row.class.persistence != 't' && row.class.rewrites == 0 &&
                  (row.class.kind == 'r' || row.class.kind == 'p');
    return counts ? entry_of(self, CATALOG_CLASS, oid) : NULL;
}

static uint32_t observe_class(struct alterations *self, const struct class_row *old,
                              const struct class_row *new)
{
    bool moved = new != NULL && (old->schema != new->schema || strcmp(old->name, new->name) != 0);
    json_t *entry = new == NULL || moved ? table_entry(self, old->oid) : NULL;
    if (entry != NULL)
        json_object_set_new(entry, new == NULL ? "dropped" : "name", json_true());
    return entry != NULL ? old->oid : 0;
}

static uint32_t observe_attribute(struct alterations *self, const struct attribute_row *old,
                                  const struct attribute_row *new)
{
    if (new == NULL || new->number < 1)
        return 0;
    bool is_reshaped = old == NULL || new->dropped || strcmp(old->name, new->name) != 0 ||
                       old->type != new->type || old->type_modifier != new->type_modifier;
    json_t *entry =
        is_reshaped || old->not_null > new->not_null ? table_entry(self, new->table) : NULL;
    if (entry == NULL)
        return 0;
    if (is_reshaped)
        json_object_set_new(entry, "reshaped", json_true());
    g_autofree char *key = g_strdup_printf("a%d", new->number);
    json_t *column = member_of(member_of(entry, "parts"), key);
    if (old == NULL)
        json_object_set_new(column, "new", json_true());
    if (old != NULL && old->not_null > new->not_null)
        json_object_set_new(column, "nullable", json_true());
    return new->table;
}

/* What tells a successor: the index's name and columns. NULL unless it is valid. */
static char *sign_index(const struct alterations *self, const struct index_row *index)
{
    union catalog_row row;
    if (!index->valid || !catalog_find(self->catalog, CATALOG_CLASS, index->oid, 0, &row))
        return NULL;
    return g_strdup_printf("%" G_GUINT64_FORMAT " %d %d %d %u",
                           table_fingerprint(index->columns.data), index->primary, index->unique,
                           index->immediate, g_str_hash(row.class.name));
}

/* REINDEX CONCURRENTLY has renamed it by then, so its name is noted at that step. */
static uint32_t observe_index(struct alterations *self, const struct index_row *old)
{
    g_autofree char *sign = is_created(self, old->oid) ? NULL : sign_index(self, old);
    json_t *entry = sign != NULL ? table_entry(self, old->table) : NULL;
    if (entry == NULL)
        return 0;
    g_autofree char *key = g_strdup_printf("i%u", old->oid);
    json_t *part = member_of(member_of(entry, "parts"), key);
    if (!fact_has(part, "sign"))
        json_object_set_new(part, "sign", json_string(sign));
    return old->table;
}

static uint32_t observe_index_name(struct alterations *self, const struct class_row *old,
                                   const struct class_row *new)
{
    union catalog_row row;
    return new != NULL &&strcmp(old->name, new->name) != 0 &&
                   catalog_find(self->catalog, CATALOG_INDEX, old->oid, 0, &row)
               ? observe_index(self, &row.index)
               : 0;
}

static uint32_t observe_constraint(struct alterations *self, const struct constraint_row *old)
{
    uint32_t owner = old->domain != 0 ? old->domain : old->table;
    if ((old->kind != 'c' && old->kind != 'f') || is_created(self, owner))
        return 0;
    json_t *entry =
        old->domain != 0 ? entry_of(self, CATALOG_TYPE, owner) : table_entry(self, owner);
    if (entry != NULL)
        set_part(entry, 'k', old->oid, json_null());
    return entry != NULL ? owner : 0;
}

static uint32_t observe_inheritance(struct alterations *self, const struct inherits_row *link,
                                    bool ended)
{
    json_t *entry = table_entry(self, link->child);
    if (entry != NULL && ended)
        set_part(entry, 'h', link->parent, json_null());
    return entry != NULL ? link->child : 0;
}

static uint32_t observe_label(struct alterations *self, const struct label_row *label)
{
    if (is_created(self, label->type))
        return 0;
    set_part(entry_of(self, CATALOG_TYPE, label->type), 'l', label->oid,
             json_pack("{so sf}", "name", name_of(self, label->name), "order", label->order));
    return label->type;
}

/* Arrays and tables' row types follow their own. */
static uint32_t observe_type(struct alterations *self, const struct type_row *old,
                             const struct type_row *new)
{
    union catalog_row row;
    if ((old->schema == new->schema &&strcmp(old->name, new->name) == 0) || old->element != 0 ||
        is_created(self, old->oid) ||
        (catalog_find(self->catalog, CATALOG_CLASS, old->relation, 0, &row) &&
         row.class.kind != 'c'))
        return 0;
    json_object_set_new(entry_of(self, CATALOG_TYPE, old->oid), "name", json_true());
    return old->oid;
}

static uint32_t observe_update(struct alterations *self, enum catalog_kind kind,
                               const union catalog_row *old, const union catalog_row *new)
{
    if (kind == CATALOG_TYPE)
        return observe_type(self, &old->type, &new->type);
    if (kind == CATALOG_INDEX && !new->index.valid)
        return observe_index(self, &old->index);
    if (kind != CATALOG_NAMESPACE || strcmp(old->named.name, new->named.name) == 0)
        return 0;
    json_object_update_new(
        entry_of(self, kind, old->named.oid),
        json_pack("{ss so}", "schema", "", "name", name_of(self, new->named.name)));
    return old->named.oid;
}

uint32_t alterations_observe(struct alterations *alterations, enum catalog_kind kind,
                             const union catalog_row *old, const union catalog_row *new)
{
    if (kind == CATALOG_ATTRIBUTE)
        return observe_attribute(alterations, old != NULL ? &old->attribute : NULL,
                                 new != NULL ? &new->attribute : NULL);
    if (kind == CATALOG_ENUM && new != NULL)
        return observe_label(alterations, &new->label);
    if (kind == CATALOG_INHERITS && (old == NULL) != (new == NULL))
        return observe_inheritance(alterations, &(old != NULL ? old : new)->inherits, old != NULL);
    if (old == NULL) {
        if (new != NULL && (kind == CATALOG_CLASS || kind == CATALOG_TYPE))
            g_hash_table_add(alterations->created, GUINT_TO_POINTER(new->named.oid));
        return 0;
    }
    if (kind == CATALOG_CLASS)
        return (old->class.kind == 'i' ? observe_index_name : observe_class)(
            alterations, &old->class, new != NULL ? &new->class : NULL);
    if (new != NULL)
        return observe_update(alterations, kind, old, new);
    return kind == CATALOG_INDEX        ? observe_index(alterations, &old->index)
           : kind == CATALOG_CONSTRAINT ? observe_constraint(alterations, &old->constraint)
                                        : 0;
}

/* ---- At the commit ---- */

static json_t *label_of(const struct relation *relation)
{
    g_autofree char *label = qualified_name_text(relation->table->shape.name);
    return json_string(label);
}

void alterations_vouch(struct alterations *alterations, const struct relation *before,
                       const struct relation *after)
{
    json_object_update_new(entry_of(alterations, CATALOG_CLASS, before->oid),
                           json_pack("{so so}", "was", label_of(before), "is", label_of(after)));
}

static void describe_older_rows(const struct attribute *attribute, json_t *column)
{
    struct buffer field = {0};
    struct error ignored;
    if (attribute->codec != NULL && attribute->missing.form == STORED_PLAIN &&
        codec_put_field(attribute->codec, attribute->missing.data, &field, &ignored)) {
        g_autofree char *text = g_base64_encode(field.bytes, field.size);
        json_object_set_new(column, "value", json_string(text));
    } else {
        json_object_set_new(column, "unknown", json_true());
    }
    buffer_free(&field);
}

/* Returns whether it is still there. */
static bool describe_column(const struct alterations *self, const struct relation *relation,
                            int32_t number, json_t *column)
{
    union catalog_row row;
    union catalog_row type;
    if (!catalog_find(self->catalog, CATALOG_ATTRIBUTE, relation->oid, number, &row) ||
        row.attribute.dropped ||
        !catalog_find(self->catalog, CATALOG_TYPE, row.attribute.type, 0, &type))
        return false;
    json_object_update_new(
        column, json_pack("{so s{so so} sI si}", "name", name_of(self, row.attribute.name), "type",
                          "schema", schema_of(self, type.type.schema), "name",
                          name_of(self, type.type.name), "type_key", (json_int_t)row.attribute.type,
                          "modifier", row.attribute.type_modifier));
    if (!fact_has(column, "new"))
        return true;
    if (row.attribute.generated != 0 ||
        (row.attribute.has_missing && (size_t)number > relation->attribute_count))
        json_object_set_new(column, "unknown", json_true());
    else if (row.attribute.has_missing)
        describe_older_rows(&relation->attributes[number - 1], column);
    return true;
}

static bool find_successor(const struct alterations *self, uint32_t table, uint32_t index,
                           json_t *part)
{
    union catalog_row row;
    if (catalog_find(self->catalog, CATALOG_INDEX, index, 0, &row) && row.index.valid) {
        json_object_clear(part); /* It was only renamed. */
        return true;
    }
    for (uint32_t oid = 0; (oid = catalog_linked(self->catalog, LINK_INDEX, table, oid)) != 0;) {
        g_autofree char *sign = catalog_find(self->catalog, CATALOG_INDEX, oid, 0, &row)
                                    ? sign_index(self, &row.index)
                                    : NULL;
        if (g_strcmp0(sign, fact_text(part, "sign")) == 0)
            return json_object_update_new(
                       part, json_pack("{so so*}", "successor", json_sprintf("i%u", oid), "remade",
                                       is_created(self, oid) ? json_true() : NULL)) == 0;
    }
    return false;
}

static void describe_table(const struct alterations *self, const struct class_row *class,
                           json_t *entry)
{
    g_autoptr(relation_handle) relation = relation_new(self->relations, class->oid);
    const char *key = NULL;
    json_t *part = NULL;
    json_object_foreach(fact_parts(entry), key, part)
    {
        uint32_t number = (uint32_t)g_ascii_strtoull(key + 1, NULL, 10);
        if ((key[0] == 'a' && !describe_column(self, relation, (int32_t)number, part)) ||
            (key[0] == 'i' && !find_successor(self, class->oid, number, part)))
            json_object_set_new(fact_parts(entry), key, json_null());
    }
    json_t *live = json_array();
    union catalog_row row;
    for (int32_t number = 1; number <= class->attribute_count; number++) {
        if (catalog_find(self->catalog, CATALOG_ATTRIBUTE, class->oid, number, &row) &&
            !row.attribute.dropped)
            json_array_append_new(live, json_integer(number));
    }
    json_object_set_new(entry, "live", live);
}

static void describe(const struct alterations *self, const char *key, json_t *entry)
{
    char *rest = NULL;
    enum catalog_kind kind = catalog_with_oid((uint32_t)g_ascii_strtoull(key, &rest, 10));
    union catalog_row row;
    if (kind == CATALOG_NAMESPACE)
        return;
    if (!catalog_find(self->catalog, kind, (uint32_t)g_ascii_strtoull(rest + 1, NULL, 10), 0,
                      &row)) {
        json_object_del(entry, "name");
        json_object_del(entry, "parts");
        return;
    }
    bool is_table = kind == CATALOG_CLASS;
    uint32_t schema = is_table ? row.class.schema : row.type.schema;
    if (fact_has(entry, "name"))
        json_object_update_new(
            entry, json_pack("{so so so}", "schema", schema_of(self, schema), "schema_key",
                             json_sprintf("%u:%u", catalog_oid(CATALOG_NAMESPACE), schema), "name",
                             name_of(self, is_table ? row.class.name : row.type.name)));
    if (is_table)
        describe_table(self, &row.class, entry);
}

char *alterations_take(struct alterations *alterations)
{
    const char *key = NULL;
    json_t *entry = NULL;
    json_object_foreach(alterations->objects, key, entry) describe(alterations, key, entry);
    json_object_set_new(alterations->objects, "encoding",
                        json_string(catalog_types(alterations->catalog)->encoding));
    char *text = json_dumps(alterations->objects, JSON_COMPACT);
    json_object_clear(alterations->objects);
    g_hash_table_remove_all(alterations->created);
    return text;
}
