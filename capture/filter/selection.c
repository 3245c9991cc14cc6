#include "capture/filter/selection.h"

/* In each part, a backslash makes the next byte stand for itself. */
struct pattern {
    char *schema;
    char *name;
    char *typed;
};

struct selection {
    GArray *included;
    GArray *excluded;
    char *text;
};

static void clear_pattern(void *item)
{
    struct pattern *pattern = item;
    g_free(pattern->schema);
    g_free(pattern->name);
    g_free(pattern->typed);
}

static bool is_separator(char character)
{
    return character == ',' || g_ascii_isspace(character);
}

/* Reads up to a dot, a separator or the end. NULL if a quote is left open. */
static char *read_part(const char **at)
{
    GString *part = g_string_new(NULL);
    bool quoted = false;
    for (; **at != '\0' && (quoted || (**at != '.' && !is_separator(**at))); (*at)++) {
        char character = **at;
        if (character == '"' && !(quoted && (*at)[1] == '"')) {
            quoted = !quoted;
            continue;
        }
        if (character == '"')
            (*at)++;
        if (strchr(quoted ? "*?.,\\" : "\\", character) != NULL)
            g_string_append_c(part, '\\');
        g_string_append_c(part, quoted ? character : g_ascii_tolower(character));
    }
    return g_string_free(part, quoted);
}

static bool read_pattern(const char **at, GArray *patterns, struct error *error)
{
    const char *start = *at;
    struct pattern pattern = {.name = read_part(at)};
    if (pattern.name != NULL && **at == '.') {
        (*at)++;
        pattern.schema = pattern.name;
        pattern.name = read_part(at);
    } else {
        pattern.schema = g_strdup(g_strcmp0(pattern.name, "*") == 0 ? "*" : "public");
    }
    pattern.typed = g_strndup(start, (size_t)(*at - start));
    g_array_append_val(patterns, pattern);
    if (pattern.name == NULL)
        return fail(error, ERROR_USAGE, "the pattern %s has a double quote that is never closed",
                    pattern.typed);
    if (**at == '.' || pattern.schema[0] == '\0' || pattern.name[0] == '\0')
        return fail(
            error, ERROR_USAGE,
            "the pattern that starts with %s is not SCHEMA.TABLE; write it as public.orders "
            "or public.*, with double quotes around a name that holds a dot",
            pattern.typed);
    return true;
}

static bool read_patterns(const char *text, GArray *patterns, struct error *error)
{
    g_array_set_clear_func(patterns, clear_pattern);
    for (const char *at = text; *at != '\0';) {
        if (is_separator(*at))
            at++;
        else if (!read_pattern(&at, patterns, error))
            return false;
    }
    return true;
}

static int compare_patterns(const void *left, const void *right)
{
    const struct pattern *one = left;
    const struct pattern *other = right;
    int order = strcmp(one->schema, other->schema);
    return order != 0 ? order : strcmp(one->name, other->name);
}

static void append_patterns(GString *text, GArray *patterns, const char *sign)
{
    g_array_sort(patterns, compare_patterns);
    for (unsigned index = 0; index < patterns->len; index++) {
        const struct pattern *pattern = &g_array_index(patterns, struct pattern, index);
        if (index > 0 && compare_patterns(pattern - 1, pattern) == 0)
            continue;
        g_string_append_printf(text, "%s%s%s.%s", text->len > 0 ? ", " : "", sign, pattern->schema,
                               pattern->name);
    }
}

static void describe(struct selection *selection)
{
    GString *text = g_string_new(NULL);
    append_patterns(text, selection->included, "");
    append_patterns(text, selection->excluded, "not ");
    g_free(selection->text);
    selection->text = g_string_free(text, FALSE);
}

void selection_exclude(struct selection *selection, const struct selection *other)
{
    struct error unused; /* They were read before. */
    for (unsigned index = 0; index < other->included->len; index++)
        read_patterns(g_array_index(other->included, struct pattern, index).typed,
                      selection->excluded, &unused);
    describe(selection);
}

struct selection *selection_new(const char *tables, const char *exclude, struct error *error)
{
    struct selection *selection = g_new0(struct selection, 1);
    selection->included = g_array_new(FALSE, FALSE, sizeof(struct pattern));
    selection->excluded = g_array_new(FALSE, FALSE, sizeof(struct pattern));
    if (!read_patterns(tables, selection->included, error) ||
        !read_patterns(exclude != NULL ? exclude : "", selection->excluded, error)) {
        selection_free(selection);
        return NULL;
    }
    describe(selection);
    return selection;
}

void selection_free(struct selection *selection)
{
    if (selection == NULL)
        return;
    g_array_unref(selection->included);
    g_array_unref(selection->excluded);
    g_free(selection->text);
    g_free(selection);
}

