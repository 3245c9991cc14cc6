/* An account of some of a table's differences, for people or as SQL that would mend them. */
#pragma once

#include <jansson.h>

#include "ctl/compare/comparison.h"

/* Both fetch the rows, so call them while the comparison's snapshots last. `differences` is of
 * struct difference. */

/* A new reference: for each its "kind" and its "key", and for a changed row the "columns". */
json_t *account_list(const struct comparison *comparison, const GArray *differences,
                     struct error *error);

/* Statements, for a session with ACCOUNT_SETTINGS. For g_free. */
char *account_sql(const struct comparison *comparison, const GArray *differences,
                  struct error *error);

#define ACCOUNT_SETTINGS                                                    \
    "SET LOCAL client_encoding = 'UTF8'; SET LOCAL TimeZone = 'UTC';"       \
    " SET LOCAL DateStyle = 'ISO, MDY';\n"                                  \
    "SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3;" \
    " SET LOCAL lc_monetary = 'C';\n"                                       \
    "SET LOCAL bytea_output = hex; SET LOCAL xmloption = content;"          \
    " SET LOCAL standard_conforming_strings = on;\n"                        \
    "SET LOCAL row_security = off; SET LOCAL session_replication_role = replica;\n"
