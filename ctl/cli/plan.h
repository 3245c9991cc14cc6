/* Showing an inspection's findings, and asking whether to make its changes. */
#pragma once

#include "ctl/cli/command.h"
#include "ctl/setup/inspection.h"

/* Adds "problems", "warnings" and "changes" to the report. */
void plan_report(const struct inspection *plan, json_t *report);

/* Appends the findings of one kind under a heading, if there are any. */
void plan_render(const struct inspection *plan, enum finding_kind kind, const char *heading,
                 GString *text);

/* Fails if there are problems, after showing them on standard error. */
bool plan_check_problems(const struct inspection *plan, struct error *error);

/* Shows the warnings and the changes on standard error, and asks. With no change, or with `yes`, it
 * does not ask; with no terminal to ask on, it fails with ERROR_USAGE. */
bool plan_confirm(const struct inspection *plan, const char *footnote, bool yes,
                  const struct halt *halt, struct error *error);

/* What agreeing to set-up also agrees to, or "". */
const char *plan_setup_footnote(const struct inspection *plan);

/* The statement that mends a problem, if its message does not hold it; otherwise NULL. Borrowed. */
const char *plan_fix_apart(const struct finding *finding);
