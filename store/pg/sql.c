#include "store/pg/sql.h"

#include <inttypes.h>

static void append_quoted(GString *sql, const char *text, char quote)
{
    g_string_append_c(sql, quote);
    for (const char *at = text; *at != '\0'; at++) {
        if (*at == quote)
            g_string_append_c(sql, quote);
        g_string_append_c(sql, *at);
    }
    g_string_append_c(sql, quote);
}

void sql_append_identifier(GString *sql, const char *identifier)
{
    append_quoted(sql, identifier, '"');
}

/* Every session of ours has standard_conforming_strings. */
void sql_append_literal(GString *sql, const char *text)
{
    append_quoted(sql, text, '\'');
}

void sql_append_name(GString *sql, struct qualified_name name)
{
    sql_append_identifier(sql, name.schema);
    g_string_append_c(sql, '.');
    sql_append_identifier(sql, name.name);
}

void pg_list_add(GString *literal, const char *item)
{
    if (literal->len <= strlen("{}"))
        g_string_assign(literal, "{");
    else
        literal->str[literal->len - 1] = ',';
    g_string_append_c(literal, '"');
    for (const char *at = item; *at != '\0'; at++) {
        if (*at == '"' || *at == '\\')
            g_string_append_c(literal, '\\');
        g_string_append_c(literal, *at);
    }
    g_string_append(literal, "\"}");
}

struct number_text number_text(uint64_t number)
{
    struct number_text result;
    g_snprintf(result.text, sizeof result.text, "%" PRId64, (int64_t)number);
    return result;
}
