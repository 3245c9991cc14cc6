/* Putting one node's backup (manifest.h) in place of its data_dir. */
#pragma once

#include "ctl/backup/manifest.h"
#include "ctl/setup/site.h"

struct restoration {
    struct site *site; /* Its data_dir is not opened through this. */
    char *folder;
    json_t *manifest;
    struct state *state; /* Holds the data_dir's lock. NULL while there is no data_dir. */

    json_t *old_courses;  /* The backup's. */
    json_t *courses;      /* The latest that can be found. */
    struct error silence; /* Why the node's database could not be asked for its own, if so. */
};

/* Reads all of the backup, and checks that it is the node's, whole, and has room. It locks a
 * data_dir that is there, and changes nothing. The config is borrowed. */
struct restoration *restoration_open(struct config *config, const struct node_config *node,
                                     const char *folder, struct error *error);

/* If it is cut short, the node has its old data_dir or as good as none, and it can be run again. */
bool restoration_perform(struct restoration *restoration, struct error *error);

/* Untyped, to serve as the release function of GLib containers. */
void restoration_close(void *item);
