/* The choice among the log sources. */
#pragma once

#include "ctl/setup/inspection.h"

/* Completes the plan of a source whose inventories have been taken. One that is stored is kept.
 * False only if the database could not be asked. */
bool choice_settle(struct inspection *inspection, struct inspected_site *at, struct error *error);

/* For a node that is about to forget its plan, as after a switchover. What switch-log has chosen
 * then comes first when it is a source again. */
bool choice_remember(const struct site *site, struct error *error);
