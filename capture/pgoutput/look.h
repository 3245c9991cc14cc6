/* One look at a source's live catalogs, which also brings the publication up to date. */
#pragma once

#include "capture/capture.h"

/* What carries over from one look to the next. Zeroed memory knows nothing. */
struct look {
    char *snapshot;       /* As pg_current_snapshot prints it. */
    char *digest;         /* Of the catalogs that the view was taken from. */
    GBytes *view;         /* See view.h. */
    struct error fault;   /* Why some selected table cannot be followed, if one cannot. */
    bool needs_mending;   /* Some table lacks an identity, or its place in our publication. */
    struct error failure; /* Of the last mending, if it failed. */
};

/* With `mend`, tables that need it first get a replica identity and a place in our publication,
 * which takes locks. Fails if nothing can be followed. */
bool look_again(struct look *look, struct pg *pg, const struct capture_options *options, bool mend,
                struct error *error);

void look_clear(struct look *look);

/* Whether a transaction that has committed was visible to that snapshot. */
bool snapshot_text_sees(const char *snapshot, uint32_t xid);
