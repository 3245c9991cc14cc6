#include "ctl/config/differences.h"

#include <inttypes.h>
#include <xxhash.h>

#include "ctl/config/secrets.h"
#include "ctl/config/sections.h"

/* By title, the settings as they were typed. A table's place counts, since the first that matches
 * is the one that holds. */
static json_t *outline(const struct config *config)
{
    json_t *sections = json_object();
    unsigned place = 0;
    for (unsigned index = 0; index < config->sections->len; index++) {
        const struct section *section = config->sections->pdata[index];
        g_autofree char *title = section_title(section);
        json_auto_t *settings = json_object();
        GHashTableIter walk;
        void *key = NULL;
        void *setting = NULL;
        g_hash_table_iter_init(&walk, section->settings);
        while (g_hash_table_iter_next(&walk, &key, &setting))
            json_object_set_new(settings, key, json_string(((struct setting *)setting)->typed));
        place = section->kind == SECTION_SUBSCRIPTION || section->kind == SECTION_PUBLICATION
                    ? 0
                    : place + (section->owner != NULL);
        if (section->owner != NULL)
            json_object_set_new(settings, "its place", json_sprintf("%u", place));
        if (section->line != 0)
            json_object_set(sections, title, settings);
    }
    return sections;
}

json_t *config_masked(const struct config *config)
{
    json_t *sections = outline(config);
    const char *title = NULL;
    json_t *settings = NULL;
    json_object_foreach(sections, title, settings)
    {
        const char *key = NULL;
        json_t *value = NULL;
        json_object_foreach(settings, key, value)
        {
            g_autofree char *masked = secret_mask(key, json_string_value(value));
            json_string_set(value, masked);
        }
    }
    return sections;
}

/* Short, so that it is of no help in guessing a password. */
json_t *config_digests(const struct config *config)
{
    json_auto_t *sections = outline(config);
    json_t *digests = json_object();
    const char *title = NULL;
    json_t *settings = NULL;
    json_object_foreach(sections, title, settings)
    {
        g_autofree char *text = json_dumps(settings, JSON_SORT_KEYS);
        json_object_set_new(digests, title,
                            json_sprintf("%06" PRIx64, XXH3_64bits(text, strlen(text)) >> 40));
    }
    return digests;
}

/* The members of either that the other does not have alike, as those of a new object. */
static json_t *unequal_members(const json_t *one, const json_t *other)
{
    json_t *all = json_object();
    json_object_update(all, (json_t *)one);
    json_object_update(all, (json_t *)other);
    const char *name = NULL;
    json_t *value = NULL;
    void *next = NULL;
    json_object_foreach_safe(all, next, name, value)
    {
        if (json_equal(json_object_get(one, name), json_object_get(other, name)))
            json_object_del(all, name);
    }
    return all;
}

char *config_digests_differ(const json_t *one, const json_t *other)
{
    json_auto_t *unequal = unequal_members(one, other);
    GString *titles = g_string_new(NULL);
    for (void *at = json_object_iter(unequal); at != NULL; at = json_object_iter_next(unequal, at))
        g_string_append_printf(titles, "%s%s", titles->len > 0 ? ", " : "",
                               json_object_iter_key(at));
    return g_string_free(titles, titles->len == 0);
}

static json_t *describe_change(const char *title, const char *key, const json_t *before,
                               const json_t *after)
{
    const char *old = json_string_value(json_object_get(before, key));
    const char *new = json_string_value(json_object_get(after, key));
    if (setting_is_secret(key, old) || setting_is_secret(key, new))
        return json_sprintf("%s: `%s` changes", title, key);
    if (old == NULL || new == NULL)
        return json_sprintf("%s: %s `%s = %s`", title, old == NULL ? "gains" : "loses", key,
                            old == NULL ? new : old);
    return json_sprintf("%s: %s changes from `%s` to `%s`", title, key, old, new);
}

json_t *config_changes(const struct config *before, const struct config *after)
{
    json_auto_t *earlier = outline(before);
    json_auto_t *later = outline(after);
    json_auto_t *titles = unequal_members(earlier, later);
    json_t *changes = json_array();
    for (void *at = json_object_iter(titles); at != NULL; at = json_object_iter_next(titles, at)) {
        const char *title = json_object_iter_key(at);
        const json_t *was = json_object_get(earlier, title);
        const json_t *is = json_object_get(later, title);
        if (was == NULL || is == NULL)
            json_array_append_new(changes,
                                  json_sprintf("%s is %s", title, was == NULL ? "new" : "gone"));
        json_auto_t *keys = is != NULL ? unequal_members(was, is) : NULL;
        if (was == NULL) {
            json_object_del(keys, "its place");
            json_object_del(keys, "database");
        }
        for (void *key = json_object_iter(keys); key != NULL;
             key = json_object_iter_next(keys, key))
            json_array_append_new(changes,
                                  describe_change(title, json_object_iter_key(key), was, is));
    }
    return changes;
}
