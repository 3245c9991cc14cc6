#include "store/pg/hosts.h"

#include <libpq-fe.h>

static bool is_list(const PQconninfoOption *option)
{
    static const char *const lists[] = {"host", "hostaddr", "port", NULL};
    return option->val != NULL && g_strv_contains(lists, option->keyword) &&
           strchr(option->val, ',') != NULL;
}

unsigned hosts_count(const char *connection_string)
{
    PQconninfoOption *options = PQconninfoParse(connection_string, NULL);
    unsigned count = 1;
    for (const PQconninfoOption *option = options; option != NULL && option->keyword != NULL;
         option++) {
        g_auto(GStrv) items = is_list(option) ? g_strsplit(option->val, ",", -1) : NULL;
        count = MAX(count, items != NULL ? g_strv_length(items) : 1);
    }
    PQconninfoFree(options);
    return count;
}

/* A list that is too short is left whole, for libpq to complain of. */
char *hosts_choose(const char *connection_string, unsigned host, bool must_be_primary)
{
    PQconninfoOption *options = PQconninfoParse(connection_string, NULL);
    GString *chosen = g_string_new(NULL);
    for (const PQconninfoOption *option = options; option->keyword != NULL; option++) {
        g_auto(GStrv) items = is_list(option) ? g_strsplit(option->val, ",", -1) : NULL;
        bool has_item = items != NULL && host < g_strv_length(items);
        g_autoptr(GString) value = g_string_new(has_item ? g_strstrip(items[host]) : option->val);
        g_string_replace(value, "\\", "\\\\", 0);
        g_string_replace(value, "'", "\\'", 0);
        if (value->len > 0)
            g_string_append_printf(chosen, "%s='%s' ", option->keyword, value->str);
    }
    PQconninfoFree(options);
    g_string_append_printf(chosen, "target_session_attrs=%s", must_be_primary ? "primary" : "any");
    return g_string_free(chosen, FALSE);
}

/* libpq ends a URI's password at its first @ or /, and would print the rest in its messages. */
static bool has_split_password(const char *text, const PQconninfoOption *options)
{
    for (; strstr(text, "://") != NULL && options->keyword != NULL; options++) {
        const char *value = options->val != NULL && options->val[0] != '\0' ? options->val : "0";
        if ((strcmp(options->keyword, "host") == 0 && strchr(value + 1, '@') != NULL) ||
            (strcmp(options->keyword, "port") == 0 &&
             value[strspn(value, "0123456789,")] != '\0') ||
            (strcmp(options->keyword, "dbname") == 0 &&
             g_regex_match_simple("^\\w+://[^/@]*:[^/@]*/[^?]*@", text, G_REGEX_RAW, 0)))
            return true;
    }
    return false;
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
    bool is_sound = options != NULL &&
                    (!has_split_password(text, options) ||
                     fail(error, ERROR_USAGE,
                          "this URI has a port that is no number, or a stray @ or /; in a password "
                          "or a name, write those as %%40 and %%2F"));
    PQfreemem(complaint);
    PQconninfoFree(options);
    return is_sound;
}
