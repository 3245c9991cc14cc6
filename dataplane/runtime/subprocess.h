/* Running the operator's own commands. */
#pragma once

#include "dataplane/base/bytes.h"
#include "dataplane/base/error.h"
#include "dataplane/runtime/halt.h"

enum {
    SUBPROCESS_OUTPUT_LIMIT = 64 << 10
};

/* All borrowed. */
struct subprocess {
    const char *command; /* For /bin/sh. */
    char **environment;  /* NULL for ours. */
    const char *input;   /* May be NULL. */
    /* If set, it gets the standard output, and a failure quotes the standard error. Otherwise the
     * first is dropped, and the second is ours. */
    struct buffer *output;
    uint64_t patience; /* After this, or on the halt, it is killed with all that it has started. */
    const struct halt *halt;
};

/* Blocks, and fails unless its exit status is 0. */
bool subprocess_run(const struct subprocess *job, struct error *error);

/* A GSpawnChildSetupFunc. The program's own threads block and ignore signals that others need. */
void subprocess_prepare(void *unused);
