/* The target's end of the load lane (dataplane/message/load_format.h). One thread, which blocks. */
#pragma once

#include "dataplane/channel/lane.h"
#include "dataplane/message/load_format.h"
#include "dataplane/message/table.h"
#include "dataplane/runtime/health.h"
#include "store/topology/topology.h"

struct surveyor {
    struct lane *lane;
    const struct halt *halt;
    const char *source;
    struct health *health; /* Shows what the source is waiting for. */
    uint64_t request;
    uint32_t culprit; /* After a failure of the source: the table at fault, as in LOAD_FAILED. */
};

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
};

/* Waits a little for a lane that is not open, and then fails. With a snapshot, the source holds it
 * until a copy has ended, or until `surveyor_cancel`. */
struct survey *surveyor_ask(struct surveyor *surveyor, bool with_snapshot, struct error *error);

/* NULL is allowed. */
void survey_free(struct survey *survey);

bool surveyor_send(struct surveyor *surveyor, enum load_step step, struct slice content,
                   struct error *error);

/* The next answer to the current request; `*holder` owns its content. The source's own failure is
 * returned as ours. */
bool surveyor_receive(struct surveyor *surveyor, struct load_message *answer,
                      struct message **holder, struct error *error);

void surveyor_cancel(struct surveyor *surveyor);

typedef struct survey survey_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(survey_handle, survey_free)
