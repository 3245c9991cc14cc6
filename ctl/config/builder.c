#include "ctl/config/builder.h"

#include "dataplane/runtime/secret.h"

void builder_blame(struct builder *builder, const char *key)
{
    const struct setting *setting = section_get(builder->section, key);
    if (setting != NULL && setting->line == 0)
        fail_within(builder->error, "--set");
    else
        fail_within(builder->error, "%s:%d", builder->config->path,
                    setting != NULL ? setting->line : builder->section->line);
    builder->failed = true;
}

void builder_refuse(struct builder *builder, const char *key, const char *complaint)
{
    if (builder->failed)
        return;
    fail(builder->error, ERROR_USAGE, "`%s` %s", key, complaint);
    builder_blame(builder, key);
}

void builder_require(struct builder *builder, bool holds, const char *key, const char *complaint)
{
    if (!holds)
        builder_refuse(builder, key, complaint);
}

void builder_forbid(struct builder *builder, const char *const *keys, const char *complaint)
{
    for (; *keys != NULL; keys++)
        builder_require(builder, section_get(builder->section, *keys) == NULL, *keys, complaint);
}

static bool is_for_shell(const struct builder *builder, const char *key)
{
    return strcmp(key, "command") == 0 || strcmp(key, "trigger") == 0 ||
           builder->section->kind == SECTION_HOOKS;
}

static const char *expanded_value(struct builder *builder, const char *key)
{
    const struct setting *setting = section_get(builder->section, key);
    if (builder->failed || setting == NULL)
        return NULL;
    if (setting->missing_variable == NULL)
        return setting->value;
    fail(builder->error, ERROR_USAGE, "`%s` uses ${%s}, which is not set; %s", key,
         setting->missing_variable,
         is_for_shell(builder, key)
             ? "export it, or leave out the braces for the shell to expand it"
             : "export that variable");
    builder_blame(builder, key);
    return NULL;
}

const char *builder_optional(struct builder *builder, const char *key)
{
    const char *value = expanded_value(builder, key);
    builder_require(
        builder, value == NULL || is_for_shell(builder, key) || !secret_varies(value), key,
        "takes no ${file:...} or ${command:...}, which are for `database`, `http_token`, "
        "`webhook`, `smtp` and Kafka's settings; write the value, or ${NAME}");
    return builder->failed ? NULL : value;
}

char *builder_deferred(struct builder *builder, const char *key, struct error *problem)
{
    struct builder deferred = {builder->config, builder->section, problem, builder->failed, 0};
    const struct setting *setting = g_hash_table_lookup(builder->section->settings, key);
    if (setting != NULL && setting->line != 0 && setting->typed[0] != '\0' &&
        section_get(builder->section, key) == NULL) {
        fail(problem, ERROR_USAGE, "`%s` is %s, which is empty; give that variable a value", key,
             setting->typed);
        builder_blame(&deferred, key);
    }
    return g_strdup(expanded_value(&deferred, key));
}

static char *folder_of(const struct config *config)
{
    g_autofree char *file = g_canonicalize_filename(config->path, NULL);
    return g_path_get_dirname(file);
}

char *builder_secret(struct builder *builder, const char *key, struct error *problem)
{
    g_autofree char *value = builder_deferred(builder, key, problem);
    g_autofree char *folder = folder_of(builder->config);
    const struct setting *setting = section_get(builder->section, key);
    if (value == NULL)
        return NULL;
    const char *form = setting->line != 0 ? setting->typed : setting->value;
    builder_require(builder, secret_is_well_formed(form), key,
                    "has a ${ that begins none of ${NAME}, ${file:PATH} and ${command:COMMAND}, or "
                    "lacks its }, as when ; or # after a space starts a comment; correct it, or "
                    "keep a value that has those characters in a file");
    return secret_anchor(form, folder);
}

char *builder_path(struct builder *builder, const char *key, const char *path)
{
    if (path != NULL && path[0] == '~') {
        fail(builder->error, ERROR_USAGE,
             "~ is not expanded here; write ${HOME} or the whole path");
        builder_blame(builder, key);
    }
    g_autofree char *folder = folder_of(builder->config);
    return path != NULL ? g_canonicalize_filename(path, folder) : NULL;
}

char *builder_optional_path(struct builder *builder, const char *key)
{
    return builder_path(builder, key, builder_optional(builder, key));
}

const char *builder_required(struct builder *builder, const char *key)
{
    const char *value = builder_optional(builder, key);
    if (value == NULL && !builder->failed) {
        fail(builder->error, ERROR_USAGE, "%s has no `%s`; add that line to its section",
             builder->section->name, key);
        builder_blame(builder, key);
    }
    return value;
}

uint64_t builder_amount(struct builder *builder, const char *key, uint64_t usual,
                        amount_parser parse)
{
    const char *text = builder_optional(builder, key);
    uint64_t amount = usual;
    if (text != NULL && !parse(text, &amount, builder->error)) {
        fail_within(builder->error, "`%s`", key);
        builder_blame(builder, key);
    }
    return amount;
}

unsigned builder_choice(struct builder *builder, const char *key, const char *const *choices)
{
    const char *value = builder_optional(builder, key);
    for (unsigned index = 0; value != NULL && choices[index] != NULL; index++) {
        if (strcmp(choices[index], value) == 0)
            return index;
    }
    return 0;
}

/* "public.*" could be a pattern in quotes, or a table whose name has a dot and a star. */
bool check_patterns(const char *key, const char *patterns, struct error *error)
{
    if (g_regex_match_simple("^\"[^\"]*[.*,][^\"]*\"$", patterns, G_REGEX_RAW, 0))
        return fail(
            error, ERROR_USAGE,
            "in %s the double quotes make one table's name of it all; leave them out, or if "
            "that is meant, put the schema before it",
            patterns);
    if (patterns[strspn(patterns, ", \t")] == '\0')
        return fail(error, ERROR_USAGE, "`%s` has no pattern; add one, such as public.*", key);
    struct selection *selection = selection_new(patterns, NULL, error);
    selection_free(selection);
    return selection != NULL;
}

bool builder_says(struct builder *builder, const char *key, const char *choice)
{
    return g_strcmp0(builder_optional(builder, key), choice) == 0;
}

char **builder_list(struct builder *builder, const char *key)
{
    const char *text = builder_optional(builder, key);
    g_auto(GStrv) words = g_strsplit_set(text != NULL ? text : "", ", \t", -1);
    g_autoptr(GStrvBuilder) list = g_strv_builder_new();
    for (char **word = words; *word != NULL; word++) {
        if (**word != '\0')
            g_strv_builder_add(list, *word);
    }
    return g_strv_builder_end(list);
}

unsigned builder_count(struct builder *builder, const char *key, unsigned limit)
{
    const char *text = builder_optional(builder, key);
    guint64 count = 0;
    if (text != NULL && !g_ascii_string_to_unsigned(text, 10, 1, limit, &count, NULL)) {
        fail(builder->error, ERROR_USAGE, "there is no `%s = %s`; write a number from 1 to %u", key,
             text, limit);
        builder_blame(builder, key);
    }
    return (unsigned)count;
}
