/* The current problem of one part, if it has one. The part writes it; `status` and `wait` read it
 * from any thread. A problem is logged when it appears or changes, so retry loops stay quiet. */
#pragma once

#include "dataplane/base/error.h"

struct health;

/* Copies `subject`, the speaker's name in the log. `part` starts the codes of its problems. */
struct health *health_new(const char *part, const char *subject);
void health_free(struct health *health);
const char *health_subject(const struct health *health);

/* The code for that kind of problem, borrowed. */
const char *health_code(const struct health *health, enum error_kind kind);

void health_set(struct health *health, const struct error *problem);

/* Cheap when there is nothing to clear. */
void health_clear(struct health *health);

/* Returns whether there is a problem. Without one, `problem->kind` is ERROR_NONE. */
bool health_read(struct health *health, struct error *problem);
