/* An image: the source's facts (store/schema/facts.h) as of one snapshot, with the statements that
 * create what the target lacks. One thread, which blocks. */
#pragma once

#include "ctl/config/config.h"
#include "ctl/node/target/survey.h"
#include "store/control/roster.h"

/* Its members are borrowed from `answer`. */
struct image {
    json_t *answer;
    json_t *facts; /* As capture/schema/scope.h gives them. */
    json_t *statements;
    const char *fault; /* Why some of those are missing, or NULL. */
    uint64_t digest;
    const char *snapshot; /* As pg_current_snapshot prints it. */
    const char *database; /* Whose keys they are. */
    int version;
    bool has_exact_log; /* The log has every alteration in its place. */
    uint64_t position;  /* Past all that it shows, if it was marked. */
};

enum image_kind {
    IMAGE_TO_APPLY,
    IMAGE_OUTLINE, /* It waits for no table's lock, and has statements for no table. */
    IMAGE_TO_COMPARE,
};

/* `pg` is the target's. Without `creates`, it has no statements. */
struct image *image_fetch(struct surveyor *surveyor, struct pg *pg, const struct progress_key *key,
                          const struct subscription_config *subscription, enum image_kind kind,
                          bool creates, struct error *error);

/* NULL is allowed. */
void image_free(struct image *image);

/* The source's "digest" and, if asked, its "sequences" in batches. A new reference. */
json_t *image_poll(struct surveyor *surveyor, bool with_sequences, struct error *error);

/* 0 on failure. */
uint64_t image_ask_digest(struct surveyor *surveyor, struct error *error);

/* Sends a request (ctl/node/provider/schema.c), which it takes over. */
bool image_request(struct surveyor *surveyor, enum load_step step, json_t *request,
                   struct error *error);

/* The same, and returns the answer as a new reference. */
json_t *image_ask(struct surveyor *surveyor, enum load_step step, json_t *request,
                  struct error *error);

typedef struct image image_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(image_handle, image_free)
