/* Which transactions last wrote the catalog rows that describe each selected table. A table none of
 * whose rows were written after some position has had the same name, files, columns and types ever
 * since, so today's catalogs can decode its changes from then. */
#pragma once

#include "capture/snapshot/inventory.h"

struct lineage;

/* Reads the catalogs as they are now. */
struct lineage *lineage_read(struct pg *pg, const struct selection *selection, struct error *error);

/* NULL is allowed. */
void lineage_free(struct lineage *lineage);

/* The transaction or subtransaction has committed after that position. */
void lineage_note_commit(struct lineage *lineage, uint32_t xid);

/* Of struct source_table. Borrowed. */
const GPtrArray *lineage_tables(const struct lineage *lineage);

/* Once all such commits are noted. */
bool lineage_is_unaltered(const struct lineage *lineage, const struct source_table *table);

typedef struct lineage lineage_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lineage_handle, lineage_free)
