/* What the files of the restart state share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "store/lmdb/environment.h"
#include "store/state/state.h"

/* No name sorts before this, and LMDB takes no empty key. */
#define FIRST_NAME slice_of_text(" ")

/* What has been written since the opening, kept only while there are mirrors to tell. */
struct revisions {
    pthread_mutex_t lock; /* Held through each write and each export. */
    GHashTable *written;  /* Serial numbers by name, of the values that it still has. */
    uint64_t last_write;
    _Atomic uint64_t serial;
    struct state_mirrors mirrors;
};

struct state {
    char *directory;
    int lock;
    bool taken;
    struct environment *environment;
    struct revisions revisions;
};

void revisions_open(struct revisions *revisions);
void revisions_close(struct revisions *revisions);

/* `name` is that of the value that the work stores; NULL if it only deletes. */
bool state_write(struct state *state, const char *name, store_work work, void *context,
                 struct error *error);
