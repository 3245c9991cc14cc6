/* The configuration: one file that describes every node. Its failures are all ERROR_USAGE, and name
 * the file and the line. */
#pragma once

#include <jansson.h>

#include "apply/conflict/policy.h"
#include "capture/filter/mapping.h"
#include "capture/log_plan.h"
#include "ctl/config/access.h"
#include "ctl/config/instances.h"
#include "ctl/config/monitoring.h"
#include "dataplane/message/packer.h"
#include "dataplane/port/kernel.h"
#include "store/topology/course.h"
#include "store/topology/topology.h"

enum {
    AGENT_LIMIT = 32,
    LEAST_APPLY_MEMORY = 16 << 20
};

struct node_config {
    char *name;
    char *database;                /* A secret's form. NULL also for one that only has queues. */
    struct error database_problem; /* Why `database` cannot be used on this machine, if so. */
    char *data_dir;                /* Absolute. */
    char *address;                 /* This and the next four may be NULL. */
    char *listen;                  /* With a port. */
    char *device;
    char *gateway;
    char *netmask;
    enum compression compression; /* Of its links, both ways. */
    GArray *cores;                /* Of int. Empty to share the machine. */
    uint64_t queue_limit;
    uint64_t retain;         /* How long its queues keep what is delivered. */
    uint64_t capture_memory; /* What open transactions may hold before they spill to disk. */
    enum log_source log;
    char *publication; /* This and the slot are the user's own, for pgoutput, or NULL. */
    char *slot;
    char **promotable;         /* As in struct database. */
    char *pg_dump;             /* Absolute, or NULL. */
    uint64_t max_retained_wal; /* 0 for no limit. */
    bool waits_for_slow_targets;
    struct http_config http;
    char *certificate; /* These two: absolute, or NULL. */
    char *private_key;
    struct grants grants; /* What the other nodes let it do. */
    GPtrArray *instances; /* Its own comes first. */
    unsigned instance;    /* The one whose settings these are. */
};

static inline bool node_has_database(const struct node_config *node)
{
    return node->database != NULL || node->database_problem.kind != ERROR_NONE;
}

enum first_load {
    FIRST_LOAD_AUTO,
    FIRST_LOAD_MANUAL,
    FIRST_LOAD_NONE
};

enum ddl_policy {
    DDL_APPLY,
    DDL_STOP,
    DDL_IGNORE
};

/* One where several nodes write is followed by a return for each of its targets: a subscription
 * named NAME@NODE that takes that node's writes to all the others, and has no loads or schema
 * changes of its own. The first is their lead. */
struct subscription_config {
    char *name;
    /* NULL unless it is only the flow of that (publications.h). */
    const struct publication_config *publication;
    /* NULL unless it is a return, which borrows all from this but its name and its targets. */
    const struct subscription_config *lead;
    const struct node_config *source;
    GPtrArray *targets; /* Of struct node_config. */
    struct selection *selection;
    struct mappings mappings;
    char *definition; /* Those two as text, which both ends must agree on. */
    enum first_load load;
    unsigned load_workers;
    unsigned load_lanes;    /* No fewer, and the same on every machine. */
    uint64_t load_rate;     /* In bytes a second; 0 for no limit. */
    uint64_t snapshot_life; /* 0 for no limit. */
    bool manual_reload;
    enum ddl_policy ddl;
    json_t *owners;  /* From the source's roles to the target's, or NULL. */
    char **accepted; /* The names of objects that may differ, or NULL. */
    struct conflict_policy policy;
    const struct node_config *winner; /* Or NULL. */
    unsigned stripes;                 /* The step of its sequences, where several nodes write. */
    uint64_t delay;                   /* How far its targets are kept behind. */
    unsigned agents;                  /* The most connections that apply writes on at once. */
    uint64_t apply_memory; /* Roughly the most that one target's batches in flight may take. */
    bool fences_targets;
    unsigned sequence_margin;

