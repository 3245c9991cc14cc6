/* The log: one line an event, on standard error. `subject` says who speaks, as "east capture".
 * A `code` never changes its meaning, and docs/messages.md explains each. */
#pragma once

#include <stdint.h>

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_ERROR
};

/* Their names, and then NULL. */
extern const char *const log_level_names[];

/* All borrowed. The text is valid UTF-8 on one line. */
struct log_entry {
    int64_t time; /* As from clock_wall. */
    enum log_level level;
    const char *code;
    const char *subject;
    const char *text;
};

void log_line(enum log_level level, const char *code, const char *subject, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

#define log_debug(...) log_line(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_line(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_line(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_line(LOG_LEVEL_ERROR, __VA_ARGS__)

/* For a client or a node that was refused. Past 20 in a second they are only counted, and the next
 * that is logged says how many. */
void log_refusal(const char *subject, const char *text);

void log_print(const struct log_entry *entry);

/* Before any thread starts. From then on the sink gets every entry, on the thread that made it.
 * Without one, all but those for debugging are printed. */
void log_divert(void (*sink)(const struct log_entry *entry));

/* In UTC and to the millisecond, as ISO 8601 has it. For g_free. */
char *log_time_text(int64_t time);
