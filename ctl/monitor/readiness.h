/* What `status` says of moves of the writing role. docs/commands.md lists the members. */
#pragma once

#include "ctl/config/config.h"

/* To a status whose flows are complete: adds "moves", each flow's "failover", and warnings.
 * `courses` are the latest. */
void readiness_add(json_t *status, const struct config *config, const json_t *courses);

/* Appends a line for each of those. */
void readiness_render(const json_t *status, GString *text);

/* The command that finishes the course's move, for g_free. */
char *readiness_name_command(const struct course *course);
