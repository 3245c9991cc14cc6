/* How failures travel: a function returns false or NULL and fills the caller's `struct error`.
 * The kind is for callers. The text is for operators, and names the cause and the fix. */
#pragma once

#include <stdbool.h>

/* The fix for whatever has broken a source's stream for good. */
#define FIX_START_COLD \
    "start the source's node with `tailrace run --cold`, which reloads every table"

/* For a source whose log is not the one that its targets followed. */
#define FIX_AFTER_FORK                                                               \
    "run `tailrace realign`, which repairs the rows that differ; or " FIX_START_COLD \
    ", or with --from-lsn if the targets are equal to it at some position"

/* And for what has broken its set-up. */
#define FIX_START_AFRESH                                                                   \
    "stop the nodes, run `tailrace remove`, empty the target's tables and run again (see " \
    "\"Starting again\" in the runbook)"

/* For what one node has sent and another cannot read. */
#define FIX_SAME_RELEASE "run the same release of Tailrace on every node"

enum error_kind {
    ERROR_NONE,
    ERROR_UNAVAILABLE, /* A database or peer is away. Retrying will mend it. */
    ERROR_OPERATOR,    /* Somebody has to act. `wait` fails at once on these. */
    ERROR_USAGE,       /* The command line or the configuration file is wrong. */
};

enum {
    ERROR_TEXT_SIZE = 1024
};

struct error {
    enum error_kind kind;
    char text[ERROR_TEXT_SIZE];
};

/* Always returns false, so that `return fail(...)` reads well. Arguments may point into
 * `error->text`. The stored text is valid UTF-8 on one line, whatever the arguments held. */
bool fail(struct error *error, enum error_kind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Puts "context: " before the text and keeps the kind. Always returns false. */
bool fail_within(struct error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
