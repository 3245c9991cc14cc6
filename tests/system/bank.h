/* A bank: pgbench's TPC-B on a source, with unique values that change hands, replicated by eight
 * agents. A thread reads the target throughout, and aborts on a state that the source never had. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "tests/system/shop.h"

enum {
    SUMS_BETWEEN_KILLS = 3
};

struct bank {
    struct server *source_server, *target_server;
    const char *source, *target;
    struct cluster *cluster;
    struct child *pgbench;
    const char *script;
    GRand *random;

    pthread_t sampler;
    atomic_bool done;
    atomic_uint sums; /* Samples whose sum differed from the one before. */
};

/* pgbench and the reader are started, and the cluster is not. */
void bank_open(struct bank *bank, enum layout layout, int version);

/* Requires equal copies, and that the reader saw so many different states. */
void bank_close(struct bank *bank, unsigned sums_at_least);

void bank_start_pgbench(struct bank *bank);

/* Until the reader has seen SUMS_BETWEEN_KILLS more. */
void bank_await_new_sums(struct bank *bank);
