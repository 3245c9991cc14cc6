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
