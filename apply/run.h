/* One run of apply: from a position until something halts it. Part of apply.c, which
 * hands runs between the owner's thread and the stage's. */
#pragma once

#include "apply/apply.h"

struct run;

/* Takes over the first agent. The options and the counters are borrowed. */
struct run *run_new(const struct apply_options *options, struct apply_counters *counters,
                    struct agent *agent, const struct apply_terms *terms);
void run_free(struct run *run);

unsigned run_poll(struct run *run, uint64_t now);
void run_rest(struct run *run, struct rest *rest);

/* As in apply.h. Reading stands still while there is a question. */
struct table *run_question(const struct run *run);
void run_answer(struct run *run, struct apply_answer answer);

bool run_wants_agent(const struct run *run);
void run_hire(struct run *run, struct agent *agent, uint64_t now);

/* Whether the run has halted. If so, moves the outcome out. */
bool run_take_outcome(struct run *run, struct apply_outcome *outcome);
