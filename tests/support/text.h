/* Texts, and files of text. Every string returned here lasts as long as the process. */
#pragma once

const char *text_of(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* In a function whose last named parameter is `format`: gives `text` a string for g_free. */
#define FORMAT_INTO(text, format)                 \
    va_list arguments;                            \
    va_start(arguments, format);                  \
    (text) = g_strdup_vprintf(format, arguments); \
    va_end(arguments)

/* How often `part`, which may not be empty, is in the text without overlapping itself. */
unsigned text_count(const char *text, const char *part);

const char *file_text(const char *path);

/* By renaming, so that no reader sees half of it. */
void file_write(const char *path, const char *text);
