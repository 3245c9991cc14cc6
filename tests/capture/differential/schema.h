/* Random tables, and random DDL on them. The schema `public` is selected, and `aside` is not.
 *
 * pgoutput says nothing of DDL. So each statement is wrapped in notes: transactional logical
 * messages, which reach the oracle in their place among the rows, and vanish with a rollback. A
 * note is what the server's catalogs say of one table at that moment:
 *
 *     OID VERB PARENT COLUMNS NAME
 *
 * PARENT is an OID, or 0. COLUMNS has an x for each column, and a - for each dropped one. NAME is -
 * unless it is an ordinary, permanent table in `public`. VERB is `new` just after the table is
 * made, `drop` just before it is dropped, `reload` after something for which docs/capture.md
 * promises a reload and which the other words do not show, and otherwise `see`. */
#pragma once

#include "tests/capture/differential/writer.h"

#define NOTE_PREFIX "note"

/* The schemas, types and functions that the actions need. */
void schema_install(PGconn *session);

bool schema_create_table(struct writer *writer);
bool schema_add_default(struct writer *writer);

/* Ends with an empty one. */
extern const struct action schema_actions[];
