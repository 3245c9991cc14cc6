/* The choice among the log sources. */
#pragma once

#include "ctl/setup/inspection.h"

/* Completes the plan of a source whose inventories have been taken. One that is stored is kept.
 * False only if the database could not be asked. */
bool choice_settle(struct inspection *inspection, struct inspected_site *at, struct error *error);
