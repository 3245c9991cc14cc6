/* An inspection of databases, changing nothing: what would stop replication, what deserves a
 * warning, and what set-up would change. `check`, `setup` and the first `run` all start here. */
#pragma once

#include "capture/snapshot/inventory.h"
#include "ctl/setup/site.h"

enum finding_kind {
    FINDING_PROBLEM,
    FINDING_WARNING,
    FINDING_CHANGE,
    FINDING_KIND_COUNT
};

/* The member of a report that lists each kind. */
extern const char *const finding_lists[FINDING_KIND_COUNT];

struct finding {
    enum finding_kind kind;
    const struct node_config *node;
    char *text;
    char *sql; /* A change, unless it is only a standing permission; or a problem's fix, if any. */
    bool is_setting; /* The SQL is for wal_limit_run. */
};

struct inspected_site {
    struct site *site;
    struct pg *pg;        /* NULL if it could not be reached, or if there is none. */
    struct error absence; /* Why not. */
    GHashTable
        *inventories;   /* By struct subscription_config, for those that it is the source of. */
    bool can_limit_wal; /* It is a source with no max_slot_wal_keep_size, and set-up may set one. */
};

/* The tables that a target is yet to copy, for one subscription. */
struct planned_load {
    const struct subscription_config *subscription;
    const struct inspected_site *source;
    const struct inspected_site *target;
    GPtrArray *tables; /* Of struct source_table, borrowed. */
};

struct inspection {
    GArray *loads;
    GPtrArray *sites; /* Of struct inspected_site. */
    GPtrArray *findings;
};

/* `sites` (of struct site) are borrowed. A target's tables are compared with the source's only if
 * both are among them. */
struct inspection *inspect(const GPtrArray *sites);

/* NULL is allowed. */
void inspection_free(struct inspection *inspection);

unsigned inspection_count(const struct inspection *inspection, enum finding_kind kind);

/* The tables of all its inventories, each once and borrowed, for g_ptr_array_unref. */
GPtrArray *inspected_tables(const struct inspected_site *at);

/* The statement that lets the role create a schema or a publication, for g_free; "" if it may. */
char *inspection_grant_to_create(const struct inspected_site *at, struct error *error);

/* For the files that do the inspecting. Beginning only connects; adding returns the finding. */
struct inspection *inspection_begin(const GPtrArray *sites);
struct finding *inspection_add(struct inspection *inspection, enum finding_kind kind,
                               const struct inspected_site *at, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
bool inspect_source(struct inspection *inspection, struct inspected_site *at, struct error *error);
bool inspect_pgoutput(struct inspection *inspection, struct inspected_site *at,
                      const GPtrArray *tables, struct error *error);
bool inspect_target(struct inspection *inspection, struct inspected_site *at, struct error *error);
bool inspect_standbys(struct inspection *inspection, struct inspected_site *at, bool is_source,
                      struct error *error);
bool inspection_finds_standbys(const struct inspected_site *at, bool *found, struct error *error);
void inspect_machines(struct inspection *inspection);

typedef struct inspection inspection_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(inspection_handle, inspection_free)
