/* A site: one node's database and data_dir, as every command that touches them needs them. */
#pragma once

#include "capture/log_plan.h"
#include "ctl/config/config.h"
#include "store/pg/pg.h"

struct site {
    const struct config *config;
    const struct node_config *node;
    struct database database; /* Its state is NULL where the data_dir was not opened. */
    char *outline;            /* These three are the database's. */
    atomic_uint favourite;
    _Atomic uint32_t successor;
    unsigned approved;    /* The roles that it has been set up for. */
    struct log_plan plan; /* Its slot is "" until set-up, or `site_name_slot`. */
    bool has_chosen;      /* The plan is the one that set-up stored. */
    bool tries_plan;      /* It is one that `switch-log` would have it take. */
    bool found_slot;      /* Set-up had none to make. */
    unsigned wal_limit;   /* The max_slot_wal_keep_size that set-up is to set, in MB; or 0. */
};

#define SITE_REASON_CONFIGURED "the configuration names it"
#define SITE_REASON_SWITCHED "`tailrace switch-log` has chosen it"

enum site_access {
    SITE_CREATE,   /* Open the data_dir, making it if it is missing. */
    SITE_EXISTING, /* Open it only if it exists. */
    SITE_UNOPENED,
};

/* Opening a data_dir locks it, and applies the directions stored in it to `config`. The config and
 * the halt are borrowed. */
struct site *site_open(struct config *config, const struct node_config *node,
                       enum site_access access, const struct halt *halt, struct error *error);

/* Untyped, to serve as the release function of GLib containers. NULL is allowed. */
void site_close(void *site);

/* Whether its node captures, for a subscription, a publication or a move. */
bool site_is_source(const struct site *site);

/* Whether it has been set up for all that the configuration asks of it. */
bool site_is_approved(const struct site *site);

/* Records that set-up is done: the database, the roles, and each subscription's direction. */
bool site_approve(struct site *site, struct pg *pg, struct error *error);

/* Forgets a source's stream and its set-up, as topology_begin_again does. */
bool site_begin_again(struct site *site, enum beginning beginning, uint64_t position,
                      struct error *error);

/* Stores the direction of each of its subscriptions that has none yet. */
bool site_fix_directions(const struct site *site, struct error *error);

/* Moves a stored plan between `files` and `stream` if the configuration says so, since they share a
 * slot and a checkpoint. Fails for another `publication` or `slot` under pgoutput. */
bool site_follow_config(struct site *site, struct error *error);

/* Fails, with words for a warning, if the file asks for a log source that takes `switch-log`. */
bool site_check_log(const struct site *site, struct error *error);

/* With a slot of its own, and under pgoutput the file's publication if that names one. */
struct log_plan site_plan_for(const struct site *site, enum log_source source, const struct pg *pg);

/* Fills in the plan's slot and publication, unless they are known. */
void site_name_slot(struct site *site, const struct pg *pg);

/* Turns the subscription, with a warning, if the source that the node has stored is not the file's.
 * One that has a course goes by that. */
bool site_impose_source(const struct config *config, const struct node_config *node,
                        struct subscription_config *subscription, const char *source,
                        struct error *error);
/* That, with all that the open data_dir has stored. `node` is the site's, as `config` has it. */
bool site_impose_directions(const struct site *site, struct config *config,
                            const struct node_config *node, struct error *error);

#define SITE_SEND_QUEUE "send"
#define SITE_RECEIVE_QUEUE "receive-" /* And the subscription's name. */

/* The folder of one of its queues, or with NULL of them all, for g_free. */
char *site_queue_directory(const struct site *site, const char *queue);
