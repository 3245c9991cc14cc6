/* The database's rows and transactions. For database.c. */
#pragma once

#include "tests/simulation/program/database.h"

/* Zeroed but for its `undo`, it has done nothing. */
struct local_transaction {
    GArray *undo;
    unsigned savepoint; /* In that. */
    uint64_t events;    /* The sum of its inserts' hashes. */
    uint64_t saved_events;
    struct local_transaction *awaited;

    /* Of the statement that is running. */
    bool running;
    uint64_t snapshot;
    unsigned next_row;
};

/* All that is committed. */
struct contents {
    struct row rows[KEYED_TABLE_COUNT][KEY_COUNT];
    uint64_t events;
    struct progress_row progress;
};

struct contents *storage_contents(void);
uint64_t storage_digest(void);
GArray *storage_new_undo(void);

/* Goes on with an order on rows. False if it has to wait for `transaction->awaited`. */
bool storage_execute(struct local_transaction *transaction, struct order *order);

void storage_save(struct local_transaction *transaction);

/* To the savepoint, or else to the start. */
void storage_roll_back(struct local_transaction *transaction, bool to_savepoint);

/* Returns whether it moved the position. */
bool storage_commit(struct local_transaction *transaction);
