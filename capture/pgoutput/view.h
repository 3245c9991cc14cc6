/* A view: what one snapshot of the live catalogs shows of the selected tables. pgoutput says
 * nothing of most schema changes, so they are found by comparing one view with the next.
 *
 * Where a change could be made and undone between two views, they hold the xmin of its catalog row,
 * which shows it all the same. A view is made, stored and compared for equality as bytes:
 *
 *     view    u32 table count, tables, then types
 *     table   u32 OID, u32 parent, u32 file, u64 membership, u8 listed, u32 size, descriptor,
 *             and for each column u16 number, u32 type, u32 xmin, u8 has a missing value
 *     type    u32 OID, u64 trait; in that order, and once for each trait
 *
 * A type's traits are the enum labels and the composites' fields that it holds, at any depth. The
 * tables' constraints count as traits of the type VIEW_RESTRAINTS. */
#pragma once

#include "capture/pgoutput/publication.h"

enum {
    VIEW_RESTRAINTS = 0
};

struct seen_column {
    uint16_t number;
    uint32_t type;
    uint32_t xmin;
    bool has_missing; /* It was added with a default, which older rows take. */
};

/* Counted with g_rc_box_acquire, on one thread. */
struct seen_table {
    uint32_t oid;
    uint32_t parent;
    uint32_t file;
    uint64_t membership; /* The publication's stamp, or 0 while the table cannot be followed. */
    bool listed;
    struct table *table;
    struct seen_column columns[];
};

void seen_table_release(void *table);

struct view {
    GBytes *bytes;
    GPtrArray *tables; /* Of struct seen_table, by OID. */
    GHashTable *by_oid;
    struct slice traits;
};

/* `tables` (of struct source_table, by OID) and the publication come from the snapshot that the
 * connection still has. */
GBytes *view_take(struct pg *pg, const GPtrArray *tables, const struct publication *publication,
                  struct error *error);

/* Retains the bytes. NULL if they are malformed. */
struct view *view_open(GBytes *bytes);

/* NULL is allowed. */
void view_free(struct view *view);

/* Borrowed, or NULL. */
struct seen_table *view_find(const struct view *view, uint32_t oid);

/* The OIDs of the column types that have lost a trait, as a set for g_hash_table_unref. */
GHashTable *view_altered_types(const struct view *before, const struct view *after);
