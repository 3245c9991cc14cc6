/* A binding: how a source table's columns land in its destination (table.h).
 *
 * Values mostly travel in binary, so types must agree. A difference that could change a value in
 * silence, as a narrower numeric would by rounding, is refused like a missing column. */
#pragma once

#include "apply/conflict/policy.h"
#include "dataplane/value/identity.h"
#include "store/pg/pg.h"

struct bound_column {
    char *sql_name;
    uint32_t type;
    uint32_t array_type; /* 0 for a type that is itself an array. */
    bool written;        /* False where the target generates the value. */
    bool key;
    bool always_identity; /* UPDATE cannot set it. */
    /* The operator by which an index can find the value, as SQL; NULL if none should be used. */
    char *equality;
    bool may_be_null; /* Of those that have one. */
    char *base_cast;  /* "::TYPE" for a domain, and otherwise "". */
    char delimiter;   /* Between the type's values in the text of an array. */
    /* Without an array type: "::TYPE", if that only runs the input function on a text; else "". */
    char *text_cast;
    bool has_default;
    bool holds_layout; /* Its type can be judged only by a descriptor that has definitions. */
    bool counter;      /* Among peers, it merges by its deltas. */
};

/* The operator by which to match its value, as SQL. Borrowed. */
static inline const char *bound_column_equality(const struct bound_column *column)
{
    return column->equality != NULL ? column->equality : "OPERATOR(pg_catalog.=)";
}

enum {
    REFERENCE_COLUMN_LIMIT = 32 /* PostgreSQL's own. */
};

/* One end of a foreign key. */
struct reference {
    char *name;
    bool is_parent;
    size_t columns[REFERENCE_COLUMN_LIMIT]; /* This table's. */
    size_t column_count;
    char
        *breach; /* A condition on their values, s.v1 and so on: a child has them, and no parent. */
};

/* What a subscription's policy adds (rules.h). Zeroed memory goes by the key alone. */
struct bound_rules {
    enum conflict_rule rule;
    bool needs_old_rows;
    bool compares;         /* Some changes must find their old values. */
    GPtrArray *references; /* To check, or NULL. */
    bool among_peers;
    bool counts; /* It has counters. */
    struct identity identity;
    /* Takes a row's written columns, and locks the other rows that have one of its unique values.
     * Gives each as JSON, and then its key. NULL if there can be none. */
    char *rivals_sql;
};

struct binding {
    struct table *table;
    char *label; /* The source table's, as qualified_name_text gives it. */
    char *target_label;
    uint32_t oid;                 /* Of the target's table; 0 for a procedure. */
    char *sql_name;               /* Quoted. */
    char *sql_rows;               /* The same, with ONLY where the table has rows of its own. */
    const char *sql_share;        /* The condition that our rows meet there. */
    struct bound_column *columns; /* One for each of the descriptor's. */
    GPtrArray *other_columns;     /* The quoted names of the target's further writable columns. */
    /* A unique index on the target covers exactly the key, so a key finds at most one row. */
    bool by_key;
    /* The further unique constraints on plain columns, each a GArray of those columns' indexes. */
    GPtrArray *uniques;
    /* There is one whose values cannot be known here: an exclusion constraint, or a unique index on
     * an expression, on some rows or partitions, or on a column that the source does not send. */
    bool guarded;
    /* Triggers or rules fire even for the replica role, and must see every change in order. */
    bool observed;
    bool defers; /* Some of those triggers fire at the commit. */
    /* A check calls a user's function, which may read other tables. */
    bool checks_by_function;
    bool overwrites; /* An insert replaces the row that has its key. */
    bool partitioned;
    bool owned;
    bool of_extension; /* Which may have put rows in it. */
    struct bound_rules rules;
};

enum fit {
    FIT_GOOD,
    FIT_MISSING, /* There is no such table. */
    FIT_BAD,     /* The table is there, but cannot take the rows. */
    FIT_UNKNOWN, /* The question could not be asked. */
};

/* Sets `*binding` on FIT_GOOD, and `*error` otherwise. Retains the table. A partition whose
 * schema `is_followed` need not be attached yet. */
enum fit binding_new(struct pg *pg, struct table *table, bool is_followed, struct binding **binding,
                     struct error *error);

/* NULL is allowed. Untyped, to serve as the release function of GLib containers. */
void binding_free(void *binding);

static inline const struct destination *binding_destination(const struct binding *binding)
{
    return &binding->table->shape.destination;
}

/* Whether an update or a delete can find its row without reading the whole table. */
bool binding_finds_by_index(const struct binding *binding);

/* Whether a value can pass from one row to another, so that the order of the rows matters. */
static inline bool binding_has_hand_overs(const struct binding *binding)
{
    return binding->guarded || binding->uniques->len > 0;
}

/* A number that changes when a trigger or a rule starts or stops firing for the replica role, which
 * outdates the bindings. */
bool binding_sum_observers(struct pg *pg, uint64_t *sum, struct error *error);

typedef struct binding binding_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(binding_handle, binding_free)
