/* Telling one of the operator's commands about something. */
#pragma once

#include <jansson.h>

#include "dataplane/base/error.h"
#include "dataplane/runtime/halt.h"

/* All borrowed. */
struct shell_job {
    const char *command; /* For /bin/sh. What it is about reaches it only as data. */
    /* An object of texts. It is its standard input, and each is in its environment, in capitals and
     * after the prefix. */
    const json_t *about;
    const char *prefix;
    uint64_t patience; /* After this, or on the halt, it is killed with all that it has started. */
    const struct halt *halt;
};

/* Blocks, and fails unless its exit status is 0. Its standard output is dropped. */
bool shell_run(const struct shell_job *job, struct error *error);
