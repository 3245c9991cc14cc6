/* The proof that a stretch of the log can be captured a second time, with the catalog mirror of a
 * checkpoint from another position. It reads the WAL from before the stretch to the present. */
#pragma once

#include "capture/history/lineage.h"
#include "capture/physical/scan.h"

/* All borrowed. */
struct claim {
    const struct capture_options *options;
    const struct source_facts *facts;
    struct anchor from;
    uint64_t through;
    uint64_t mirrored; /* The checkpoint's position. */
    uint64_t now;      /* Past every commit that the lineage shows. */
    struct lineage *lineage;
};

enum proof {
    PROOF_HOLDS,
    PROOF_FAILS,  /* The error says why. If that may pass, it is ERROR_UNAVAILABLE. */
    PROOF_FORKED, /* The anchor is not of this log. */
};

/* Tells the lineage of the commits since. If it holds, every transaction of the stretch is whole
 * from `*restart` on. */
enum proof proof_make(const struct claim *claim, uint64_t *restart, struct error *error);
