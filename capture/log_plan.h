/* Which of the source's logs a node reads. Set-up decides it, and the data_dir keeps it. */
#pragma once

#include "store/state/state.h"

enum log_source {
    LOG_SOURCE_AUTO, /* Not chosen yet. */
    LOG_SOURCE_FILES,
    LOG_SOURCE_STREAM,
    LOG_SOURCE_PGOUTPUT,
    LOG_SOURCE_COUNT
};

enum {
    LOG_PLAN_NAME_SIZE = 64
};

/* After a slot's name, that of the one which is made for a changeover. */
#define LOG_PLAN_SPARE_MARK "_next"

/* `files` and `stream` have the same slot and checkpoint. */
static inline bool log_sources_share_slot(enum log_source one, enum log_source other)
{
    return (one == LOG_SOURCE_PGOUTPUT) == (other == LOG_SOURCE_PGOUTPUT);
}

struct log_plan {
    enum log_source source;
    char slot[LOG_PLAN_NAME_SIZE];        /* Physical, except for pgoutput. */
    char publication[LOG_PLAN_NAME_SIZE]; /* Only for pgoutput. */
    /* The user made these, so they are never created, altered or dropped. */
    bool slot_supplied;
    bool publication_supplied;
    char reason[ERROR_TEXT_SIZE]; /* Completes "chosen because". */
};

/* Gives a slot of ours the name that it has in that epoch (store/mirror/tenure.h). With 0, that is
 * the plain one. */
void log_plan_enter(struct log_plan *plan, uint32_t epoch);

/* The epoch in a slot's name, or 0. */
uint32_t log_plan_epoch_of(const char *slot);

/* A regular expression for the slot's names in all epochs, for g_free. */
char *log_plan_family(const struct log_plan *plan);

/* As the configuration spells it. */
const char *log_source_name(enum log_source source);

/* LOG_SOURCE_AUTO for any other name. */
enum log_source log_source_parse(const char *name);

/* What it cannot do, as sentences that follow "It", ending with NULL. */
const char *const *log_source_limits(enum log_source source);

void log_plan_write(const struct log_plan *plan, struct buffer *bytes);
bool log_plan_read(struct reader *reader, struct log_plan *plan);

/* Leaves the plan as it is if none is stored. */
bool log_plan_load(struct state *state, struct log_plan *plan, struct error *error);
bool log_plan_save(struct state *state, const struct log_plan *plan, struct error *error);
