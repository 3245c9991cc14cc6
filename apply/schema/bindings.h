/* A connection's bindings, each made when it is first asked for, which blocks. */
#pragma once

#include "apply/schema/binding.h"

struct bindings;

/* The connection is borrowed. */
struct bindings *bindings_new(struct pg *pg);
void bindings_free(struct bindings *bindings);

/* Borrowed. NULL if the table does not fit, or with ERROR_UNAVAILABLE if that is not known. */
const struct binding *bindings_find(struct bindings *bindings, struct table *table,
                                    struct error *error);

typedef struct bindings bindings_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(bindings_handle, bindings_free)
