/* A publication's agenda: the snapshots that it owes. It is JSON, to be stored and handed on as it
 * is. Tables go by their labels. */
#pragma once

#include <jansson.h>

#include "capture/snapshot/inventory.h"

enum owing {
    OWES_ROWS,
    OWES_REPLACEMENT /* Deletes may have been lost, so a truncate comes first. */
};

/* A new reference to one that owes nothing. */
json_t *agenda_new(void);

/* For the first snapshot. No change is published until it is taken. */
void agenda_begin(json_t *agenda);
bool agenda_is_silent(const json_t *agenda);
bool agenda_is_first(const json_t *agenda);

void agenda_add_table(json_t *agenda, const char *label, enum owing owing);
void agenda_add_patterns(json_t *agenda, const char *patterns, enum owing owing);

/* At each start, with the texts of `tables` and `exclude`, which may be NULL. With
 * `owes_newcomers`, it owes the tables that those have gained since the last time. */
void agenda_note_selection(json_t *agenda, const char *tables, const char *exclude,
                           bool owes_newcomers);

/* Notes changes that are lost, for an operator to order their snapshot. NULL is for all tables. */
void agenda_outdate(json_t *agenda, const char *label, const char *reason);

/* Whether there are any. If so, the error says which. */
bool agenda_has_outdated(const json_t *agenda, const char *publication, struct error *error);

/* Whether it is owed or outdated, by that name. */
bool agenda_has_table(const json_t *agenda, const char *label);

bool agenda_has_work(const json_t *agenda);
size_t agenda_count_tables(const json_t *agenda);

/* With a snapshot's tables: turns the patterns into tables, forgets those that are no more, and
 * ends the silence. Returns a new reference to an object, whose keys are the forgotten debts. */
json_t *agenda_resolve(json_t *agenda, const struct inventory *inventory);

/* After that. */
bool agenda_owes(const json_t *agenda, const char *label, enum owing *owing);
void agenda_owe_rows(json_t *agenda, const char *label); /* All of them, but no truncate. */
void agenda_strike(json_t *agenda, const char *label);

/* Of a walk (capture/snapshot/walk.h). Borrowed, or NULL. With NULL for the label, setting forgets
 * them all. */
const char *agenda_bookmark(const json_t *agenda, const char *label);
void agenda_set_bookmark(json_t *agenda, const char *label, const char *bookmark);
