/* A provider's parts. For the files of this folder. */
#pragma once

#include "apply/ddl/stripes.h"
#include "capture/snapshot/inventory.h"
#include "ctl/compare/prints.h"
#include "ctl/node/provider/provider.h"
#include "dataplane/runtime/thread.h"

/* A snapshot that a survey has taken. Immutable, and in a g_atomic_rc_box. */
struct offer {
    uint64_t position;
    char *name;
    struct inventory *inventory; /* Mapped. */
};

struct provider {
    struct provider_options options;
    struct board own_board;
    struct thread thread;
    struct waker *waker;
    uint64_t request;
    struct buffer content;
    uint32_t culprit; /* As in LOAD_FAILED. */

    struct pg *snapshot; /* Of its own survey. */
    bool abandoned;      /* The wait for that was given up. */

    struct offer *offer; /* The one that it reads. */
    struct pg *reader;
    struct prints *prints;

    /* For requests about the schema. */
    struct pg *catalogs;
    json_t *facts; /* While that connection holds their snapshot. */
    json_t *sequences;
    uint64_t sequences_digest;
    struct stripe stripe; /* The target's, once it is known. */
};

/* Sends what is in `content`, and empties that. */
bool provider_send(struct provider *provider, enum load_step step, struct error *error);

/* Tells the target what that connection is waiting for, if it is a lock. Returns a connection of
 * its own for the caller to close, or NULL. */
struct pg *provider_explain_delay(struct provider *provider, struct pg *waiting);

void offer_release(struct offer *offer);

/* Ends the snapshot of its own survey, if it has one. */
void provider_withdraw(struct provider *provider);

bool provider_survey(struct provider *provider, struct reader *request, struct error *error);

/* Until the send queue has all up to that position, or sets `*full`. */
bool provider_await_queue(struct provider *provider, uint64_t position, bool *full,
                          struct error *error);

/* For any request about a snapshot. */
bool provider_supply(struct provider *provider, enum load_step step, struct reader *request,
                     struct error *error);

bool provider_describe(struct provider *provider, enum load_step step, struct slice request,
                       struct error *error);

bool provider_hand_over(struct provider *provider, enum load_step step, struct slice request,
                        struct error *error);
