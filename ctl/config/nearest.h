/* "Did you mean": the name that a typing mistake was most likely meant to be. */
#pragma once

#include <stddef.h>

#include "dataplane/base/error.h"

/* Zeroed but for `typed`. Offer each candidate; `name` is then the best, borrowed. */
struct nearest {
    const char *typed;
    const char *name;
    size_t distance;
};

void nearest_offer(struct nearest *nearest, const char *candidate);

/* For a name of that kind of section, which does not exist. Always returns false. */
bool nearest_fail(const struct nearest *nearest, const char *kind, struct error *error);
