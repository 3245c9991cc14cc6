/* A sink that appends lines to a file, and renames that when it is large or old.
 *
 * Its owner stores a mark with each position, once the sink has settled. What a crash leaves after
 * the mark is kept, but for a torn line, and the owner goes on from the last event there. So a
 * reader that follows the file sees no line twice. The mark of a file must be stored before
 * anything is written to it. */
#pragma once

#include "apply/sink/sink.h"

struct rotation {
    uint64_t size; /* These may be 0, for no limit. */
    uint64_t age;
    unsigned kept_files;
};

/* Zeroed memory is the mark of no file. */
struct file_mark {
    uint64_t path; /* A hash. */
    uint64_t inode;
    uint64_t size;
    uint64_t serial; /* Of the last file that was renamed. */
    int64_t born;    /* When its first line was settled, or 0. */
};

enum line_verdict {
    LINE_UNKNOWN,
    LINE_KEPT,     /* The owner goes on after it. */
    LINE_WITHDRAWN /* The owner will write all again from the mark. */
};

/* All borrowed, for the sink's life. */
struct file_options {
    const char *path;
    const struct rotation *rotation;
    const char *subject; /* For the log. */
    struct file_mark mark;
    /* Is given the lines that may have come after the mark, from the last back, until it knows one.
     */
    enum line_verdict (*recognize)(void *context, struct slice line);
    void *context;
    char opener; /* How each line begins, or 0. A file that begins otherwise is refused. */
};

/* It locks the file against other sinks. */
struct sink *file_sink_open(const struct file_options *options, struct error *error);

/* Once it has settled. */
struct file_mark file_sink_mark(const struct sink *sink);

/* Settling notices a file that somebody has moved or deleted, and so does this. */
void file_sink_look(struct sink *sink);

/* Whether it wants to be rotated. Only the size counts with 0 for `now`. */
bool file_sink_is_due(const struct sink *sink, int64_t now);

/* Once its mark is stored: goes on to a new file. */
bool file_sink_rotate(struct sink *sink, struct error *error);

/* For `check`: whether this user could write there. Changes nothing. */
bool file_sink_check(const char *path, char opener, struct error *error);

/* Whether a sink seems to have written there before. Unless `even_empty`, that takes a line. */
bool file_sink_has_past(const char *path, bool even_empty);
