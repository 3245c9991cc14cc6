/* Capture has one health, and several threads that can have a problem. One that needs an operator
 * is shown first, and no thread's recovery hides another's. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "dataplane/runtime/health.h"

enum problem_owner {
    PROBLEM_OF_TABLES, /* Some cannot be followed, and the others flow. */
    PROBLEM_OF_WARDEN,
    PROBLEM_OF_GATE,
    PROBLEM_OF_STAGE,
    PROBLEM_OF_KEEPER,
    PROBLEM_OWNER_COUNT
};

struct problems {
    struct health *health;
    pthread_mutex_t lock;
    struct error errors[PROBLEM_OWNER_COUNT];
};

void problems_start(struct problems *problems, const char *node);
void problems_end(struct problems *problems);

/* NULL clears it. */
void problems_set(struct problems *problems, enum problem_owner owner, const struct error *error);

/* The gravest of that owner's and the later ones'; of kind ERROR_NONE if they have none. */
struct error problems_from(struct problems *problems, enum problem_owner first);

/* How long a thread waits before it tries again, after a problem of that kind. */
uint64_t problem_pause(enum error_kind kind);
