/* The target's end of the load lane (dataplane/message/load_format.h). One thread, which blocks. */
#pragma once

#include <jansson.h>

#include "ctl/node/host.h"
#include "dataplane/channel/lane.h"
#include "dataplane/message/load_format.h"
#include "dataplane/message/table.h"
#include "dataplane/runtime/health.h"
#include "store/topology/topology.h"

struct surveyor {
    struct lane *lane;
    const struct halt *halt;
    const char *source;
    struct health *health;           /* Shows what the source is waiting for. */
    void (*on_delay)(void *context); /* Called then too. May be NULL. */
    void *delay_context;
    uint64_t request;
    struct buffer draft;
    uint64_t received; /* In bytes, ever. */
    /* After a failure: whether it is the source's, and if so the table at fault, as in LOAD_FAILED.
     */
    bool source_failed;
    uint32_t culprit;
};

/* On the subscription's lane of that kind to its source. All is borrowed, and the waker is that of
 * the thread which is to use it. */
struct surveyor surveyor_open(const struct host *host,
                              const struct subscription_config *subscription, const char *kind,
                              struct health *health, struct waker *waker);

/* What a source says that it has. */
struct survey {
    GPtrArray *tables;    /* Of struct table. */
    GPtrArray *labels;    /* Theirs, in the same order. */
    GHashTable *by_label; /* Of struct table. */
    GHashTable *faults;   /* By label, the struct error of each that the source cannot give. */
    struct stream stream;
    char *identity; /* Of the source's log. */
    uint64_t generation;
    uint64_t position; /* Of the snapshot; 0 without one. */
    char *definition;
    bool has_exact_log;
    uint64_t opening; /* For a return: where a target that has none of it begins. */
    json_t *cut;      /* As in store/control/cuts.h, if the request had needs. */
    uint64_t clock;   /* With that, among peers: no write in the snapshot has a higher version. */
};

/* Waits a little for a lane that is not open, and then fails. With a snapshot, the source holds it
 * until the next survey, or `surveyor_cancel`. */
struct survey *surveyor_ask(struct surveyor *surveyor, bool with_snapshot, struct error *error);

/* The same, for a load where several nodes write (ctl/node/circle/circle.h). `needs` may be NULL.
 */
struct survey *surveyor_ask_for(struct surveyor *surveyor, bool with_snapshot, const json_t *needs,
                                struct error *error);

/* NULL is allowed. */
void survey_free(struct survey *survey);

/* Begins a request about the snapshot at that position. Append the rest, and then send it. */
struct buffer *surveyor_draft(struct surveyor *surveyor, uint64_t position);
void surveyor_put_table(struct buffer *request, uint32_t index, struct slice wanted);
bool surveyor_request(struct surveyor *surveyor, enum load_step step, struct error *error);

struct fetch {
    uint64_t position;
    uint32_t index;
    struct slice wanted;
    bool as_lines;
};

/* Requests the rows in at most PLACE_LIMIT places. */
bool surveyor_fetch(struct surveyor *surveyor, const struct fetch *fetch, const uint64_t *places,
                    size_t count, struct error *error);

/* Hands on the bytes of the next COPY that the source sends. */
bool surveyor_pour(struct surveyor *surveyor,
                   bool (*take)(void *context, struct slice bytes, struct error *error),
                   void *context, struct error *error);

/* The next answer to the current request; `*holder` owns its content. The source's own failure is
 * returned as ours. */
bool surveyor_receive(struct surveyor *surveyor, struct load_message *answer,
                      struct message **holder, struct error *error);

void surveyor_cancel(struct surveyor *surveyor);

typedef struct survey survey_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(survey_handle, survey_free)
