/* A circle: one node's part in a subscription where several nodes write. It ties together the
 * streams that reach the node, one from each of the others (ctl/config/config.h), and among peers
 * it owns the peerage and commits its barriers.
 *
 * Tables are loaded from the lead, whose copy holds the other nodes' writes too. So a load has
 * "needs": how far the lead must have applied each of those streams. Among peers, every stream into
 * this node stands still while it copies, and then passes over what the copy's cut covers.
 *
 * Any thread may call. Those that take an error may block. */
#pragma once

#include "apply/peer/seat.h"
#include "capture/capture.h"
#include "ctl/node/host.h"

/* All borrowed. */
struct circle_options {
    struct host *host;
    const struct subscription_config *lead;
    struct capture *capture;
    struct runner *runner;    /* Capture's. */
    const char *const *peers; /* As from host_peers_ever, among peers. */
    /* A new reference to any node's brief report, or NULL. */
    json_t *(*ask)(void *context, const struct node_config *whom);
    void *context;
};

/* Adds its stage to the runner. */
struct circle *circle_new(const struct circle_options *options, struct error *error);

/* As for a source (ctl/node/source.h). The last is untyped, for GLib's containers. */
void circle_start(struct circle *circle);
void circle_stop(struct circle *circle);
void circle_free(void *circle);

/* A new object, or NULL unless among peers. Adds to `problems`. */
json_t *circle_report(struct circle *circle, json_t *problems);

/* Whether a copy holds the writes of a third node. NULL is allowed. */
bool circle_has_cuts(const struct circle *circle);

/* ---- For the streams that reach it ---- */

struct inflow {
    /* The subscriber's. */
    const struct subscription_config *subscription;
    struct waker *owner;
    const struct counter *position; /* All up to here is visible. */
    _Atomic uint64_t still_for;     /* The last hold that it has obeyed. */

    struct seat *seat; /* NULL unless among peers. */
};

/* Before the start. The circle owns the result, whose position is for the caller to set. */
struct inflow *circle_join(struct circle *circle, const struct subscription_config *subscription,
                           struct queue *queue, struct waker *stages, struct waker *owner);

/* The hold that is on, or 0. NULL is allowed. */
uint64_t circle_current_hold(const struct circle *circle);

/* What the returns need to know of the lead's tables. They start again when it changes. */
struct circle_tables {
    uint64_t edition;
    bool are_whole; /* None awaits a load, so foreign keys can be checked. */
};

void circle_show_tables(struct circle *circle, struct circle_tables tables);
struct circle_tables circle_tables(struct circle *circle);

/* From now on this node's writes are sent to the others, if they are not yet. Those of a manual
 * load must be over. */
bool circle_open(struct circle *circle, struct pg *pg, struct error *error);
bool circle_is_open(const struct circle *circle);

/* Fails if that takes more than a moment. */
bool circle_await_opening(struct circle *circle, uint64_t *position, struct error *error);

/* ---- For a load into it ---- */

/* Makes sure that capture here misses no write to the tables from now on. */
bool circle_prepare_tables(struct circle *circle, struct pg *pg, struct error *error);

/* A new reference. A load that `replaces` rows needs the lead to have this node's own writes too.
 */
json_t *circle_list_needs(struct circle *circle, struct pg *pg, bool replaces, struct error *error);

/* Among peers: stops every stream until the release, and brings the needs up to date. */
bool circle_hold(struct circle *circle, json_t *needs, struct error *error);

/* Whether or not a hold is on. NULL is allowed. */
void circle_release(struct circle *circle);

/* Among peers: every later write here gets a higher version than that. */
bool circle_raise_floor(struct circle *circle, struct pg *pg, uint64_t floor, struct error *error);

/* ---- For a load from it ---- */

/* Fails if that takes more than a moment. Otherwise fills in the cut as it is just now. */
bool circle_meet_needs(struct circle *circle, const json_t *needs, json_t *cut,
                       struct error *error);

/* Brings the cut up to the snapshot that has been taken since. */
bool circle_complete_cut(struct circle *circle, struct pg *snapshot, uint64_t position, json_t *cut,
                         struct error *error);
