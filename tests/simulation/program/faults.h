/* What can go wrong. */
#pragma once

#include "tests/simulation/program/machine.h"

struct scene {
    struct machine east;
    struct machine west;
    bool harsh; /* Stored data may be destroyed. */

    /* A backup of the source's whole machine. */
    uint64_t backup_position; /* 0 until it is taken. */
    GBytes *backup_queue;
    bool went_back;
};

/* One at random. Most last until they are drawn again, or until `faults_end`. */
void faults_inject(struct scene *scene);
void faults_end(struct scene *scene);
