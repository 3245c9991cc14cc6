/* What objects and their parts go by. */
#include "store/schema/facts.h"

bool facts_agree(const json_t *one, const json_t *other, const char *name)
{
    const json_t *left = json_object_get(one, name);
    const json_t *right = json_object_get(other, name);
    return left == right || json_equal(left, right);
}

static bool is_named(const json_t *fact)
{
    return fact_text(fact, "kind") != NULL && fact_text(fact, "name") != NULL;
}

bool facts_are_sound(const json_t *facts)
{
    const char *key = NULL;
    json_t *object = NULL;
    json_object_foreach((json_t *)facts, key, object)
    {
        const char *part_key = NULL;
        json_t *part = NULL;
        json_object_foreach(fact_parts(object), part_key, part)
        {
            if (!is_named(part))
                return false;
        }
        if (!is_named(object) || fact_text(object, "schema") == NULL)
            return false;
    }
    return json_is_object(facts);
}

static const char *text_or_empty(const json_t *fact, const char *name)
{
    return fact_text(fact, name) != NULL ? fact_text(fact, name) : "";
}

char *fact_identity(const json_t *fact)
{
    const char *schema = text_or_empty(fact, "schema");
    const char *name = fact_text(fact, "name");
    return g_strdup_printf("%s %zu %zu %s%s%s", fact_text(fact, "kind"), strlen(schema),
                           strlen(name), schema, name, text_or_empty(fact, "arguments"));
}

char *fact_label(const json_t *object, const json_t *part)
{
    struct qualified_name name = fact_name(object);
    g_autofree char *own = name.schema[0] != '\0' ? qualified_name_text(name)
                           : name.name[0] != '\0' ? g_strdup(name.name)
                                                  : g_strdup("database");
    return g_strconcat(own, text_or_empty(object, "arguments"), part != NULL ? "." : NULL,
                       fact_text(part, "name"), NULL);
}

char *fact_kind_text(const json_t *fact)
{
    return g_ascii_strdown(fact_text(fact, "kind"), -1);
}

json_t *facts_by_identity(const json_t *facts)
{
    json_t *index = json_object();
    const char *key = NULL;
    json_t *fact = NULL;
    json_object_foreach((json_t *)facts, key, fact)
    {
        g_autofree char *identity = fact_identity(fact);
        json_object_set(index, identity, fact);
    }
    return index;
}

uint64_t fact_digest(const json_t *object)
{
    g_autofree char *text = json_dumps(object, JSON_COMPACT);
    return table_fingerprint((struct slice){(const uint8_t *)text, strlen(text)}) | 1;
}

bool label_is_among(const char *label, char *const *names)
{
    for (; names != NULL && *names != NULL; names++) {
        size_t length = strlen(*names);
        /* A bare name may be a role's as well as a schema's, and so covers nothing within either.
         */
        bool has_parts = strchr(*names, '.') != NULL || strcmp(*names, "database") == 0;
        if (g_pattern_match_simple(*names, label) ||
            (strncmp(*names, label, length) == 0 &&
             strchr(has_parts ? ".(" : "", label[length]) != NULL))
            return true;
    }
    return false;
}
