/* The commands that a mirror answers, and how the command line finds one. */
#pragma once

#include "ctl/cli/scope.h"
#include "ctl/ha/instance.h"

/* Takes `status` and `promote`, on the socket's thread. Returns a new reference. */
json_t *succession_serve(struct instance *instance, struct site *site, const char *line);

/* The status of a mirror of the scope that runs on this machine. False if there is none. */
bool succession_show_mirror(const struct scope *scope, struct outcome *outcome);

/* Adds a warning to the status for each mirrored node that has no active instance. */
void succession_warn(const struct config *config, json_t *status);
