/* What the files of an instance share.
 *
 * One thread copies and greets, and blocks on the disk. The other keeps the office, and blocks on
 * etcd, so that an etcd which is away holds up no mirror. */
#pragma once

#include "ctl/ha/instance.h"
#include "ctl/ha/office.h"
#include "dataplane/runtime/thread.h"
#include "store/mirror/feeder.h"
#include "store/mirror/replica.h"

/* Another instance. This one's own place is zeroed. */
struct contact {
    struct link *link;
    struct lane *greetings;
    struct health *health;
    struct feeder *feeder; /* NULL unless this one is active. */
    uint64_t greet_at;
    json_t *own_greeting; /* The last that it was sent. */

    /* With the lock. */
    uint64_t heard_at; /* 0 while the link is down. */
    json_t *greeting;  /* Its last, or NULL. */
};

struct instance {
    struct site *site;
    const char *own_file;
    struct waker *owner;
    bool is_active;
    uint64_t born;
    struct health *health; /* Of its copy. */
    struct health *etcd_health;
    struct contact contacts[INSTANCE_LIMIT];
    atomic_bool has_new_role;

    struct thread copier;
    struct waker *copier_waker;
    struct counter copied_at; /* Its last turn. */
    GPtrArray *lanes;
    pthread_mutex_t replica_lock;
    struct replica *replica; /* NULL if it is active. */

    struct thread officer;
    struct waker *officer_waker;
    pthread_mutex_t office_lock;
    struct office office;

    pthread_mutex_t lock; /* Never held for long. */
    struct tenure tenure; /* Of its data. */
    unsigned fresh;
    unsigned told; /* A bit for the heir that is to take over now. */
    uint64_t told_at;
};

/* The copier's. Returns how much it did. */
unsigned greetings_poll(struct instance *instance, bool is_silent, uint64_t now);

/* Any thread. Fills in INSTANCE_LIMIT of them. */
void greetings_read(struct instance *instance, struct sibling *siblings, uint64_t now);

/* With the office's lock, in a mirror: tells the office what the copy has come to. */
void instance_refresh_tenure(struct instance *instance);

/* With the office's lock, after a step that has given it a new role. */
void instance_change_role(struct instance *instance);

static inline const char *instance_name(const struct instance *instance, unsigned index)
{
    return node_instance(instance->site->node, index)->name;
}
