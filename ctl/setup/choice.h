/* The choice among the log sources. */
#pragma once

#include "ctl/setup/inspection.h"

/* What bears on the choice. */
struct circumstances {
    /* For each source, why it would not work here although another might; NULL if it would. */
    const char *obstacles[LOG_SOURCE_COUNT];
    bool has_standbys;
};

/* What `auto` comes to: sets the plan's source and reason. */
void choice_make(const struct circumstances *circumstances, struct log_plan *plan);

/* Completes the plan of a source whose inventories have been taken. One that is stored is kept.
 * False only if the database could not be asked. */
bool choice_settle(struct inspection *inspection, struct inspected_site *at, struct error *error);
