/* Which of a source's objects a subscription carries: the whole database, or else the selected
 * tables and sequences with all that they need. */
#pragma once

#include "capture/filter/mapping.h"
#include "store/schema/facts.h"

/* All borrowed. */
struct schema_scope {
    const struct selection *selection;
    const struct mappings *mappings;
    const json_t *owners; /* As in struct facts_query. */
};

/* A new reference to the facts of those objects. Every other object is there too, with just its
 * name, as "outside". A table that gets only some of the rows is "filtered". */
json_t *scope_read(const struct schema_scope *scope, struct pg *pg, bool outline,
                   struct error *error);

/* Far cheaper, and changes whenever that might. Never 0, but on failure. */
uint64_t scope_digest(const struct schema_scope *scope, struct pg *pg, struct error *error);

/* The sequences to follow, as a new array of batches. Each is the text of an array of OIDs, with no
 * more than a transaction can lock. */
json_t *scope_list_sequences(const struct schema_scope *scope, struct pg *pg, struct error *error);

/* One batch as it stands, as a new array. Each has its "key" and its "name" in SQL and, unless the
 * role may not read it, its "value" and whether that is "used". */
json_t *scope_read_sequences(struct pg *pg, const char *oids, struct error *error);

/* Names are printed as they are now, and not as a snapshot has them. So whatever was read under one
 * holds only if this, which starts in the snapshot, finds nothing renamed on another connection. */
bool scope_require_same_names(struct pg *snapshot, struct pg *now, struct error *error);
