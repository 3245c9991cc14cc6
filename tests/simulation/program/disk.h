/* A machine's disk, as LMDB's writes meet it. They go to a real file in memory, and those that have
 * not been flushed can be taken back. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct disk {
    char *folder;
    GArray *unflushed;
    bool full; /* No file can grow. */

    /* The machine dies when this has been counted down, by its writes and by its other steps. From
     * then on, no write has any effect. With 0 it is not counted. */
    uint64_t steps_left;
    bool dead;
};

void disk_init(struct disk *disk, const char *folder, const char *name);
void disk_clear(struct disk *disk);

/* Whose code runs from now on; NULL for nobody's. */
void disk_enter(struct disk *disk);

/* Counts a step. False if the machine is dead. */
bool disk_step(struct disk *disk);

/* The rest are for while the file is closed. */

/* Any pages that were not flushed may be lost. */
void disk_lose_power(struct disk *disk);

/* NULL if there is no file, or to delete it. */
GBytes *disk_read(const struct disk *disk);
void disk_write(struct disk *disk, GBytes *bytes);

void disk_flip_bit(struct disk *disk);

/* This one also while it is open. */
void disk_truncate(struct disk *disk);
