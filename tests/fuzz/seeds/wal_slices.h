/* Cuts a script's records into an input for each transaction, which runs far faster than the whole.
 */
#pragma once

#include <glib.h>

#include "capture/catalog/mirror.h"
#include "tests/fuzz/targets/wal.h"

void wal_input_add(GPtrArray *seeds, struct wal_plan plan, struct slice journal, struct slice rest);

/* `records` are parts as the target takes them. It moves the mirror through them. */
void wal_slices_add(GPtrArray *seeds, struct wal_plan plan, struct mirror *mirror,
                    struct slice records);
