/* The conductor takes a move of the writing role (ctl/procedure/move.h) through its steps. It runs
 * in the command's own process, since the nodes start again on the way, and keeps nothing that they
 * do not have. It reaches them through any that runs on this machine, and asks them for duties
 * (ctl/duty/). */
#pragma once

#include "ctl/config/config.h"
#include "dataplane/runtime/halt.h"

/* What the operator has asked for. All borrowed. */
struct wishes {
    const char *to; /* Nodes, with commas between. This and the next two may be NULL. */
    const char *subscription;
    const char *accept;
    enum move_kind way; /* Of a switchback; MOVE_NONE for the usual one. */
    double timeout;     /* In seconds; negative for the usual. */
    bool forces;
    bool stays;
    bool aborts;
    bool skips_hooks;
    bool is_dry;
    /* Asks whether to go ahead, once the plan is shown. NULL goes ahead. */
    bool (*ask)(const struct halt *halt, struct error *error);
};

/* Each is a command. `config` has any courses, and the report and the text are to be added to. */
bool conduct_switchover(const struct config *config, const struct wishes *wishes, json_t *report,
                        GString *text, struct error *error);
bool conduct_failover(const struct config *config, const struct wishes *wishes, json_t *report,
                      GString *text, struct error *error);
bool conduct_switchback(const struct config *config, const struct wishes *wishes, json_t *report,
                        GString *text, struct error *error);

/* The node is `wishes->to`. */
bool conduct_forget(const struct config *config, const struct wishes *wishes, json_t *report,
                    GString *text, struct error *error);

struct stranded_order {
    const char *subscription; /* Or NULL. */
    uint64_t after;
    uint64_t limit;
    bool as_sql;
};

bool conduct_stranded(const struct config *config, const struct stranded_order *order,
                      json_t *report, GString *text, struct error *error);
