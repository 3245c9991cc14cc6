#include "dataplane/base/log.h"

#include <glib.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

void log_line(enum log_level level, const char *subject, const char *format, ...)
{
    static const char *const level_names[] = {"info", "warning", "error"};
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *text = g_utf8_make_valid(raw, -1);
    /* A table's name must not be able to forge a line. */
    g_strdelimit(text, "\n\r\033", ' ');

    struct timespec now;
    struct tm parts;
    char stamp[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &parts));
    fprintf(stderr, "%s.%03ldZ %s %s: %s\n", stamp, now.tv_nsec / 1000000, level_names[level],
            subject, text);
}
