/* What a status report says of each alert's condition. Pure. */
#pragma once

#include <jansson.h>

#include "ctl/config/monitoring.h"

#define ALERT_SILENT_NODE "silent_node"

/* A new object with a member for each condition that can be judged, under "NAME SUBJECT". Each has
 * its "name", its "subject", a "message" without any row's values, and whether it "holds". */
json_t *conditions_judge(const struct alerts_config *alerts, const json_t *status);
