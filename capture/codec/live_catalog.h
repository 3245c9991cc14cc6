/* The types of a running server, asked for by SQL as they are needed and then remembered. It
 * serves to tell in advance whether a column would be decoded. It is no use for decoding the WAL,
 * which needs the catalogs as they were at each record. */
#pragma once

#include "capture/codec/codec.h"
#include "store/pg/pg.h"

struct live_catalog;

/* Borrows the connection, which may be a logical one. */
struct live_catalog *live_catalog_new(struct pg *pg);

/* NULL is allowed. */
void live_catalog_free(struct live_catalog *catalog);

/* Borrowed. A query that fails looks like a missing row through this. */
const struct type_catalog *live_catalog_types(struct live_catalog *catalog);

/* Whether the type is decoded. If not, the error is codec_new's, or that of a query that failed. */
bool live_catalog_decodes(struct live_catalog *catalog, uint32_t type, struct error *error);

/* Whether every value of the type is known to survive its binary form. Also false if a query
 * fails, so call live_catalog_check after the last. */
bool live_catalog_is_binary(struct live_catalog *catalog, uint32_t type);
bool live_catalog_check(const struct live_catalog *catalog, struct error *error);
