#include "ctl/config/sections.h"

#include "dataplane/runtime/secret.h"

#include <ini.h>
#include <string.h>

struct parser {
    const char *rest; /* Of the text. */
    int line;
    GString *raw;  /* The line that is being read, which inih would cut short. */
    char *heading; /* Likewise, what the last heading has between its brackets. */
    const struct section *subscription; /* The last so far, or a publication. */
    int heading_line;                   /* Of a heading that no setting has followed yet, or 0. */
    GPtrArray *sections;
    struct error *error;
    int error_line;
};

static void free_setting(void *item)
{
    struct setting *setting = item;
    g_free(setting->typed);
    g_free(setting->value);
    g_free(setting->missing_variable);
    g_free(setting);
}

static void free_section(void *item)
{
    struct section *section = item;
    g_free(section->name);
    g_hash_table_unref(section->settings);
    g_free(section);
}

const struct setting *section_get(const struct section *section, const char *key)
{
    const struct setting *setting = g_hash_table_lookup(section->settings, key);
    return setting != NULL && (setting->value[0] != '\0' || setting->missing_variable != NULL)
               ? setting
               : NULL;
}

const struct section *sections_find(const GPtrArray *sections, enum section_kind kind,
                                    const char *name)
{
    for (unsigned index = 0; index < sections->len; index++) {
        const struct section *section = sections->pdata[index];
        if (section->kind == kind && strcmp(section->name, name) == 0)
            return section;
    }
    return NULL;
}

char *section_title(const struct section *section)
{
    return g_strconcat("[", section_kind_names[section->kind], section->name[0] != '\0' ? " " : "",
                       section->name, "]", section->owner != NULL ? " of " : NULL,
                       section->owner != NULL ? section->owner->name : NULL, NULL);
}

bool config_check_name(const char *name, struct error *error)
{
    size_t length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-");
    if (length == 0 || name[length] != '\0' || length > CONFIG_NAME_LIMIT)
        return fail(error, ERROR_USAGE,
                    "\"%s\" cannot be a name; use 1 to %d letters, digits, _ and -", name,
                    CONFIG_NAME_LIMIT);
    return true;
}

static bool is_nameless(enum section_kind kind)
{
    return kind == SECTION_CLUSTER || kind == SECTION_ALERTS || kind == SECTION_HOOKS;
}

/* Takes over the name. */
static struct section *add_section(GPtrArray *sections, enum section_kind kind, char *name)
{
    struct section *section = g_new0(struct section, 1);
    section->kind = kind;
    section->name = name;
    section->settings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_setting);
    g_ptr_array_add(sections, section);
    return section;
}

static bool open_section(struct parser *parser, const char *heading)
{
    g_autofree char *word = g_strstrip(g_strdup(heading));
    size_t word_length = strcspn(word, " \t");
    g_autofree char *name = g_strstrip(g_strdup(word + word_length));
    word[word_length] = '\0';
    enum section_kind kind = SECTION_CLUSTER;
    if (!section_kind_read(word, &kind, parser->error))
        return false;
    if (is_nameless(kind) != (name[0] == '\0'))
        return fail(parser->error, ERROR_USAGE, "write this heading as [%s%s]",
                    section_kind_names[kind], is_nameless(kind) ? "" : " NAME");
    if (!is_nameless(kind) && kind != SECTION_TABLE && !config_check_name(name, parser->error))
        return false;
    const struct section *owner = kind == SECTION_TABLE ? parser->subscription : NULL;
    if (kind == SECTION_TABLE && owner == NULL)
        return fail(
            parser->error, ERROR_USAGE,
            "a [table] belongs to the [subscription] or [publication] above it; move it below one");
    for (unsigned index = 0; index < parser->sections->len; index++) {
        const struct section *earlier = parser->sections->pdata[index];
        if (earlier->kind == kind && earlier->owner == owner &&
            (owner != NULL ? strcmp : g_ascii_strcasecmp)(earlier->name, name) == 0)
            return fail(parser->error, ERROR_USAGE,
                        "[%s] is already on line %d; join the two, or rename one", heading,
                        earlier->line);
    }
    struct section *section = add_section(parser->sections, kind, g_steal_pointer(&name));
    section->owner = owner;
    section->line = parser->heading_line;
    if (kind == SECTION_SUBSCRIPTION || kind == SECTION_PUBLICATION)
        parser->subscription = section;
    return true;
}

