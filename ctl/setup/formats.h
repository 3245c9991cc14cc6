/* The versions of what a node has stored, and the migration to this release's newest. */
#pragma once

#include <jansson.h>

#include "ctl/setup/inspection.h"

/* The oldest and the newest version that this program reads, as an array by each format's name. A
 * new reference. */
json_t *formats_readable(void);

/* Fails if a record in an open data_dir is of a later release. Changes nothing. */
bool formats_check_records(struct state *state, struct error *error);

/* Appends to `steps` what a migration would do: objects with the "node", the "format", the versions
 * that it goes "from" and "to", its "purpose", and any other clusters that it is "shared_with".
 * Fails if a format is outside this program's range. The site's data_dir is open. Blocks. */
bool formats_plan(const struct site *site, json_t *steps, struct error *error);

/* Does that, and appends what it has done. It can be cut short, and be done again. */
bool formats_migrate(const struct site *site, json_t *steps, struct error *error);

/* Warns if a migration is pending. */
void inspect_formats(struct inspection *inspection, const struct inspected_site *at);
