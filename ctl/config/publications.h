/* [publication] sections. */
#pragma once

#include "apply/event/style.h"
#include "apply/sink/file.h"
#include "ctl/config/config.h"

enum sink_kind {
    SINK_FILE,
    SINK_OUTPUT,
    SINK_KAFKA,
    SINK_QUEUE
};

struct sink_config {
    enum sink_kind kind;
    char *text;  /* For reports. */
    char *place; /* A file's absolute path, Kafka's brokers, or a queue or a topic. */
    struct rotation rotation;
    char **settings;      /* As in struct kafka_options. */
    struct error problem; /* Why those cannot be used on this machine, if so. */
};

struct publication_config {
    /* What it has in common with a subscription, which is all that capture and set-up go by: its
     * name, source, tables, mappings and reloads. It has no targets. */
    struct subscription_config *flow;
    struct event_style style;
    struct sink_config sink;
    char *tables; /* These two: as the file has them. The second may be NULL. */
    char *exclude;
    bool begins_with_snapshot;
    uint64_t heartbeat; /* 0 for none. */
    char *take_over;    /* A slot's name, or NULL. */

    /* The subscription whose writing role it moves with, or NULL. Its source is then that one's. */
    const struct subscription_config *follows;
    char *named_source; /* These three: as the file has it. */
    const struct subscription_config *named_follows;
    bool stays; /* It follows none, whatever moves. */
    const struct node_config
        *heir; /* It captures already, for a move that is under way; or NULL. */
};

/* Borrowed. The error suggests the nearest name. */
const struct publication_config *config_publication(const struct config *config, const char *name,
                                                    struct error *error);

/* Once the subscriptions have their courses. */
void publications_follow_courses(struct config *config);

/* Untyped, to serve as the release function of GLib containers. */
void publication_config_free(void *publication);