static gboolean append_variable(const GMatchInfo *match, GString *result, void *context)
{
    struct setting *setting = context;
    g_autofree char *name = g_match_info_fetch(match, 1);
    g_autofree char *value = secret_variable(name);
    if (value != NULL)
        g_string_append(result, value);
    else if (setting->missing_variable == NULL)
        setting->missing_variable = g_steal_pointer(&name);
    return FALSE;
}

/* The length of the text up to the first of `ends` that is outside SQL's quotes. A comment's sign
 * counts only after a space. */
static size_t span_of_sql(const char *text, const char *ends)
{
    char quote = '\0';
    size_t length = 0;
    for (; text[length] != '\0'; length++) {
        char character = text[length];
        if (quote == '\0' && strchr(ends, character) != NULL &&
            (character == ']' || length == 0 || g_ascii_isspace(text[length - 1])))
            break;
        if (quote != '\0' ? character == quote : character == '"' || character == '\'')
            quote = (char)(quote != '\0' ? '\0' : character);
    }
    return length;
}

/* Quotes around a whole value are not part of it, but around names double quotes are SQL's. */
static char *unquote(const struct key_rule *rule, const char *value)
{
    size_t length = strlen(value);
    bool has_names = strcmp(rule->key, "tables") == 0 || strcmp(rule->key, "exclude") == 0 ||
                     strcmp(rule->key, "accept") == 0 ||
                     (rule->kind == SECTION_TABLE && rule->choices == NULL &&
                      (strcmp(rule->key, "filter") != 0 || strpbrk(value, " =<>") == NULL));
    bool quoted = (value[0] == '\'' || (value[0] == '"' && !has_names)) &&
                  strchr(value + 1, value[0]) == value + length - 1;
    return quoted ? g_strndup(value + 1, length - 2) : g_strdup(value);
}

static char *read_value(const struct parser *parser, const struct key_rule *rule, const char *value)
{
    if (rule->kind != SECTION_TABLE)
        return unquote(rule, value);
    const char *start = strpbrk(parser->raw->str, "=:") + 1;
    g_autofree char *whole = g_strstrip(g_strndup(start, span_of_sql(start, ";#")));
    return unquote(rule, whole);
}

static bool add_setting(struct parser *parser, const char *key, const char *value)
{
    if (parser->sections->len == 0)
        return fail(parser->error, ERROR_USAGE,
                    "`%s` comes before any section; put a heading such as [node NAME] above it",
                    key);
    struct section *section = parser->sections->pdata[parser->sections->len - 1];
    const struct key_rule *rule = key_find(section->kind, key, parser->error);
    if (rule == NULL)
        return false;
    g_autofree char *name = g_ascii_strdown(key, -1);
    const struct setting *earlier = g_hash_table_lookup(section->settings, name);
    if (earlier != NULL)
        return fail(parser->error, ERROR_USAGE, "`%s` is already set on line %d; keep one of them",
                    name, earlier->line);
    struct setting *setting = g_new0(struct setting, 1);
    g_autoptr(GRegex) variable = g_regex_new("\\$\\{(\\w+)\\}", G_REGEX_RAW, 0, NULL);
    setting->typed = read_value(parser, rule, value);
    setting->value =
        g_regex_replace_eval(variable, setting->typed, -1, 0, 0, append_variable, setting, NULL);
    setting->line = parser->line;
    g_hash_table_insert(section->settings, g_steal_pointer(&name), setting);
    return key_settle_choice(rule, setting->value, parser->error);
}

static int on_setting(void *context, const char *heading, const char *key, const char *value)
{
    (void)heading;
    struct parser *parser = context;
    if (parser->heading_line != 0 && !open_section(parser, parser->heading))
        parser->error_line = parser->heading_line;
    else if (!add_setting(parser, key, value))
        parser->error_line = parser->line;
    parser->heading_line = 0;
    return parser->error_line == 0;
}

/* inih tells its handler neither line numbers nor where a section starts, so they are noted here.
 */
