/* A publication's part on one node: a thread that reads the publication's queue, and writes events
 * to its sink.
 *
 * Every node has one for each publication, since it may become the source. After a switchover the
 * old source's finishes its queue, and the new one's waits for that, so that no sink holds up the
 * move and no event overtakes another. */
#pragma once

#include "ctl/config/publications.h"
#include "ctl/node/source.h"

#define PUBLISHER_QUEUE "publish-" /* And the publication's name. */

/* All borrowed. */
struct publisher_options {
    struct host *host;
    const struct publication_config *publication;
    struct source *source; /* The node's, or NULL. */
    /* A new reference to that node's brief report, or NULL. It may block. */
    json_t *(*ask)(void *context, const struct node_config *whom);
    void *context;
};

struct publisher;

struct publisher *publisher_new(const struct publisher_options *options, struct error *error);

/* Once set-up is done: the first before the source starts, and the second after. */
bool publisher_prepare(struct publisher *publisher, struct error *error);
void publisher_start(struct publisher *publisher);

/* About once a second, on the thread that started it. */
void publisher_tend(struct publisher *publisher);

/* After the halt is raised and the runners have stopped. Free it before the source. */
void publisher_stop(struct publisher *publisher);
void publisher_free(void *publisher);

/* Any thread: has it look at its pause, and try again if an error has stopped it. */
void publisher_hurry(struct publisher *publisher);

/* Any thread. False while it is paused and may still write. */
bool publisher_is_resting(const struct publisher *publisher);

/* Any thread. Adds to `problems`. Its "state" is "away" on a node that has nothing to publish. */
json_t *publisher_report(struct publisher *publisher, json_t *problems);

/* For one that has left the file: has the next start delete what it has stored. */
bool publisher_order_retirement(const struct site *site, const char *publication,
                                struct error *error);

/* At each start: does that, and sets aside any other that is not configured. */
bool publishers_retire_others(const struct site *site, struct error *error);
