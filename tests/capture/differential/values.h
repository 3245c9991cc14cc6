/* Random types, and values of them: those of the codecs' samples, arrays of those, and some types
 * that the workload alters as it goes.
 *
 * In SQL, `sample(NULL::type)` is a random value, an edge value or null, and `bulk()` is a text of
 * a size that may be compressed or stored out of line. Both follow the session's `setseed`. */
#pragma once

#include <glib.h>
#include <libpq-fe.h>

/* The types that hold the composite `blend`, and those that hold the enum `tone`, for SQL. */
#define HOLDERS_OF_BLEND "blend,blend[],wrapped,wrapped[]"
#define HOLDERS_OF_TONE HOLDERS_OF_BLEND ",tone,tone[],tone_range"

/* Needs the schema `aside`. */
void values_install(PGconn *session);

/* For a column. The caller frees it with g_free. */
char *values_column_type(GRand *random);

/* For a field of `blend`. Static. */
const char *values_field_type(GRand *random);
