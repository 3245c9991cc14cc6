/* Writes the recipes of descriptors (dataplane/value/type.h). */
#pragma once

#include "capture/codec/codec.h"

/* For a column of that type, for g_free. NULL if its base type says as much, or the catalogs make
 * no sense. A type that has a codec is described to its last member. */
char *recipe_new(const struct type_catalog *catalog, uint32_t type);
