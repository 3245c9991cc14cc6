/* The target tables that await a load and already hold rows, gathered into one problem. */
#pragma once

#include "apply/schema/binding.h"
#include "ctl/setup/inspection.h"

struct occupied;

struct occupied *occupied_new(const struct inspected_site *target);
void occupied_free(struct occupied *occupied);

/* Looks into a table that awaits a load. Fails only if it cannot be read. */
bool occupied_examine(struct occupied *occupied, const struct binding *binding,
                      struct error *error);

/* Call it after examining each subscription's tables, with its source. */
void occupied_compare(struct occupied *occupied, struct pg *source,
                      const struct inventory *inventory);

/* Adds the problem, if there is one. */
bool occupied_report(const struct occupied *occupied, struct inspection *inspection,
                     struct error *error);

typedef struct occupied occupied_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(occupied_handle, occupied_free)
