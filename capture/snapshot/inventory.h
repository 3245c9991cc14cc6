/* The tables that a selection covers on a source, read from its catalogs by SQL: for checks, for
 * set-up and for loads. Capture itself uses the mirror, which knows the past. */
#pragma once

#include "capture/filter/projection.h"
#include "store/pg/pg.h"

/* All that the transaction reads is then of one snapshot. */
#define SQL_BEGIN_SNAPSHOT "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ"

struct source_table {
    struct table *table;
    char *label; /* As qualified_name_text gives it. */
    uint32_t oid;
    uint32_t *column_types;
    char identity;        /* pg_class.relreplident */
    bool identity_usable; /* Updates and deletes are logged with something to find the row by. */
    bool has_primary_key; /* One that could be the identity. */
    char *identity_index; /* Another index that is or could be, or NULL. */
    bool owned;
    bool readable;
    bool under_row_security;
    /* From mapped.h. It has one of the first two. */
    struct projection *projection;
    char *fault;
    bool needs_full_identity;
};

struct inventory {
    GPtrArray *tables;   /* Of struct source_table, oldest first. */
    GPtrArray *left_out; /* For each match whose rows are not in the WAL, a sentence. */
};

/* Inside a repeatable-read transaction it reads that snapshot, and otherwise takes one of its own.
 * Works on a replication connection too. */
struct inventory *inventory_take(struct pg *pg, const struct selection *selection,
                                 struct error *error);

/* NULL is allowed. */
void inventory_free(struct inventory *inventory);

/* The text of an array of their OIDs, and a 0 that no table has. `tables` is of struct
 * source_table. For g_free. */
char *source_tables_oids(const GPtrArray *tables);

typedef struct inventory inventory_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(inventory_handle, inventory_free)
