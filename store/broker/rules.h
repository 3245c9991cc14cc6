/* What the configuration says of application queues and topics, as a broker goes by it. The names
 * of those are in lower case. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* After a queue's name, for the dead-letter queue that it has unless it names another. */
#define DEAD_LETTER_SUFFIX ".dead"

/* What a client or a node may do. Each is a list of patterns in lower case, which ends with NULL.
 */
struct grants {
    char **commands;
    char **puts;
    char **gets;
};

bool grants_cover(char *const *patterns, const char *name);
void grants_clear(struct grants *grants);

struct host_rules {
    char *node;
    unsigned weight;
    unsigned priority; /* The highest comes first. */
};

enum trigger_kind {
    TRIGGER_FIRST,
    TRIGGER_EVERY,
    TRIGGER_DEPTH
};

struct queue_rules {
    char *name;
    GArray *hosts;      /* Of struct host_rules. */
    uint64_t max_depth; /* Of each instance. */
    uint64_t max_size;
    bool is_exclusive;

    char *dead_letter;      /* NULL if it is some queue's own, and so keeps what fails. */
    unsigned backout_limit; /* 0 for none. */
    uint64_t retry_delay;   /* These two: in the units of clock_now, or 0. */
    uint64_t expiry;
    bool keeps_expired;

    char *trigger; /* A command, or NULL. */
    enum trigger_kind trigger_kind;
    uint64_t trigger_depth;
};

struct topic_rules {
    char *name;
    char **subscribers; /* Queues. */
    char **publishers;  /* Nodes. */
};

/* Zeroed memory is not valid; see broker_rules_new. */
struct broker_rules {
    GPtrArray *queues;
    GPtrArray *topics;
};

struct broker_rules broker_rules_new(void);
void broker_rules_clear(struct broker_rules *rules);

/* An empty one, which the rules own. */
struct queue_rules *rules_add_queue(struct broker_rules *rules, const char *name);

/* These three are borrowed, or NULL. The name may be in any case. */
const struct queue_rules *rules_find_queue(const struct broker_rules *rules, const char *name);
const struct topic_rules *rules_find_topic(const struct broker_rules *rules, const char *name);
struct host_rules *rules_find_host(const struct queue_rules *queue, const char *node);