static char *next_line(char *line, int capacity, void *context)
{
    struct parser *parser = context;
    if (parser->rest[0] == '\0')
        return NULL;
    size_t length = strcspn(parser->rest, "\r\n");
    g_strlcpy(line, parser->rest, MIN(length + 1, (size_t)capacity));
    parser->rest += length;
    parser->rest += parser->rest[0] == '\r';
    parser->rest += parser->rest[0] == '\n';
    parser->line++;
    const char *start = line + strspn(line, " \t\xEF\xBB\xBF");
    g_string_assign(parser->raw, start);
    if (start[0] == '[') {
        parser->heading_line = parser->line;
        g_free(parser->heading);
        parser->heading = g_strndup(start + 1, span_of_sql(start + 1, "]"));
    }
    return line;
}

GPtrArray *sections_parse(const char *path, const char *text, struct error *error)
{
    g_autoptr(GPtrArray) sections = g_ptr_array_new_with_free_func(free_section);
    g_autoptr(GString) raw = g_string_new(NULL);
    struct parser parser = {.rest = text, .raw = raw, .sections = sections, .error = error};
    ini_allow_multiline = false; /* Or an indented key would continue the value above it. */
    ini_inline_comment_prefixes = ";#";
    ini_stop_on_first_error = true;
    ini_use_stack = false;
    ini_initial_alloc = ini_max_line = (int)strlen(text) + 8;
    int failed_line = ini_parse_stream(next_line, &parser, on_setting, &parser);
    g_free(parser.heading);
    if (failed_line == 0)
        return g_steal_pointer(&sections);
    if (parser.error_line == 0)
        fail(error, ERROR_USAGE,
             "this is neither a [section] nor `key = value`; a comment starts "
             "with ; or #, and a value cannot go on to a second line");
    fail_within(error, "%s:%d", path, parser.error_line != 0 ? parser.error_line : failed_line);
    return NULL;
}

/* ---- Overrides ---- */

static bool override(struct section *section, const struct key_rule *rule, const char *value,
                     struct error *error)
{
    const struct setting *earlier = g_hash_table_lookup(section->settings, rule->key);
    struct setting *setting = g_new0(struct setting, 1);
    setting->typed = earlier != NULL ? g_strdup(earlier->typed) : NULL;
    setting->value = g_strstrip(g_strdup(value));
    g_hash_table_insert(section->settings, g_strdup(rule->key), setting);
    return key_settle_choice(rule, setting->value, error) || fail_within(error, "--set");
}

bool sections_override(GPtrArray *sections, const char *assignment, struct error *error)
{
    g_autoptr(GRegex) form = g_regex_new("^(?:([\\w-]+)\\.)?(\\w+) *=(.*)$", G_REGEX_RAW, 0, NULL);
    g_auto(GStrv) parts = g_regex_split(form, assignment, 0);
    if (g_strv_length(parts) != 5 || !g_utf8_validate(assignment, -1, NULL))
        return fail(error, ERROR_USAGE,
                    "--set takes KEY=VALUE, or NAME.KEY=VALUE for one node or subscription");
    const struct key_rule *rule = key_find_anywhere(parts[2], error);
    if (rule == NULL)
        return false;
    unsigned count = 0;
    for (unsigned index = 0; index < sections->len; index++) {
        struct section *section = sections->pdata[index];
        struct error ignored;
        bool fits = section->kind == rule->kind ||
                    (section->kind == SECTION_PUBLICATION && rule->kind == SECTION_SUBSCRIPTION &&
                     key_find(section->kind, rule->key, &ignored) != NULL) ||
                    (section->kind == SECTION_MIRROR && rule->kind == SECTION_NODE);
        bool is_meant = fits && (is_nameless(rule->kind) || parts[1][0] == '\0' ||
                                 g_ascii_strcasecmp(parts[1], section->name) == 0);
        if (is_meant && !override(section, rule, parts[3], error))
            return false;
        count += is_meant;
    }
    if (count == 0 && is_nameless(rule->kind))
        return override(add_section(sections, rule->kind, g_strdup("")), rule, parts[3], error);
    return count > 0 ||
           fail(error, ERROR_USAGE, "--set names no %s: there is no [%s %s]",
                section_kind_names[rule->kind], section_kind_names[rule->kind], parts[1]);
}
