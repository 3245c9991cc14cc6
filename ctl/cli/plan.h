/* Showing an inspection's findings, and asking whether to make its changes. */
#pragma once

#include "ctl/cli/command.h"
#include "ctl/setup/inspection.h"

/* Adds "sources", "problems", "warnings" and "changes" to the report. */
void plan_report(const struct inspection *plan, json_t *report);

/* Appends which log source each source has, why, and what that cannot do. */
void plan_render_sources(const struct inspection *plan, GString *text);

/* Appends the findings of one kind under a heading, if there are any. */
void plan_render(const struct inspection *plan, enum finding_kind kind, const char *heading,
                 GString *text);

/* Fails if there are problems, after showing them on standard error. */
bool plan_check_problems(const struct inspection *plan, struct error *error);

/* Asks whether to go ahead. With no terminal to ask on, it fails with ERROR_USAGE. */
bool plan_ask(const struct halt *halt, struct error *error);

/* Shows the warnings and the changes on standard error, and asks. With no change, or with `yes`, it
 * does not ask; with no terminal to ask on, it fails with ERROR_USAGE. */
bool plan_confirm(const struct inspection *plan, const char *footnote, bool yes,
                  const struct halt *halt, struct error *error);

/* On a terminal, asks for a max_slot_wal_keep_size for each source that has none and could be given
 * one, and notes the answers in the sites. */
void plan_offer_wal_limit(const struct inspection *plan, const struct halt *halt);

/* "50GB" as the server counts that setting. */
bool plan_parse_wal_limit(const char *text, unsigned *megabytes, struct error *error);

/* What agreeing to set-up also agrees to, or "". */
const char *plan_setup_footnote(const struct inspection *plan);

/* The statement that mends a problem, if its message does not hold it; otherwise NULL. Borrowed. */
const char *plan_fix_apart(const struct finding *finding);
