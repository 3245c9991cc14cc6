#include "ctl/config/values.h"

#include <inttypes.h>
#include <sched.h>
#include <string.h>

#include "dataplane/base/clock.h"

#define DAY (86400 * SECOND)
#define SPAN_LIMIT (366 * DAY)

/* From the longest down. The first of each one's names is the one that is printed. */
static const struct {
    uint64_t span;
    const char *const *names;
} span_units[] = {
    {DAY, (const char *const[]){"d", "day", "days", NULL}},
    {3600 * SECOND, (const char *const[]){"h", "hr", "hrs", "hour", "hours", NULL}},
    {60 * SECOND, (const char *const[]){"min", "m", "mins", "minute", "minutes", NULL}},
    {SECOND, (const char *const[]){"s", "sec", "secs", "second", "seconds", NULL}},
    {MILLISECOND, (const char *const[]){"ms", NULL}},
};

static bool parse_core(char *text, guint64 *core)
{
    return g_ascii_string_to_unsigned(g_strstrip(text), 10, 0, CPU_SETSIZE - 1, core, NULL);
}

static bool add_cores(const char *range, GArray *cores)
{
    g_auto(GStrv) ends = g_strsplit(range, "-", 2);
    guint64 first = 0;
    guint64 last = 0;
    if (ends[0] == NULL || !parse_core(ends[0], &first) ||
        !parse_core(ends[1] != NULL ? ends[1] : ends[0], &last) || last < first)
        return false;
    for (int core = (int)first; core <= (int)last; core++) {
        for (unsigned index = 0; index < cores->len; index++) {
            if (g_array_index(cores, int, index) == core)
                return false;
        }
        g_array_append_val(cores, core);
    }
    return true;
}

bool parse_cores(const char *text, GArray *cores, struct error *error)
{
    g_auto(GStrv) ranges = g_strsplit(text, ",", -1);
    for (char **range = ranges; *range != NULL; range++) {
        if (!add_cores(*range, cores))
            return fail(error, ERROR_USAGE,
                        "`cores = %s` is not a list of distinct cores; write it as 2-5 or 2,4,6",
                        text);
    }
    return true;
}

