/* One instance of a mirrored node, as a running process: the active one, which feeds the others, or
 * a mirror. It keeps its role for the life of the process, which starts again to take another.
 *
 * Life: open, attach, start, stop, free. */
#pragma once

#include "ctl/node/network.h"
#include "ctl/setup/site.h"
#include "store/mirror/tenure.h"

struct instance;

/* Finds its role, and if that is the active one, enters the epoch in the site. All are borrowed.
 * `own_file` is the text of this machine's configuration, and `owner` is woken for a restart. */
struct instance *instance_open(struct site *site, const char *own_file, struct waker *owner,
                               struct error *error);

bool instance_is_active(const struct instance *instance);

/* Once the network has its endpoint, and before that runs. `queues` is the active one's, by name.
 */
bool instance_attach(struct instance *instance, struct network *network, GHashTable *queues,
                     struct error *error);

void instance_start(struct instance *instance);

/* After the site's halt is raised. Saves its new role, if it has one. Unless it `returns` at once,
 * the active one gives up its lease. For these two, NULL is allowed. */
bool instance_stop(struct instance *instance, bool returns, struct error *error);
void instance_free(struct instance *instance);

/* The rest is for any thread. */

bool instance_wants_restart(const struct instance *instance);

/* A new reference, with "name", "epoch", "copy_time" and "instances". Adds to the array `problems`.
 */
json_t *instance_report(struct instance *instance, json_t *problems);

/* For the active one: whether that mirror runs, or might take over if it did. */
bool instance_counts_on(struct instance *instance, unsigned mirror);

/* Has the active one hand over to the mirror of that name, or with NULL to the best. Returns the
 * name, borrowed, once that has taken over. Blocks. */
const char *instance_hand_over(struct instance *instance, const char *name, struct error *error);

/* What a mirror would take over with. */
struct appraisal {
    struct tenure tenure;
    bool is_fresh;  /* By etcd's word. */
    bool has_rival; /* Some instance is active still. */
};

/* These two are for a mirror, and block. */
struct appraisal instance_appraise(struct instance *instance);
uint64_t instance_position(struct instance *instance, const char *queue);

/* Has a mirror take over. Without etcd's consent, that takes `is_forced`. Blocks. */
bool instance_promote(struct instance *instance, bool is_forced, struct error *error);