static const char *next_character(const char *text)
{
    return g_utf8_find_next_char(text, NULL);
}

/* Not fnmatch, for which ? is a byte or a character depending on the process's locale. On a
 * mismatch, the latest * takes one more character. */
static bool matches_part(const char *pattern, const char *name)
{
    const char *after_star = NULL;
    const char *star_end = NULL;
    while (*name != '\0') {
        const char *literal = *pattern == '\\' ? pattern + 1 : pattern;
        if (*pattern == '*') {
            after_star = ++pattern;
            star_end = name;
        } else if (*pattern == '?') {
            pattern++;
            name = next_character(name);
        } else if (*literal == *name) {
            pattern = literal + 1;
            name++;
        } else if (after_star != NULL) {
            pattern = after_star;
            name = star_end = next_character(star_end);
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

static bool matches_name(const struct pattern *pattern, struct qualified_name name)
{
    return matches_part(pattern->schema, name.schema) && matches_part(pattern->name, name.name);
}

static bool matches_table(const struct pattern *pattern, const struct table_shape *shape)
{
    for (size_t index = 0; index < shape->ancestor_count; index++) {
        if (matches_name(pattern, shape->ancestors[index]))
            return true;
    }
    return matches_name(pattern, shape->name);
}

static bool any_matches(const GArray *patterns, const struct table_shape *shape)
{
    for (unsigned index = 0; index < patterns->len; index++) {
        if (matches_table(&g_array_index(patterns, struct pattern, index), shape))
            return true;
    }
    return false;
}

/* A copy of pg_cron's rows would run every job twice, so its jobs travel with the schema. */
static bool is_of_scheduler(struct qualified_name name)
{
    return strcmp(name.schema, "cron") == 0 &&
           (strcmp(name.name, "job") == 0 || strcmp(name.name, "job_run_details") == 0);
}

bool selection_is_whole(const struct selection *selection)
{
    for (unsigned index = 0; index < selection->included->len; index++) {
        const struct pattern *pattern = &g_array_index(selection->included, struct pattern, index);
        if (strcmp(pattern->schema, "*") == 0 && strcmp(pattern->name, "*") == 0)
            return true;
    }
    return false;
}

bool selection_matches(const struct selection *selection, const struct table_shape *shape)
{
    const char *schema = shape->name.schema;
    if (g_str_has_prefix(schema, "pg_") || strcmp(schema, "information_schema") == 0 ||
        strcmp(schema, "tailrace") == 0 || is_of_scheduler(shape->name))
        return false;
    return any_matches(selection->included, shape) && !any_matches(selection->excluded, shape);
}

bool selections_tell_apart(const struct selection *const *selections, size_t count,
                           const struct table *inside, const struct table *outside)
{
    for (size_t index = 0; index < count; index++) {
        if (selection_matches(selections[index], &inside->shape) &&
            !selection_matches(selections[index], &outside->shape))
            return true;
    }
    return false;
}

bool selection_makes_names(const struct selection *selection)
{
    return selection->included->len == 1 &&
           !g_regex_match_simple("^(\\\\.|[^\\\\])*\\?", selection->text, G_REGEX_RAW, 0);
}

static char *fill_part(const char *pattern, const char *filling)
{
    GString *part = g_string_new(NULL);
    for (const char *at = pattern; *at != '\0'; at++) {
        if (*at == '*')
            g_string_append(part, filling);
        else
            g_string_append_c(part, *at == '\\' ? *++at : *at);
    }
    return g_string_free(part, FALSE);
}

void selection_make_name(const struct selection *selection, struct qualified_name name,
                         char **schema, char **table)
{
    const struct pattern *pattern = &g_array_index(selection->included, struct pattern, 0);
    *schema = fill_part(pattern->schema, name.schema);
    *table = fill_part(pattern->name, name.name);
}

const char *selection_text(const struct selection *selection)
{
    return selection->text;
}

static GPtrArray *list_unmatched(const GArray *patterns, const GPtrArray *tables)
{
    GPtrArray *unmatched = g_ptr_array_new();
    for (unsigned index = 0; index < patterns->len; index++) {
        const struct pattern *pattern = &g_array_index(patterns, struct pattern, index);
        bool matched = false;
        for (unsigned table = 0; table < tables->len && !matched; table++)
            matched = matches_table(pattern, &((const struct table *)tables->pdata[table])->shape);
        if (!matched)
            g_ptr_array_add(unmatched, pattern->typed);
    }
    return unmatched;
}

GPtrArray *selection_unmatched(const struct selection *selection, const GPtrArray *tables)
{
    return list_unmatched(selection->included, tables);
}

GPtrArray *selection_unmatched_exclusions(const struct selection *selection,
                                          const GPtrArray *tables)
{
    return list_unmatched(selection->excluded, tables);
}
