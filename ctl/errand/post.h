/* For the errands that are for both kinds of queue. */
#pragma once

#include "ctl/errand/errand.h"

/* Adds an item for the application queue that the errand names, or for each. They have a "state",
 * which the others lack. */
bool errand_visit_application_queues(const struct errand *errand, bool purges, struct error *error);
