#include "capture/codec/recipe.h"

#include <glib.h>

#include "capture/codec/encoder.h"
#include "dataplane/value/type.h"

enum {
    /* Every message repeats its tables' descriptors, so an enum with more goes without. */
    LABELS_SIZE_LIMIT = 4096
};

struct draft {
    const struct type_catalog *catalog;
    struct buffer recipe;
    size_t members;
    int32_t modifier;
    bool is_needed; /* Something was met that a built-in type's OID does not say. */
};

/* Inside a composite or a range, events show only text, which needs no labels and no modifier. */
struct place {
    unsigned depth;
    bool is_text;
};

static bool put_type(struct draft *draft, uint32_t type, struct place place);

static void put_name(struct draft *draft, const char *name)
{
    put_text(&draft->recipe, name);
    put_u8(&draft->recipe, RECIPE_NAME_END);
}

static void put_enum(struct draft *draft, uint32_t type, struct place place)
{
    struct buffer labels = {0};
    if (!place.is_text && draft->catalog->list_enum_labels != NULL)
        draft->catalog->list_enum_labels(draft->catalog->self, type, &labels);
    put_u8(&draft->recipe, RECIPE_LABELS);
    struct reader reader = reader_of(buffer_slice(&labels));
    while (labels.size <= LABELS_SIZE_LIMIT && reader.left > 0) {
        const char *label = read_string(&reader);
        put_decimal(&draft->recipe, (int64_t)strlen(label));
        put_u8(&draft->recipe, RECIPE_LABEL_LENGTH_END);
        put_text(&draft->recipe, label);
    }
    put_u8(&draft->recipe, RECIPE_LABELS_END);
    buffer_free(&labels);
}

static bool put_fields(struct draft *draft, uint32_t type, unsigned depth)
{
    const struct type_catalog *catalog = draft->catalog;
    struct field_facts field;
    put_u8(&draft->recipe, RECIPE_FIELDS);
    for (size_t index = 0;
         index < TABLE_COLUMN_LIMIT && catalog->find_field(catalog->self, type, index, &field);
         index++) {
        if (field.type != 0 && !put_type(draft, field.type, (struct place){depth, true}))
            return false;
    }
    put_u8(&draft->recipe, RECIPE_FIELDS_END);
    return true;
}

static bool put_user_type(struct draft *draft, uint32_t type, const struct type_facts *facts,
                          struct place place)
{
    const struct type_catalog *catalog = draft->catalog;
    if (facts->kind == 'e') {
        put_enum(draft, type, place);
        return true;
    }
    if (facts->kind == 'c')
        return catalog->find_field != NULL && put_fields(draft, type, place.depth);
    if (facts->kind == 'r' || facts->kind == 'm') {
        put_u8(&draft->recipe, facts->kind == 'r' ? RECIPE_RANGE : RECIPE_MULTIRANGE);
        return catalog->find_range_subtype != NULL &&
               put_type(draft, catalog->find_range_subtype(catalog->self, type),
                        (struct place){place.depth, true});
    }
    if (facts->element != 0) {
        put_u8(&draft->recipe, RECIPE_ARRAY);
        put_u8(&draft->recipe, facts->delimiter > 0 ? (uint8_t)facts->delimiter : ',');
        return put_type(draft, facts->element, place);
    }
    const struct extension_type *extension = extension_type_find(catalog, facts);
    put_name(draft, extension != NULL ? extension->name : "");
    return true;
}

static bool put_type(struct draft *draft, uint32_t type, struct place place)
{
    bool is_array;
    const char *name = value_type_name(type, &is_array);
    if (++draft->members > MEMBER_LIMIT)
        return false;
    if (name != NULL) {
        if (is_array)
            put_bytes(&draft->recipe, (char[]){RECIPE_ARRAY, strcmp(name, "box") == 0 ? ';' : ','},
                      2);
        put_name(draft, name);
        return true;
    }
    struct type_facts facts;
    if (place.depth++ > NESTING_LIMIT ||
        !draft->catalog->find_type(draft->catalog->self, type, &facts))
        return false;
    if (facts.kind != 'd') {
        draft->is_needed = true;
        return put_user_type(draft, type, &facts, place);
    }
    if (!place.is_text && facts.modifier >= 0)
        draft->modifier = facts.modifier;
    return put_type(draft, facts.base, place);
}

char *recipe_new(const struct type_catalog *catalog, uint32_t type)
{
    struct draft draft = {.catalog = catalog, .modifier = -1};
    struct buffer recipe = {0};
    bool is_known = put_type(&draft, type, (struct place){0});
    bool is_opaque = draft.recipe.size == 1;
    if (is_known && !is_opaque && (draft.is_needed || draft.modifier >= 0)) {
        if (draft.modifier >= 0) {
            put_decimal(&recipe, draft.modifier);
            put_u8(&recipe, RECIPE_MODIFIER_END);
        }
        put_slice(&recipe, buffer_slice(&draft.recipe));
        put_u8(&recipe, 0);
    }
    buffer_free(&draft.recipe);
    return (char *)recipe.bytes;
}
