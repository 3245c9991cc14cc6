/* Warnings of what Tailrace's changes cost, and of what they do to others who read the database's
 * log. Each is false only if the database could not be asked. */
#pragma once

#include "ctl/setup/inspection.h"

/* `tables` are the selected ones, of struct source_table. */
bool side_effects_on_source(struct inspection *inspection, struct inspected_site *at,
                            const GPtrArray *tables, struct error *error);

bool side_effects_on_target(struct inspection *inspection, struct inspected_site *at,
                            struct error *error);
