/* Copies that are made in parts: which of the source's pages each has so far. That commits with the
 * rows, so a load can resume wherever it was killed. Call these under the tables' lock, unless they
 * only read. */
#pragma once

#include "dataplane/message/load_format.h"
#include "store/control/progress.h"

struct partial_copy {
    uint64_t position;    /* Its rows are those that these pages had then. 0 if there is none. */
    uint64_t fingerprint; /* Of all that must stay as it is for the copy to go on. */
    GArray *pages;        /* Of struct page_range, in order. */
    uint64_t rows;
};

/* The caller unreferences `pages`, which is set even on failure. */
bool copies_read(struct pg *pg, const struct progress_key *key, const char *table,
                 struct partial_copy *copy, struct error *error);

/* `stage` is the table in the control schema that gathers the rows, or "". The pages are kept if it
 * has some. */
bool copies_store(struct pg *pg, const struct progress_key *key, const char *table,
                  const struct partial_copy *copy, const char *stage, struct error *error);

bool copies_add_pages(struct pg *pg, const struct progress_key *key, const char *table,
                      struct page_range pages, uint64_t rows, struct error *error);

/* Drops its stage too. */
bool copies_forget(struct pg *pg, const struct progress_key *key, const char *table,
                   struct error *error);

/* Forgets those of the tables that are not being loaded. */
bool copies_sweep(struct pg *pg, const struct progress_key *key, struct error *error);

/* A name for a table's stage, for g_free. It needs no quotes. */
char *copies_name_stage(const struct progress_key *key, const char *table);
