/* What capture asks a source before it reads the log: the inside of requirements.h. */
#pragma once

#include "capture/log_plan.h"
#include "capture/wal/format.h"
#include "store/pg/pg.h"

struct source_facts {
    struct wal_identity identity;
    uint32_t database;
    uint32_t tablespace;
    const char *encoding; /* Static. */
    uint64_t flushed;
    char wal_directory[PATH_MAX]; /* Only for `files`. */
};

/* Fails with whatever would stop capture now. A seed needs more privileges than a restart. */
bool source_facts_read(struct pg *pg, enum log_source source, bool seeding,
                       struct source_facts *facts, struct error *error);
