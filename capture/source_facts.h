/* What capture asks a source before it reads the log: the inside of requirements.h. */
#pragma once

#include "capture/wal/format.h"
#include "store/pg/pg.h"

struct source_facts {
    struct wal_identity identity;
    uint32_t database;
    uint32_t tablespace;
    const char *encoding; /* Static. */
    uint64_t flushed;
    char wal_directory[PATH_MAX];
};

/* Fails with whatever would stop capture now. A seed needs more privileges than a restart. */
bool source_facts_read(struct pg *pg, bool seeding, struct source_facts *facts,
                       struct error *error);
