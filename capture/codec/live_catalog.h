/* The types of a running server, asked for by SQL as they are needed and then remembered. It
 * serves to tell in advance whether a column would be decoded. It is no use for decoding the WAL,
 * which needs the catalogs as they were at each record. */
#pragma once

#include "capture/codec/codec.h"
#include "store/pg/pg.h"

struct live_catalog;

/* Borrows the connection, which must be in PG_MODE_SQL. */
struct live_catalog *live_catalog_new(struct pg *pg);

/* NULL is allowed. */
void live_catalog_free(struct live_catalog *catalog);

/* Borrowed. A query that fails looks like a missing row through this. */
const struct type_catalog *live_catalog_types(struct live_catalog *catalog);

/* Whether the type is decoded. If not, the error is codec_new's, or that of a query that failed. */
bool live_catalog_decodes(struct live_catalog *catalog, uint32_t type, struct error *error);
