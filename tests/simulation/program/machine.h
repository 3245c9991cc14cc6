/* A machine: a disk, and a process with a queue and an endpoint, which may die at any step. */
#pragma once

#include "store/queue/queue.h"
#include "tests/simulation/program/disk.h"
#include "tests/simulation/program/world.h"

struct machine;

/* What the process does besides. */
struct duties {
    void (*start)(struct machine *machine);
    unsigned (*poll)(uint64_t now);
    void (*rest)(uint64_t now, struct rest *rest);
    void (*stop)(void);
};

struct machine {
    const char *name;
    struct node *node;
    const struct duties *duties;
    struct disk disk;
    struct queue *queue; /* NULL while it is down. */
    struct health *health;
    uint64_t queue_due;
    uint64_t disk_busy_until;
    uint64_t disk_latency;
    bool was_full;

    uint64_t starts_at;
    /* What befalls it once it has died, if anything. */
    void (*aftermath)(struct machine *machine);
};

void machine_init(struct machine *machine, unsigned index, const struct duties *duties,
                  const char *folder);
void machine_clear(struct machine *machine);

/* Between two steps of the network: buries a process that has died, or starts one that is due.
 * Returns when to call again. */
uint64_t machine_tend(struct machine *machine);
