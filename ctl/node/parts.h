/* What node.c and answers.c share. */
#pragma once

#include "ctl/node/host.h"
#include "ctl/node/node.h"

struct node {
    struct host host;
    struct health *health;
    char *instance; /* Differs at each start, so that a ticket is never taken for another's. */
    atomic_bool started;
    _Atomic uint64_t restart_grace; /* 0 unless a restart is ordered. */
    atomic_bool hands_over;
    struct instance *mirroring;
    struct waker *owner;
    json_t *digests; /* Of its configuration. */
    struct source *source;
    GPtrArray *circles;
    GPtrArray *subscribers;
    GPtrArray *publishers;
    struct steward *steward;
    struct exchange *exchange;
    struct couriers *couriers;
    struct watch *watch;
    int64_t born;
};

/* An exchange_handler, whose context is the node. */
json_t *node_answer(void *context, const json_t *request);
/* A new array of the dials that are paused. */
json_t *node_report_pauses(const struct node *node);