/* `least` is the first unit that it takes, from "kmgt". */
static bool read_size(const char *text, char least, uint64_t *bytes, struct error *error)
{
    static const char units[] = "kmgt";
    g_autoptr(GRegex) form =
        g_regex_new("^([1-9][0-9]{0,6}) *([kmgt])(i?b)?$", G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autofree char *word =
        g_regex_match(form, text, 0, &match) ? g_match_info_fetch(match, 2) : NULL;
    const char *unit = word != NULL ? strchr(strchr(units, least), g_ascii_tolower(word[0])) : NULL;
    if (unit == NULL)
        return fail(error, ERROR_USAGE,
                    "\"%s\" is not a size; write a whole number of %sMB, GB or TB, as 512MB", text,
                    least == 'k' ? "kB, " : "");
    *bytes = g_ascii_strtoull(text, NULL, 10) << (10 * (unit - units + 1));
    return true;
}

bool parse_size(const char *text, uint64_t *bytes, struct error *error)
{
    return read_size(text, 'm', bytes, error);
}

bool parse_small_size(const char *text, uint64_t *bytes, struct error *error)
{
    return read_size(text, 'k', bytes, error);
}

bool parse_small_limit(const char *text, uint64_t *bytes, struct error *error)
{
    *bytes = 0;
    return g_ascii_strcasecmp(text, "unlimited") == 0 || parse_small_size(text, bytes, error) ||
           fail(error, ERROR_USAGE, "%s, or write unlimited", error->text);
}

char *size_text(uint64_t bytes)
{
    bool large = bytes % (1 << 30) == 0;
    return g_strdup_printf("%" PRIu64 "%s", bytes >> (large ? 30 : 20), large ? "GB" : "MB");
}

char *size_rounded(uint64_t bytes)
{
    g_autofree char *binary = g_format_size_full(bytes, G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *ascii = g_utf8_normalize(binary, -1, G_NORMALIZE_ALL);
    GString *text = g_string_new(ascii);
    g_string_replace(text, "KiB", "kB", 1);
    g_string_replace(text, "iB", "B", 1);
    return g_string_free(text, FALSE);
}

bool parse_limit(const char *text, uint64_t *bytes, struct error *error)
{
    *bytes = 0;
    return g_ascii_strcasecmp(text, "unlimited") == 0 || parse_size(text, bytes, error) ||
           fail(error, ERROR_USAGE, "%s, or write unlimited", error->text);
}

char *limit_text(uint64_t bytes)
{
    return bytes != 0 ? size_text(bytes) : g_strdup("unlimited");
}

bool parse_span(const char *text, uint64_t *span, struct error *error)
{
    size_t digits = strspn(text, "0123456789");
    uint64_t number = g_ascii_strtoull(text, NULL, 10);
    g_autofree char *name = g_strstrip(g_ascii_strdown(text + digits, -1));
    uint64_t unit = number == 0 && name[0] == '\0' ? SECOND : 0;
    for (size_t index = 0; index < G_N_ELEMENTS(span_units); index++) {
        if (g_strv_contains(span_units[index].names, name))
            unit = span_units[index].span;
    }
    if (digits == 0 || unit == 0)
        return fail(error, ERROR_USAGE,
                    "\"%s\" is not a span of time; write a whole number of ms, s, min, h or d, as "
                    "30min",
                    text);
    if (number > SPAN_LIMIT / unit)
        return fail(error, ERROR_USAGE, "\"%s\" is too long; the most is 366d", text);
    *span = number * unit;
    return true;
}

char *span_text(uint64_t span)
{
    size_t index = 0;
    while (index + 1 < G_N_ELEMENTS(span_units) && span % span_units[index].span != 0)
        index++;
    return g_strdup_printf("%" PRIu64 "%s", span / span_units[index].span,
                           span != 0 ? span_units[index].names[0] : "");
}

char **parse_sqlstates(const char *text, struct error *error)
{
    g_autofree char *upper = g_ascii_strup(text, -1);
    g_auto(GStrv) words = g_strsplit_set(upper, ", \t", -1);
    g_autoptr(GStrvBuilder) codes = g_strv_builder_new();
    for (char **word = words; *word != NULL; word++) {
        if (g_regex_match_simple("^[0-9A-Z]{5}$", *word, G_REGEX_RAW, 0)) {
            g_strv_builder_add(codes, *word);
        } else if (**word != '\0') {
            fail(error, ERROR_USAGE,
                 "%s is not an SQLSTATE; write codes of five digits and letters, as 23503 23P01",
                 *word);
            return NULL;
        }
    }
    return g_strv_builder_end(codes);
}

json_t *owners_invert(const json_t *owners)
{
    json_t *inverse = json_object();
    const char *name = NULL;
    json_t *other = NULL;
    json_object_foreach((json_t *)owners, name, other)
        json_object_set_new(inverse, json_string_value(other), json_string(name));
    return inverse;
}

bool parse_rate(const char *text, uint64_t *rate, struct error *error)
{
    g_autofree char *size = g_ascii_strdown(text, -1);
    if (g_str_has_suffix(size, "/s"))
        size[strlen(size) - strlen("/s")] = '\0';
    *rate = 0;
    return strcmp(size, "unlimited") == 0 || strcmp(size, "0") == 0 ||
           parse_size(g_strchomp(size), rate, error) ||
           fail(error, ERROR_USAGE,
                "\"%s\" is not a rate; write it in whole MB or GB, as 50MB/s, or as unlimited",
                text);
}

char *rate_text(uint64_t rate)
{
    g_autofree char *size = size_text(rate);
    return rate != 0 ? g_strconcat(size, "/s", NULL) : g_strdup("unlimited");
}

char **parse_names(const char *text)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    bool quoted = false;
    int depth = 0;
    for (const char *start = text, *at = text;; at++) {
        quoted ^= *at == '"';
        depth += quoted ? 0 : (*at == '(') - (*at == ')');
        if (*at != '\0' && (*at != ',' || quoted || depth > 0))
            continue;
        g_autofree char *name = g_strstrip(g_strndup(start, (size_t)(at - start)));
        if (name[0] != '\0')
            g_strv_builder_add(names, name);
        if (*at == '\0')
            return g_strv_builder_end(names);
        start = at + 1;
    }
}

json_t *parse_owners(const char *text, struct error *error)
{
    g_auto(GStrv) pairs = parse_names(text);
    json_auto_t *owners = json_object();
    for (char **pair = pairs; *pair != NULL; pair++) {
        g_auto(GStrv) names = g_strsplit(*pair, ":", -1);
        if (g_strv_length(names) != 2 || g_strstrip(names[0])[0] == '\0' ||
            g_strstrip(names[1])[0] == '\0' || strchr(*pair, '"') != NULL ||
            json_object_get(owners, names[0]) != NULL) {
            fail(error, ERROR_USAGE,
                 "\"%s\" maps no role, or one for the second time; write each as "
                 "SOURCE_ROLE:TARGET_ROLE, spelt as in pg_roles with no quotes, and with commas "
                 "between them",
                 *pair);
            return NULL;
        }
        json_object_set_new(owners, names[0], json_string(names[1]));
    }
    return json_incref(owners);
}

bool parse_span_or_off(const char *text, uint64_t *span, struct error *error)
{
    *span = 0;
    return g_ascii_strcasecmp(text, "off") == 0 || parse_span(text, span, error);
}
