/* Capture has one health, and two threads that can have a problem. The stage's comes first, and
 * neither thread's recovery hides the other's. */
#pragma once

#include <pthread.h>

#include "dataplane/runtime/health.h"

enum problem_owner {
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
