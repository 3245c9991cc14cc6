/* One of the sessions that write to the source.
 *
 * All are driven in turn by one thread, and none ever waits for another: a statement that meets a
 * lock fails. So a seed gives the same statements with the same outcomes. No model of the schema is
 * kept, since each session can read from the catalogs what it would see. */
#pragma once

#include "store/pg/pg.h"
#include "tests/capture/differential/tally.h"
#include "tests/support/test.h"

/* What the writers share. All borrowed. */
struct scene {
    struct server *server;
    GRand *random;
    struct tally *tally;
    FILE *script; /* Every statement, and how it ended. */
    bool has_lz4;
    unsigned names; /* The last number that was used in one. */
};

struct writer {
    struct scene *scene;
    unsigned number;
    PGconn *session;
    unsigned depth; /* Its savepoints are s1 to this. */
    uint32_t focus; /* The OID of a table that it prefers, with its partitions, or 0. */
    bool tried_ddl; /* In this transaction, as is the next. */
    bool undid_ddl;
};

/* Something to do. It returns whether it took place. */
struct action {
    const char *name;
    unsigned weight;
    bool (*run)(struct writer *writer);
};

void writer_connect(struct writer *writer);
bool writer_in_transaction(const struct writer *writer);

/* Unless it is in a transaction already. */
void writer_begin(struct writer *writer);

/* To the savepoint at its depth. */
void writer_roll_back_part(struct writer *writer);

/* From 0 to `count` - 1. */
unsigned writer_roll(struct writer *writer, unsigned count);

/* One of a list that ends with NULL. */
const char *writer_choose(struct writer *writer, const char *const *choices);

/* Runs statements that must succeed. */
void writer_run(struct writer *writer, const char *format, ...) SQL_FORMAT(2);

/* Runs statements that the server may refuse, for a lock or a constraint. Then it rolls back to a
 * savepoint, or altogether, and returns NULL. Otherwise the last result is the caller's. */
PGresult *writer_query(struct writer *writer, const char *format, ...) SQL_FORMAT(2);
bool writer_try(struct writer *writer, const char *format, ...) SQL_FORMAT(2);

/* The same, for statements that write to the catalogs. It declines once the transaction may have
 * rolled any back. The server's decoder remembers the command that wrote each catalog row by the
 * row's place, even after a rollback. If the transaction uses that place again, the decoder sees
 * the new row too early, and can fail with "unexpected duplicate for tablespace". */
bool writer_try_ddl(struct writer *writer, const char *format, ...) SQL_FORMAT(2);

/* A table of the workload, as one session sees it. Each has the columns id, tag and doc, and any
 * number named c1, c2 and so on. The strings last until `subject_clear`. */
struct subject {
    const char *oid;
    const char *name;
    const char *parent; /* Of a partition, as is the next. */
    const char *bound;
    const char *key;   /* The columns of its unique index, or "". */
    PGresult *columns; /* The name and type of each numbered one. */
    PGresult *tables;  /* The OID and name of each that it was picked from. */
    PGresult *facts;
};

/* A condition for it: an ordinary table that is captured, and no partition. */
#define CAPTURED_TABLE                                                                  \
    "relkind = 'r' AND NOT relispartition AND relpersistence = 'p' AND relnamespace = " \
    "'public'::regnamespace"

/* The SQL that `subject_pick` needs. */
extern const char subject_definitions[];

/* A random one among those whose row of pg_class meets the condition. False if there is none. */
bool subject_pick(struct subject *subject, struct writer *writer, const char *condition);
void subject_clear(struct subject *subject);

typedef struct subject subject_handle;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(subject_handle, subject_clear)
