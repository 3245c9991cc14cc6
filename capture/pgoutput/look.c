#include "capture/pgoutput/look.h"

#include "capture/pgoutput/connection.h"
#include "capture/pgoutput/view.h"
#include "capture/snapshot/identity.h"
#include "capture/wal/format.h"
#include "dataplane/base/log.h"

#define DIGEST_OF(rows) " (SELECT count(*) || ' ' || sum(hashtext(x.xmin::text)) FROM " rows ")"

/* Far cheaper than a view, and changes whenever one would. Temporary tables are left out. */
static const char digest_sql[] =
    "WITH lasting AS (SELECT oid, xmin FROM pg_class WHERE relpersistence <> 't'"
    "  AND relkind NOT IN ('i', 'I', 't', 'S') AND oid >= 16384) SELECT ARRAY["
    // clang-format off
    DIGEST_OF("lasting x") ","
    DIGEST_OF("pg_attribute x WHERE attnum > 0 AND attrelid IN (SELECT oid FROM lasting)") ","
    DIGEST_OF("pg_index x WHERE indrelid IN (SELECT oid FROM lasting)") ","
    DIGEST_OF("pg_constraint x WHERE conrelid IN (SELECT oid FROM lasting)") ","
    DIGEST_OF("pg_type x WHERE typrelid = 0 AND typelem = 0") ","
    DIGEST_OF("pg_inherits x") ","
    DIGEST_OF("pg_namespace x") ","
    DIGEST_OF("pg_enum x") ","
    DIGEST_OF("pg_publication x") ","
    DIGEST_OF("pg_publication_rel x") ","
    DIGEST_OF("pg_publication_namespace x") "]";
// clang-format on

/* The catalogs, as of one snapshot. */
struct catalogs {
    struct publication *publication;
    GPtrArray *inventories;
    GPtrArray *tables; /* Those of them all, each once, by OID. */
};

static void clear_catalogs(struct catalogs *catalogs)
{
    publication_free(catalogs->publication);
    g_clear_pointer(&catalogs->tables, g_ptr_array_unref);
    g_clear_pointer(&catalogs->inventories, g_ptr_array_unref);
}

typedef struct catalogs catalogs_handle;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(catalogs_handle, clear_catalogs)

static void free_inventory(void *inventory)
{
    inventory_free(inventory);
}

static int compare_oids(const void *left, const void *right)
{
    uint32_t one = (*(const struct source_table *const *)left)->oid;
    uint32_t other = (*(const struct source_table *const *)right)->oid;
    return (one > other) - (one < other);
}

static bool read_catalogs(struct catalogs *catalogs, struct pg *pg,
                          const struct capture_options *options, struct error *error)
{
    catalogs->inventories = g_ptr_array_new_with_free_func(free_inventory);
    catalogs->tables = g_ptr_array_new();
    catalogs->publication = publication_read(pg, options->plan, error);
    if (catalogs->publication == NULL || !publication_check(catalogs->publication, error))
        return false;
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (size_t index = 0; index < options->selection_count; index++) {
        struct inventory *inventory = inventory_take(pg, options->selections[index], error);
        if (inventory == NULL)
            return false;
        publication_adapt(catalogs->publication, inventory);
        g_ptr_array_add(catalogs->inventories, inventory);
        for (unsigned at = 0; at < inventory->tables->len; at++) {
            struct source_table *source = inventory->tables->pdata[at];
            if (g_hash_table_add(seen, GUINT_TO_POINTER(source->oid)))
                g_ptr_array_add(catalogs->tables, source);
        }
    }
    g_ptr_array_sort(catalogs->tables, compare_oids);
    return true;
}

/* ---- Mending ---- */

static bool needs_mending(const struct catalogs *catalogs, const struct source_table *source)
{
    return !source->identity_usable ||
           publication_member(catalogs->publication, source->oid) == NULL;
}

/* The statement that takes the tables that are no longer selected out of our publication, or "". */
static char *unpublish_sql(struct pg *pg, const struct catalogs *catalogs, struct error *error)
{
    const struct log_plan *plan = catalogs->publication->plan;
    if (plan->publication_supplied)
        return g_strdup("");
    g_autofree char *oids = source_tables_oids(catalogs->tables);
    return pg_value(pg,
                    "SELECT format('ALTER PUBLICATION %I DROP TABLE %s', pubname,"
                    " string_agg('ONLY ' || prrelid::regclass, ', ')) FROM pg_publication p"
                    " JOIN pg_publication_rel ON prpubid = p.oid WHERE pubname = $1"
                    " AND prrelid NOT IN (SELECT unnest($2::oid[])) GROUP BY pubname",
                    PG_ARGUMENTS(plan->publication, oids), error);
}

