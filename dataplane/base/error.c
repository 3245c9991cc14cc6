#include "dataplane/base/error.h"

#include <glib.h>
#include <stdarg.h>
#include <string.h>

/* Server messages span lines and names may hold any byte, but logs and JSON need clean text. */
static void store_text(struct error *error, const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    size_t length = 0;
    for (const char *at = valid; *at != '\0' && length < ERROR_TEXT_SIZE - 1; at++) {
        bool blank = *at == ' ' || g_ascii_iscntrl(*at);
        if (!blank)
            error->text[length++] = *at;
        else if (length > 0 && error->text[length - 1] != ' ')
            error->text[length++] = ' ';
    }
    const char *end = NULL;
    g_utf8_validate_len(error->text, length, &end);
    error->text[end - error->text] = '\0';
    g_strchomp(error->text);
}

bool fail(struct error *error, enum error_kind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    error->kind = kind;
    store_text(error, text);
    return false;
}

bool fail_within(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *context = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return fail(error, error->kind, "%s: %s", context, error->text);
}
