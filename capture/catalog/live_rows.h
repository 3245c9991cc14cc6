/* The watched catalogs' rows as SQL gives them, to compare with the mirror's. Columns of variable
 * length are left out. */
#pragma once

#include <libpq-fe.h>

#include "capture/catalog/rows.h"

/* For results in binary. The caller frees it with g_free. */
char *catalog_query(enum catalog_kind kind);

/* Names are borrowed from the result. */
void catalog_row_of_result(enum catalog_kind kind, const PGresult *result, int number,
                           union catalog_row *row);

bool catalog_rows_agree(enum catalog_kind kind, const union catalog_row *left,
                        const union catalog_row *right);
