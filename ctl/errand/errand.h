/* Errands: the commands that each node does for itself, whether it is running or not. A node gives
 * a list of items, and the command joins the nodes' lists. */
#pragma once

#include "ctl/node/node.h"

/* All borrowed. */
struct errand {
    const struct errand_kind *kind;
    const char *words[2]; /* What follows the verb; "" where there is less. */
    uint64_t after;       /* --after, or the last position in a plan that it keeps to; or 0. */
    uint64_t limit;
    const char *subscription; /* --subscription, or "". */
    bool all;
    bool sql;
    bool narrowed;  /* To one node. Only `check` is told. */
    bool confirmed; /* Without this, one that has a plan only lists what it would do. */

    const struct site *site;
    struct node *node; /* NULL if it is stopped. */
    json_t *items;
};

#define ANY_ROLE (ROLE_SOURCE | ROLE_TARGET)

enum errand_need {
    NEEDS_DATABASE,
    NEEDS_DATA_DIR,
    NEEDS_RUNNING_NODE
};

struct errand_kind {
    const char *command;
    const char *verb; /* "" for the command alone. */
    const char *list; /* The report's member. */
    unsigned least_words;
    unsigned most_words;
    unsigned roles; /* Of the nodes that it is for. ANY_ROLE includes any that has queues. */
    bool spares_named_node; /* Its first word is one that it is about, and not for. */
    bool of_merges;         /* It is also for both ends of a switchback, whatever their roles. */
    enum errand_need need;
    unsigned variant;  /* For `perform`. */
    const char *plan;  /* The heading under which the user is asked; NULL if there is no need. */
    const char *done;  /* And the one for afterwards. */
    const char *empty; /* What to say if there are no items. */
    /* It goes no further than the last position in its plan, though apply may have moved on while
     * the user was asked. */
    bool keeps_to_plan;
    bool needs_items;  /* Having none is a failure. */
    bool takes_folder; /* Its second word is one, which the command line makes absolute. */

    /* Whether the words make sense, before any node is asked. May be NULL. */
    bool (*check)(const struct errand *errand, const struct config *config, struct error *error);
    /* Blocks. An item's "problem" fails the command, once all are shown. */
    bool (*perform)(const struct errand *errand, struct error *error);
    /* The next two may be NULL. Once all nodes' items are there, whether they make a success. */
    bool (*judge)(const json_t *items, struct error *error);
    /* For a plan that is as costly as the work, and so is left out with --yes: whether the user has
     * anything to be asked about. */
    bool (*has_work)(const json_t *items);
    void (*render)(const json_t *items, GString *text);
};

/* Each list ends with a zeroed kind. */
extern const struct errand_kind dial_errands[], queue_errands[], exception_errands[],
    skip_errands[], compare_errands[], schema_errands[], log_errands[], reconfigure_errands[],
    history_errands[], bundle_errands[], realign_errands[], snapshot_errands[], post_errands[],
    switch_log_errands[];

/* `words` follow the command, and end with NULL. Fills in the kind and the words. */
bool errand_parse(const char *command, const char *const *words, struct errand *errand,
                  struct error *error);

/* In a running node: has any node do it, and adds what that gives to the errand's items. Blocks. */
bool errand_send(struct node *node, const struct node_config *whom, const struct errand *errand,
                 struct error *error);

/* Under that: gives another node the borrowed request, which has an "id", and returns its outcome
 * as a new reference. */
json_t *errand_deliver(struct node *node, const struct node_config *whom, json_t *request,
                       struct error *error);

enum {
    /* Half of what a link carries in one message. */
    OUTCOME_SIZE_LIMIT = MESSAGE_SIZE_LIMIT / 2
};

/* Of items that each list the patterns that they found "unmatched": fails if one is in them all. */
bool errand_check_matched(const json_t *items, struct error *error);

/* For `check`: fails if there are several sources, and -n names none. */
bool errand_require_one_source(const struct errand *errand, const struct config *config,
                               struct error *error);

/* An errand_runner. The outcome has "items", and "error" if it failed. */
json_t *errand_serve(void *node, const json_t *request);

/* Whether the node has a part in that kind. */
bool errand_concerns(const struct errand_kind *kind, const struct config *config,
                     const struct node_config *node);

/* Whether the node is a target of it, and --subscription names no other. */
bool errand_is_for(const struct errand *errand, const struct subscription_config *subscription);

/* Takes over the item, and gives it the node's name. */
void errand_add(const struct errand *errand, json_t *item);

/* The node's, for g_ptr_array_unref. */
GPtrArray *errand_dials(const struct errand *errand, struct error *error);

/* The names of a node's queues in order, for g_ptr_array_unref. `node` is NULL if it is stopped. */
GPtrArray *errand_queue_names(const struct site *site, struct node *node);

/* Gives a borrowed order (ctl/node/target/orders.h) to a subscriber of `target`, and returns its
 * outcome as a new reference. */
json_t *errand_give_order(struct node *node, const struct node_config *target, json_t *order,
                          struct error *error);