    /* The rest is what ctl/config/courses.h makes of its course. */
    struct course course;
    const struct node_config *kept_for; /* It has an outlet, but is no target. Or NULL. */
    /* Copies with the same name, each for a node that captures although it is not the source. They
     * borrow as a return does. */
    GPtrArray *reserves;
};

enum hook {
    HOOK_PAUSE,
    HOOK_POINT,
    HOOK_RESUME,
    HOOK_COUNT
};

/* Their keys. */
extern const char *const hook_names[HOOK_COUNT];

struct hook_config {
    char *command;        /* Or NULL. */
    struct error problem; /* Why it cannot be used on this machine, if so. */
};

struct config {
    char *path;
    char *text;
    char *cluster;
    enum transport transport;
    char *key_file; /* These three: absolute, or NULL. */
    char *authority;
    char *revoked;
    GPtrArray *nodes;
    GPtrArray *subscriptions;
    GPtrArray *publications;
    struct broker_rules broker;
    GPtrArray *access;   /* Of struct access_config. */
    GPtrArray *sections; /* As they were read (sections.h). */
    char **overrides;    /* From --set, or NULL. */
    struct etcd_config etcd;
    struct monitoring_config monitoring;
    struct alerts_config alerts;
    struct hook_config hooks[HOOK_COUNT];
};

/* `given` if it is not NULL, else $TAILRACE_CONFIG, else the first of the usual places that has a
 * file, else NULL. Borrowed. */
const char *config_find(const char *given);

struct config *config_load(const char *path, struct error *error);

/* Relative paths in the text start from the folder of `path`, which need not exist. */
struct config *config_parse(const char *path, const char *text, struct error *error);

/* Takes over the configuration, and returns it with those assignments (sections.h). Either may be
 * NULL. */
struct config *config_override(struct config *config, char **overrides, struct error *error);

/* The file as it is now, with the overrides and instances of that one. */
struct config *config_reload(const struct config *config, struct error *error);

/* Another from the same text, with the file's own directions. */
struct config *config_copy(const struct config *config, struct error *error);

/* NULL is allowed. */
void config_free(struct config *config);

/* Borrowed. A mirror's name means its node. The error suggests the nearest name. */
const struct node_config *config_node(const struct config *config, const char *name,
                                      struct error *error);

const struct subscription_config *config_subscription(const struct config *config, const char *name,
                                                      struct error *error);

/* The subscriptions, their reserves and the publications' flows that the node captures for.
 * Borrowed, in an array for g_ptr_array_unref. */
GPtrArray *config_captures(const struct config *config, const struct node_config *node);

/* Its targets, and the node that it is kept for. Likewise. */
GPtrArray *subscription_receivers(const struct subscription_config *subscription);

/* A set of enum role. */
unsigned config_roles(const struct config *config, const struct node_config *node);

bool subscription_has_target(const struct subscription_config *subscription,
                             const struct node_config *node);
/* As its source or as a target. */
bool subscription_has_node(const struct subscription_config *subscription,
                           const struct node_config *node);

static inline const struct subscription_config *
subscription_lead(const struct subscription_config *subscription)
{
    return subscription->lead != NULL ? subscription->lead : subscription;
}

static inline const char *subscription_noun(const struct subscription_config *subscription)
{
    return subscription->publication != NULL ? "publication" : "subscription";
}

/* As in the file. Static. */
const char *mode_name(enum mode mode);

/* For g_free. */
char *subscription_name_return(const struct subscription_config *lead,
                               const struct node_config *node);

/* Whether a user who types that name means it, as with the name of its lead. */
bool subscription_answers_to(const struct subscription_config *subscription, const char *name);

/* For a lead or a return: the names of the nodes that write, but for that one. For g_free, which
 * leaves the names. */
const char **subscription_other_writers(const struct subscription_config *subscription,
                                        const struct node_config *node);

/* Whether Tailrace makes the table's schema changes on the targets. */
bool subscription_follows(const struct subscription_config *subscription,
                          const struct table *table);

/* Makes one of its targets the source, and the source a target. False if it has no such target. */
bool subscription_turn(struct subscription_config *subscription, const char *source);

typedef struct config config_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(config_handle, config_free)
