/* What the files of this folder share. */
#pragma once

#include "ctl/conduct/conductor.h"
#include "ctl/node/report.h"
#include "ctl/procedure/move.h"
#include "dataplane/base/clock.h"

/* One subscription's part in the move. */
struct leg {
    const struct subscription_config *subscription;
    struct course course;
    bool is_new;               /* No node has its move yet. */
    enum move_step resumed_at; /* Or else the step that this command found it at. */
};

struct conductor {
    const struct wishes *wishes;
    struct config *config; /* With the latest courses, as of the last gathering. */
    GHashTable *absent;    /* The names of the nodes that did not answer then, or since. */
    GArray *legs;
    json_t *report; /* Borrowed, as is the text. */
    GString *text;
    uint64_t paused_at; /* 0 unless it holds writes up. */
    uint64_t ticket;    /* For the new legs. */
    bool has_asked;
};

#define UNMERGED_TEXT                                                                          \
    "the stranded transactions have changes that rows do not describe, as to the schema, and " \
    "neither those nor the rows that came with them are merged; `tailrace stranded` lists them"

static inline bool conductor_lacks(const struct conductor *conductor, const char *node)
{
    return g_hash_table_contains(conductor->absent, node);
}

static inline struct leg *leg_at(const struct conductor *conductor, unsigned index)
{
    return &g_array_index(conductor->legs, struct leg, index);
}

/* ---- envoy.c: reaching the nodes ---- */

/* Asks every node for its courses, and begins with no legs. Clear it whatever the result. */
bool conductor_gather(struct conductor *conductor, const struct config *config,
                      struct error *error);
void conductor_clear(struct conductor *conductor);

typedef struct conductor conductor_handle;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(conductor_handle, conductor_clear)

/* Gives a command line to a node on this machine. Its answer is a new reference, whether or not the
 * command has failed. */
json_t *envoy_command(const struct conductor *conductor, const char *line, struct error *error);

/* A duty to ask for. All borrowed, and the last may be NULL. */
struct request {
    const char *node;
    const char *subscription;
    const char *duty;
    const json_t *more;
};

/* Once. The outcome is a new reference. */
json_t *envoy_ask(const struct conductor *conductor, const struct request *request,
                  struct error *error);

/* Again and again, while the failure may pass, saying so if that lasts. It gives up at the
 * deadline, or on a signal to stop. */
json_t *envoy_insist(const struct conductor *conductor, const struct request *request,
                     uint64_t deadline, struct error *error);

/* Between two tries of anything else. False when that would give up. Zeroed memory begins. */
struct patience {
    uint64_t start;
    uint64_t spoke_at;
};
bool envoy_waits(struct patience *patience, uint64_t deadline, struct error *error);

/* While ending at once could leave writes held up, a signal to stop only waits to be asked for. */
void envoy_defer_signals(bool defers);
bool envoy_is_interrupted(void);

/* Gives the node that leg's course. */
bool envoy_store(const struct conductor *conductor, const struct leg *leg, const char *node,
                 uint64_t deadline, struct error *error);

/* Shows it on standard error at once, and adds it to the report's "warnings". */
void conductor_warn(const struct conductor *conductor, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* ---- briefing.c: the plan ---- */

/* Checks the new legs, shows what will be done, and asks. It may settle for a lesser kind of move.
 * With `is_dry` it succeeds if that could go ahead. */
bool briefing_hold(struct conductor *conductor, struct error *error);

/* Fails, with the differences, unless the target's schema is the source's. */
bool briefing_compare_schemas(const struct conductor *conductor, const struct leg *leg,
                              struct error *error);

/* ---- steps.c ---- */

/* As the plan words it, for g_free. */
char *step_describe(const struct course *course, enum move_step step);

/* For the legs that have that step. */
bool step_take(struct conductor *conductor, enum move_step step, struct error *error);

/* Waits for all that the sources of those legs have committed, or of all with STEP_NONE. Returns
 * the marks, by subscription, as a new reference. */
json_t *step_drain(const struct conductor *conductor, enum move_step step, uint64_t deadline,
                   struct error *error);

/* By when a step must be done. */
uint64_t step_deadline(const struct conductor *conductor);

/* ---- performance.c ---- */

/* Takes the legs to the end of their moves, or back. Success is that the first has been done. */
bool performance_run(struct conductor *conductor, struct error *error);

/* Takes them back, or finishes that. */
bool performance_undo(struct conductor *conductor, struct error *error);

/* Gives every node that can be reached the leg's course, and waits for them to have its parts. The
 * source must do so, and with `duty` "tidy" be rid of what is left over. */
bool performance_spread(const struct conductor *conductor, const struct leg *leg, const char *duty,
                        struct error *error);
