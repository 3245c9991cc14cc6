#include "dataplane/base/log.h"

#include <glib.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "dataplane/base/clock.h"

const char *const log_level_names[] = {"debug", "info", "warning", "error", NULL};

/* Standard error belongs to the process, and so does this. */
static void (*diversion)(const struct log_entry *entry);

void log_divert(void (*sink)(const struct log_entry *entry))
{
    diversion = sink;
}

char *log_time_text(int64_t time)
{
    time_t seconds = time / G_USEC_PER_SEC;
    struct tm parts;
    char stamp[32];
    strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
    return g_strdup_printf("%s.%03dZ", stamp, (int)(time % G_USEC_PER_SEC / 1000));
}

void log_print(const struct log_entry *entry)
{
    g_autofree char *time = log_time_text(entry->time);
    fprintf(stderr, "%s %s %s: %s [%s]\n", time, log_level_names[entry->level], entry->subject,
            entry->text, entry->code);
}

void log_line(enum log_level level, const char *code, const char *subject, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *text = g_utf8_make_valid(raw, -1);
    /* A table's name must not be able to forge a line, or to steer a terminal. */
    for (char *letter = text; *letter != '\0'; letter = g_utf8_next_char(letter)) {
        if (g_unichar_iscntrl(g_utf8_get_char(letter)))
            memset(letter, ' ', (size_t)(g_utf8_next_char(letter) - letter));
    }
    const struct log_entry entry = {clock_wall(), level, code, subject, text};
    if (diversion != NULL)
        diversion(&entry);
    else if (level > LOG_LEVEL_DEBUG)
        log_print(&entry);
}

void log_refusal(const char *subject, const char *text)
{
    enum {
        LIMIT = 20
    };
    static _Atomic uint64_t second;
    static atomic_uint count;
    uint64_t now = clock_now() / SECOND;
    unsigned earlier = atomic_exchange(&second, now) != now ? atomic_exchange(&count, 0) : 0;
    if (earlier > LIMIT)
        log_warning("access_refused", subject, "%u more refusals were not logged", earlier - LIMIT);
    if (atomic_fetch_add(&count, 1) < LIMIT)
        log_warning("access_refused", subject, "%s", text);
}
