/* Runs files of cases in the format of tests/cases/rows.sql, whose header gives the rules. */
#pragma once

#include <stdbool.h>

enum {
    /* The cases are dealt among this many tests, each with servers of its own. */
    CASE_SHARES = 4
};

struct case_book {
    const char *file; /* In tests/cases. */
    const char *more; /* May be NULL. */
    unsigned at_least;
    bool changes_schemas;
    bool by_events; /* The target is not subscribed, but rebuilt from a publication's file. */
};

/* A file of tests/cases. */
const char *case_text(const char *name);

/* In full, a share is every case on one version of the source. */
void cases_run_share(const struct case_book *book, unsigned share);
