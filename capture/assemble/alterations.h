/* What one transaction did to the schema that a target must do before it takes that transaction's
 * rows: renames, columns and labels, and whatever was dropped or loosened. All else can wait.
 *
 * It is a JSON object, with a member for each table, type or schema, under the key that facts have
 * for it (store/schema/facts.h), and the values' "encoding". Each may have:
 *
 *     "dropped"          true
 *     "schema", "name"   if either is new, and the "schema_key"
 *     "reshaped"         true, if a table's columns have other names or types
 *     "live"             a table's columns' numbers
 *     "parts"            by their keys: null for one that is gone, and otherwise what has changed
 *     "was", "is"        a table's labels, if its GONE and RELOAD are for nothing else than this,
 *                        and all of its rows in the transaction are of its final shape
 *
 * A column has its "name", "type" (schema and name), "type_key", "modifier" and "nullable"; one
 * that is "new" also has the "value" of older rows, as a field in base64, or is "unknown". A label
 * has its "name" and "order". An index that was made anew on the same columns has its "successor".
 * If that is "remade" in this transaction, and not by REINDEX, it may have another predicate. */
#pragma once

#include <jansson.h>

#include "capture/catalog/relation.h"

struct alterations;

/* Both borrowed. */
struct alterations *alterations_new(const struct catalog *catalog,
                                    const struct relations *relations);

/* NULL is allowed. */
void alterations_free(struct alterations *alterations);

/* Before the catalog takes a change. `old` or `new` may be NULL. Returns the table or the type that
 * it alters in such a way, or 0. */
uint32_t alterations_observe(struct alterations *alterations, enum catalog_kind kind,
                             const union catalog_row *old, const union catalog_row *new);

/* After the last change. The table's notices are for nothing but what this describes. */
void alterations_vouch(struct alterations *alterations, const struct relation *before,
                       const struct relation *after);

/* Then: the JSON, for g_free. It is ready for the next transaction. */
char *alterations_take(struct alterations *alterations);
