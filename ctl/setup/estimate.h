/* What the loads that an inspection foresees will take. It is rough: nothing may be written to find
 * out, so the target is taken to be a machine like the source. */
#pragma once

#include <jansson.h>

#include "ctl/setup/inspection.h"

/* A new reference: for each load its "subscription", "target", "tables", "rows", "disk_bytes" and
 * "seconds". One whose source cannot be asked is left out. */
json_t *estimate_loads(const struct inspection *inspection);
