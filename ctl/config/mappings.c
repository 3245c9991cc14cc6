/* [table] sections. */
#include "ctl/config/builder.h"
#include "ctl/config/publications.h"

static GArray *build_list(struct builder *builder, const char *key,
                          GArray *(*parse)(const char *text, struct error *error))
{
    const char *text = builder_optional(builder, key);
    GArray *list = text != NULL ? parse(text, builder->error) : NULL;
    if (text != NULL && list == NULL) {
        fail_within(builder->error, "`%s`", key);
        builder_blame(builder, key);
    }
    return list;
}

static GArray *build_names(struct builder *builder, const char *key)
{
    GArray *names = build_list(builder, key, expression_parse_columns);
    for (unsigned index = 0; names != NULL && index < names->len; index++) {
        const struct column_choice *choice = &g_array_index(names, struct column_choice, index);
        builder_require(builder, choice->name != NULL && choice->as == NULL, key,
                        "takes only the source's names of columns; leave out * and AS");
    }
    return names;
}

static struct selection *build_patterns(struct builder *builder, const char *key, const char *text)
{
    if (text == NULL || builder->failed)
        return NULL;
    if (check_patterns(key, text, builder->error))
        return selection_new(text, NULL, builder->error);
    builder_blame(builder, key);
    return NULL;
}

static void build_kind(struct builder *builder, struct mapping *mapping)
{
    bool history = builder_says(builder, "kind", "history");
    bool procedure = builder_says(builder, "kind", "procedure");
    bool condensed = builder_says(builder, "condensed", "yes");
    mapping->drops_deletes = builder_says(builder, "deletes", "suppress");
    mapping->shared = builder_says(builder, "shared", "yes");
    mapping->before_values = builder_says(builder, "before_values", "yes");
    mapping->loadless = procedure || builder_says(builder, "complete", "no");
    if (history)
        mapping->kind = condensed ? DESTINATION_CONDENSED : DESTINATION_HISTORY;
    else if (procedure || mapping->drops_deletes)
        mapping->kind = procedure ? DESTINATION_PROCEDURE : DESTINATION_ARCHIVE;
    static const char for_history[] = "is only for a history; add `kind = history`, or remove it";
    builder_require(builder, history || builder_optional(builder, "complete") == NULL, "complete",
                    for_history);
    builder_require(builder, history || !condensed, "condensed", for_history);
    builder_require(builder, history || procedure || !mapping->before_values, "before_values",
                    "is only for a history or a procedure; add `kind`, or remove it");
    builder_require(builder, !condensed || !mapping->drops_deletes, "deletes",
                    "cannot be suppressed in a condensed history, which keeps deleted rows anyway");
    builder_require(builder, !procedure || mapping->into != NULL, "kind",
                    "= procedure needs the procedure's name; add it as `into`");
    builder_require(
        builder, !mapping->shared || mapping->filter != NULL, "shared",
        "needs a `filter` that says which of the target's rows are this source's; add one");
}

/* As they were typed, but for the letter case of choices. */
static char *describe(struct builder *builder, const struct mapping *mapping)
{
    static const char *const keys[] = {"filter", "columns", "omit", "key"};
    GString *text = g_string_new(NULL);
    for (size_t index = 0; index < G_N_ELEMENTS(keys); index++) {
        const char *value = builder_optional(builder, keys[index]);
        if (value != NULL)
            g_string_append_printf(text, " %s = %s;", keys[index], value);
    }
    if (mapping->into != NULL)
        g_string_append_printf(text, " into %s;", selection_text(mapping->into));
    static const char *const kinds[] = {"", "", " history", " condensed", " procedure"};
    g_string_append_printf(text, "%s%s%s%s%s", kinds[mapping->kind],
                           mapping->drops_deletes ? " without deletes" : "",
                           mapping->shared ? " shared" : "", mapping->loadless ? " no load" : "",
                           mapping->before_values ? " with before-values" : "");
    return g_string_free(text, FALSE);
}

static const struct subscription_config *find_owner(struct builder *builder)
{
    static const char *const for_targets[] = {"kind",          "shared",   "complete", "condensed",
                                              "before_values", "counters", NULL};
    const struct section *owner = builder->section->owner;
    if (owner->kind == SECTION_SUBSCRIPTION)
        return config_subscription(builder->config, owner->name, builder->error);
    builder_forbid(builder, for_targets, "is not for the tables of a [publication]; remove it");
    return config_publication(builder->config, owner->name, builder->error)->flow;
}

void build_mapping(struct builder *builder)
{
    const struct subscription_config *subscription = find_owner(builder);
    struct mapping *mapping = g_new0(struct mapping, 1);
    g_ptr_array_add(subscription->mappings.all, mapping);
    static const char *const choosers[] = {"filter", "columns", "omit", "key", "into", "counters"};
    for (size_t index = 0; index < G_N_ELEMENTS(choosers); index++)
        builder_require(builder,
                        builder_optional(builder, choosers[index]) != NULL ||
                            !g_hash_table_contains(builder->section->settings, choosers[index]),
                        choosers[index],
                        "is empty; give it a value on the same line, or remove it");
    mapping->tables = build_patterns(builder, "table", builder->section->name);
    mapping->filter = build_list(builder, "filter", expression_parse);
    mapping->columns = build_list(builder, "columns", expression_parse_columns);
    mapping->omitted = build_names(builder, "omit");
    mapping->key = build_names(builder, "key");
    mapping->into = build_patterns(builder, "into", builder_optional(builder, "into"));
    builder_require(
        builder, mapping->into == NULL || selection_makes_names(mapping->into), "into",
        "takes one name, such as archive.orders, or archive.* to keep each table's own");
    build_kind(builder, mapping);
    mapping->text = describe(builder, mapping);
    mapping->counters = build_names(builder, "counters");
    builder_require(builder, mapping->counters == NULL || subscription->policy.mode == MODE_PEERS,
                    "counters", "is only for `mode = peer-to-peer`; set that, or remove it");
    if (!builder->failed && subscription->policy.mode != MODE_ONE_WAY && mapping->text[0] != '\0') {
        fail(builder->error, ERROR_USAGE,
             "where several nodes write, each has whole tables under the same names; remove the "
             "mapping of [table %s], or move the table to a one-way subscription",
             builder->section->name);
        builder_blame(builder, "table");
    }
}
