/* The publication that tells pgoutput which tables to send: reading it, judging it, and the
 * statements that change it. Ours lists each selected table by itself, partitions too. A user's may
 * reach them in any way, as long as it sends every change of every column under the table's own
 * name. */
#pragma once

#include "capture/log_plan.h"
#include "capture/snapshot/inventory.h"

struct membership {
    /* Changes whenever the table may have been out of the publication, however briefly. Never 0. */
    uint64_t stamp;
    bool listed; /* By itself, not through a parent, a schema or FOR ALL TABLES. */
    bool filtered;
};

struct publication {
    const struct log_plan *plan;
    char *sql_name;
    int server_version;
    bool exists;
    bool sends_all_actions;
    bool sends_as_root;
    bool sends_generated; /* For one that does not exist yet: whether ours will. */
    GHashTable *members;  /* From a table's OID to its struct membership. */
};

/* Takes no lock on any table, and works on a replication connection too. The plan is borrowed. */
struct publication *publication_read(struct pg *pg, const struct log_plan *plan,
                                     struct error *error);

/* NULL is allowed. */
void publication_free(struct publication *publication);

/* Fails, with the fix, if it is missing or would leave changes out. */
bool publication_check(const struct publication *publication, struct error *error);

/* NULL if the table is not in it. */
const struct membership *publication_member(const struct publication *publication, uint32_t oid);

/* Fails, with the fix, if the table cannot be followed even once it has a replica identity and
 * Tailrace has added it to a publication of its own. */
bool publication_check_table(const struct publication *publication,
                             const struct source_table *source, struct error *error);

/* The part of that which no change of membership or ownership would mend. */
bool publication_check_generated(const struct publication *publication,
                                 const struct source_table *source, struct error *error);

/* Marks the generated columns that pgoutput does not send as always null in rows, so that a target
 * must generate them itself. */
void publication_adapt(const struct publication *publication, struct inventory *inventory);

/* Statements, for g_free. Add a table only once its identity is usable, or the server refuses the
 * application's updates and deletes. */
char *publication_create_sql(const struct publication *publication, const char *owner);
char *publication_add_sql(const struct publication *publication, const struct source_table *source);

/* Runs that statement, without waiting long for a lock. */
bool publication_add(struct pg *pg, const struct publication *publication,
                     const struct source_table *source, struct error *error);

typedef struct publication publication_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(publication_handle, publication_free)
