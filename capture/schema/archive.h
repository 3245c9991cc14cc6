/* The table of contents of pg_dump's custom format. Its plain format cannot be cut into statements
 * safely, since a function's body may hold anything. */
#pragma once

#include <jansson.h>

#include "dataplane/base/bytes.h"
#include "dataplane/base/error.h"

/* For each key (store/schema/facts.h) that is null in `statements`, sets the SQL that creates that
 * object, if the archive has it. */
bool archive_read(struct slice archive, json_t *statements, struct error *error);
