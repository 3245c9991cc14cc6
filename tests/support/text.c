#include "tests/support/text.h"

#include <glib.h>
#include <string.h>

#include "tests/support/scratch.h"
#include "tests/support/settings.h"

const char *text_of(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return scratch_keep(text);
}

unsigned text_count(const char *text, const char *part)
{
    unsigned count = 0;
    for (; (text = strstr(text, part)) != NULL; text += strlen(part))
        count++;
    return count;
}

const char *file_text(const char *path)
{
    char *text = NULL;
    GError *error = NULL;
    if (!g_file_get_contents(path, &text, NULL, &error))
        test_abort("%s", error->message);
    return scratch_keep(text);
}

void file_write(const char *path, const char *text)
{
    GError *error = NULL;
    if (!g_file_set_contents(path, text, -1, &error))
        test_abort("%s", error->message);
}
