#include "capture/physical/audit.h"

#include "capture/catalog/live_rows.h"
#include "dataplane/base/lsn.h"
#include "store/control/marker.h"

struct audit {
    struct catalog *layouts;            /* Has no rows, and parses those of journals. */
    GHashTable *changed[CATALOG_COUNT]; /* Sets of keys. */
    char *horizon;                      /* An xid above all that were open at the start. */
    PGresult *live[CATALOG_COUNT];
    uint64_t read_at; /* 0 until the catalogs are read. */
};

static struct catalog *load_layouts(struct state *state, const struct checkpoint *checkpoint,
                                    struct error *error)
{
    struct mirror *mirror = checkpoint_load_mirror(state, checkpoint, error);
    struct catalog *layouts = mirror != NULL ? catalog_new_like(mirror->catalog) : NULL;
    mirror_free(mirror);
    return layouts;
}

struct audit *audit_begin(struct pg *pg, const struct checkpoint *checkpoint, struct error *error)
{
    struct audit *audit = g_new0(struct audit, 1);
    for (size_t kind = 0; kind < CATALOG_COUNT; kind++)
        audit->changed[kind] = catalog_key_set_new();
    audit->horizon = pg_value(pg, "SELECT pg_current_xact_id()", NULL, error);
    if (audit->horizon != NULL &&
        (audit->layouts = load_layouts(pg_database(pg)->state, checkpoint, error)) != NULL)
        return audit;
    audit_free(audit);
    return NULL;
}

void audit_free(struct audit *audit)
{
    if (audit == NULL)
        return;
    for (size_t kind = 0; kind < CATALOG_COUNT; kind++) {
        g_hash_table_unref(audit->changed[kind]);
        PQclear(audit->live[kind]);
    }
    if (audit->layouts != NULL)
        catalog_free(audit->layouts);
    g_free(audit->horizon);
    g_free(audit);
}

static void note_row(struct audit *audit, enum catalog_kind kind, struct slice tuple)
{
    union catalog_row row;
    if (!catalog_parse(audit->layouts, kind, tuple, &row))
        return;
    uint64_t key = catalog_row_key(kind, &row);
    g_hash_table_add(audit->changed[kind], g_memdup2(&key, sizeof key));
}

void audit_note(struct audit *audit, struct slice journal)
{
    struct reader reader = reader_of(journal);
    for (struct journal_entry entry; journal_read(&reader, &entry);) {
        if (entry.action != JOURNAL_COMMITTED)
            continue;
        note_row(audit, entry.catalog, entry.old);
        note_row(audit, entry.catalog, entry.new);
    }
}

/* The marker's commit flushes every one that was seen, and gives capture something to reach. */
static bool read_catalogs(struct audit *audit, struct pg *pg, struct error *error)
{
    g_autofree char *ended =
        pg_value(pg, "SELECT pg_snapshot_xmin(pg_current_snapshot()) > $1::xid8",
                 PG_ARGUMENTS(audit->horizon), error);
    if (ended == NULL || ended[0] != 't')
        return ended != NULL;
    for (enum catalog_kind kind = 0; kind < CATALOG_COUNT; kind++) {
        g_autofree char *sql = catalog_query(kind);
        PQclear(audit->live[kind]);
        if ((audit->live[kind] = pg_query_binary(pg, sql, NULL, error)) == NULL)
            return false;
    }
    g_autofree char *position = pg_value(pg, MARKER_EMIT_SQL, PG_ARGUMENTS(MARKER_WAIT), error);
    audit->read_at = position != NULL ? lsn_parse(position) : 0;
    return position != NULL;
}

static bool fail_on_row(enum catalog_kind kind, uint64_t key, const char *fault,
                        struct error *error)
{
    return fail(error, ERROR_OPERATOR, "capture's mirror of %s %s the row of the object %u",
                catalog_name(kind), fault, (unsigned)(key >> 32));
}

/* Uses up the set of changed keys. */
static bool compare(struct audit *audit, const struct catalog *catalog, enum catalog_kind kind,
                    struct error *error)
{
    GHashTable *settled = audit->changed[kind];
    for (int number = 0; number < PQntuples(audit->live[kind]); number++) {
        union catalog_row live;
        union catalog_row mirrored;
        catalog_row_of_result(kind, audit->live[kind], number, &live);
        uint64_t key = catalog_row_key(kind, &live);
        if (!g_hash_table_add(settled, g_memdup2(&key, sizeof key)))
            continue;
        if (!catalog_find(catalog, kind, (uint32_t)(key >> 32), (int32_t)key, &mirrored))
            return fail_on_row(kind, key, "lacks", error);
        if (!catalog_rows_agree(kind, &live, &mirrored))
            return fail_on_row(kind, key, "differs from the source in", error);
    }
    uint64_t extra = 0;
    return !catalog_find_other(catalog, kind, settled, &extra) ||
           fail_on_row(kind, extra, "has kept, and the source has not,", error);
}

enum audit_result audit_continue(struct audit *audit, struct pg *pg,
                                 const struct checkpoint *checkpoint, struct error *error)
{
    if (audit->read_at == 0)
        return read_catalogs(audit, pg, error) ? AUDIT_UNFINISHED : AUDIT_FAILED;
    if (checkpoint->place.position < audit->read_at)
        return AUDIT_UNFINISHED;
    struct mirror *mirror = checkpoint_load_mirror(pg_database(pg)->state, checkpoint, error);
    if (mirror == NULL)
        return AUDIT_FAILED;
    bool agrees = true;
    for (enum catalog_kind kind = 0; agrees && kind < CATALOG_COUNT; kind++)
        agrees = compare(audit, mirror->catalog, kind, error);
    mirror_free(mirror);
    return agrees ? AUDIT_PASSED : AUDIT_DIFFERS;
}
