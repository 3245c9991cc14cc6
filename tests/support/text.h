/* Texts, and files of text. Every string returned here lasts as long as the process. */
#pragma once

const char *text_of(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* How often `part`, which may not be empty, is in the text without overlapping itself. */
unsigned text_count(const char *text, const char *part);

const char *file_text(const char *path);

/* By renaming, so that no reader sees half of it. */
void file_write(const char *path, const char *text);
