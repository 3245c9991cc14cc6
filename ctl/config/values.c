#include "ctl/config/values.h"

#include <libpq-fe.h>
#include <sched.h>
#include <string.h>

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

bool parse_size(const char *text, uint64_t *bytes, struct error *error)
{
    static const char units[] = "mgt";
    g_autoptr(GRegex) form =
        g_regex_new("^([1-9][0-9]{0,6}) *([mgt])(i?b)?$", G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(form, text, 0, &match))
        return fail(error, ERROR_USAGE,
                    "\"%s\" is not a size; write a whole number of MB, GB or TB, as 512MB", text);
    g_autofree char *unit = g_match_info_fetch(match, 2);
    ptrdiff_t power = strchr(units, g_ascii_tolower(unit[0])) - units + 2;
    *bytes = g_ascii_strtoull(text, NULL, 10) << (10 * power);
    return true;
}

bool check_connection_string(const char *text, struct error *error)
{
    /* As in psql, a bare word is the name of a database. */
    if (strpbrk(text, "=:") == NULL)
        return true;
    char *complaint = NULL;
    PQconninfoOption *options = PQconninfoParse(text, &complaint);
    bool may_hold_password = strstr(text, "password") != NULL || strchr(text, '@') != NULL;
    if (options == NULL)
        fail(error, ERROR_USAGE,
             "libpq cannot read this connection string%s%s; write it as host=HOST dbname=NAME or "
             "postgresql://HOST/NAME, with single quotes around a value that holds a space",
             may_hold_password ? "" : ": ",
             may_hold_password || complaint == NULL ? "" : g_strchomp(complaint));
    PQfreemem(complaint);
    PQconninfoFree(options);
    return options != NULL;
}