/* One table's failure does not hold up the others. The last is left in `*failure`. */
static void mend_tables(struct pg *pg, const struct catalogs *catalogs, struct error *failure)
{
    const struct database *database = pg_database(pg);
    for (unsigned index = 0; index < catalogs->tables->len && !halt_raised(database->halt);
         index++) {
        const struct source_table *source = catalogs->tables->pdata[index];
        struct error ignored;
        if (needs_mending(catalogs, source) &&
            publication_check_table(catalogs->publication, source, &ignored) &&
            identity_ensure_table(pg, database->state, source, database->node, failure) &&
            publication_member(catalogs->publication, source->oid) == NULL &&
            publication_add(pg, catalogs->publication, source, failure))
            log_info("table_published", database->node, "added %s to the publication %s",
                     source->label, catalogs->publication->plan->publication);
    }
}

/* ---- Looking ---- */

static void judge(struct look *look, const struct catalogs *catalogs)
{
    look->fault.kind = ERROR_NONE;
    look->needs_mending = false;
    for (unsigned index = 0; index < catalogs->tables->len; index++) {
        const struct source_table *source = catalogs->tables->pdata[index];
        if (publication_check_table(catalogs->publication, source, &look->fault))
            look->needs_mending |= needs_mending(catalogs, source);
    }
    if (look->needs_mending && look->fault.kind == ERROR_NONE)
        look->fault = look->failure;
}

static bool look_closely(struct look *look, struct pg *pg, const struct capture_options *options,
                         struct catalogs *catalogs, struct error *error)
{
    if (!read_catalogs(catalogs, pg, options, error))
        return false;
    GBytes *view = view_take(pg, catalogs->tables, catalogs->publication, error);
    if (view == NULL)
        return false;
    g_bytes_unref(look->view);
    look->view = view;
    judge(look, catalogs);
    return true;
}

/* Reads the catalogs only if they have changed, or if `insist`. */
static bool look_once(struct look *look, struct pg *pg, const struct capture_options *options,
                      bool insist, struct catalogs *catalogs, struct error *error)
{
    g_autofree char *snapshot =
        pg_value(pg, SQL_BEGIN_SNAPSHOT "; SELECT pg_current_snapshot()", NULL, error);
    if (snapshot == NULL)
        return false;
    g_autofree char *digest = g_strcmp0(snapshot, look->snapshot) == 0
                                  ? g_strdup(look->digest)
                                  : pg_value(pg, digest_sql, NULL, error);
    if (digest == NULL || ((insist || g_strcmp0(digest, look->digest) != 0) &&
                           !look_closely(look, pg, options, catalogs, error)))
        return false;
    g_free(look->snapshot);
    g_free(look->digest);
    look->snapshot = g_steal_pointer(&snapshot);
    look->digest = g_steal_pointer(&digest);
    return pg_run(pg, "COMMIT", NULL, error);
}

bool look_again(struct look *look, struct pg *pg, const struct capture_options *options, bool mend,
                struct error *error)
{
    g_auto(catalogs_handle) catalogs = {0};
    /* A fault can also be mended by a grant, which the digest does not show. */
    bool insist = mend && (look->needs_mending || look->fault.kind != ERROR_NONE);
    if (!logical_check_not_synchronous(pg, error) ||
        !look_once(look, pg, options, insist, &catalogs, error))
        return false;
    if (catalogs.tables == NULL || !mend)
        return true;
    /* Leaving them in costs only the decoding of their rows. */
    struct error ignored;
    g_autofree char *unpublish = unpublish_sql(pg, &catalogs, &ignored);
    if (unpublish != NULL && unpublish[0] != '\0')
        pg_run_briefly(pg, unpublish, &ignored);
    if (!look->needs_mending)
        return true;
    look->failure.kind = ERROR_NONE;
    mend_tables(pg, &catalogs, &look->failure);
    g_auto(catalogs_handle) mended = {0};
    return look_once(look, pg, options, true, &mended, error);
}

void look_clear(struct look *look)
{
    g_free(look->snapshot);
    g_free(look->digest);
    g_bytes_unref(look->view);
    *look = (struct look){0};
}

/* "XMIN:XMAX:RUNNING,RUNNING", each with its epoch, which the stream's lack. */
bool snapshot_text_sees(const char *snapshot, uint32_t xid)
{
    char *rest = strchr(snapshot, ':');
    if (rest == NULL || !xid_precedes(xid, (uint32_t)g_ascii_strtoull(rest + 1, &rest, 10)))
        return false;
    while (rest[0] != '\0' && rest[1] != '\0') {
        if ((uint32_t)g_ascii_strtoull(rest + 1, &rest, 10) == xid)
            return false;
    }
    return true;
}
