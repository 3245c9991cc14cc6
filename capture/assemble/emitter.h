/* Walks a committed transaction in WAL order, a bounded step at a time: catalog changes move the
 * mirror's logical layer, and each row is decoded as that then stands. Table locks keep other
 * transactions from changing a table's layout in between, so DDL among rows needs nothing more. */
#pragma once

#include "capture/assemble/merge.h"
#include "capture/catalog/mirror.h"
#include "capture/catalog/relation.h"
#include "dataplane/message/log_writer.h"

struct emitter;

/* All borrowed. `describes` is as for notices_new, and `published` as in struct asides. */
struct emitter *emitter_new(struct mirror *mirror, struct relations *relations,
                            struct log_writer *log, bool describes,
                            const struct selection *const *published);

/* NULL is allowed. */
void emitter_free(struct emitter *emitter);

/* Borrows all until it is done. `ignored` is why its rows are left out, or NULL. A transaction that
 * the log holds already only moves the mirror. */
void emitter_begin(struct emitter *emitter, struct merge *merge,
                   const struct transaction *transaction, const char *ignored);

/* Returns early when the log has a message to take. After a failure the transaction is abandoned,
 * the mirror is part-way through it, and neither may be used again. */
bool emitter_step(struct emitter *emitter, bool *done, struct error *error);

struct emitted {
    uint64_t transactions; /* That had rows. */
    uint64_t rows;
    uint64_t ignored; /* Transactions. */
    uint64_t largest; /* The most rows in one. */
    /* Only a decoder knows these: the transactions that went to disk, and what the open ones hold.
     */
    uint64_t spilled;
    uint64_t memory;
};

struct emitted emitter_totals(const struct emitter *emitter);
