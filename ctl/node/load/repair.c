/* A load that writes only the rows that differ. No stream writes the table meanwhile, so that makes
 * it equal to the snapshot whatever it held, and in one transaction. */
#include <inttypes.h>

#include "apply/load/loader.h"
#include "ctl/compare/comparison.h"
#include "ctl/node/load/round.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"
#include "store/control/copies.h"

struct repair {
    struct hand *hand;
    const struct binding *binding;
    /* A row that has changed is updated, which keeps the columns that only the target has. */
    bool overwrites;
    GArray *wanted;     /* The source's places. */
    GHashTable *doomed; /* By partition, the target's. */
    uint64_t missing;
    uint64_t extra;
    uint64_t changed;
};

static bool note_difference(void *context, struct difference difference, struct error *error)
{
    (void)error;
    struct repair *repair = context;
    repair->missing += difference.target == 0;
    repair->extra += difference.source == 0;
    repair->changed += difference.source != 0 && difference.target != 0;
    if (difference.source != 0)
        g_array_append_val(repair->wanted, difference.source);
    if (difference.target == 0 || (difference.source != 0 && repair->overwrites))
        return true;
    void *partition = GUINT_TO_POINTER(difference.partition);
    if (!g_hash_table_contains(repair->doomed, partition))
        g_hash_table_insert(repair->doomed, partition, g_array_new(FALSE, FALSE, sizeof(uint64_t)));
    g_array_append_val(g_hash_table_lookup(repair->doomed, partition), difference.target);
    return true;
}

static bool delete_places(const struct repair *repair, uint32_t partition, GArray *places,
                          struct error *error)
{
    g_array_sort(places, place_compare);
    for (unsigned first = 0; first < places->len; first += PLACE_LIMIT) {
        unsigned count = MIN(places->len - first, PLACE_LIMIT);
        g_autofree char *listed = places_sql(&g_array_index(places, uint64_t, first), count);
        g_autofree char *condition = g_strdup_printf(
            "%s AND tableoid OPERATOR(pg_catalog.=) '%u' AND %s IS TRUE", listed,
            partition != 0 ? partition : repair->binding->oid, repair->binding->sql_share);
        uint64_t deleted = 0;
        if (!loader_delete_rows(repair->hand->clerk.pg, repair->binding, condition, &deleted,
                                error))
            return false;
        if (deleted != count)
            return fail(error, ERROR_OPERATOR,
                        "something else writes to its rows on the target, or a trigger there keeps "
                        "them from being deleted; stop that");
    }
    return true;
}

static bool write_rows(const struct repair *repair, struct parcel *parcel, struct error *error)
{
    const struct clerk *clerk = &repair->hand->clerk;
    GHashTableIter walk;
    void *partition = NULL;
    void *places = NULL;
    uint64_t rows = 0;
    g_hash_table_iter_init(&walk, repair->doomed);
    while (g_hash_table_iter_next(&walk, &partition, &places)) {
        if (!delete_places(repair, GPOINTER_TO_UINT(partition), places, error))
            return false;
    }
    if (!repair->overwrites || repair->changed == 0)
        return hand_fetch(repair->hand, parcel, repair->wanted, &rows, error);
    g_free(parcel->stage);
    parcel->stage = copies_name_stage(clerk->key, parcel->binding->label);
    return copies_forget(clerk->pg, clerk->key, parcel->binding->label, error) &&
           loader_create_stage(clerk->pg, parcel->binding, parcel->stage, error) &&
           hand_fetch(repair->hand, parcel, repair->wanted, &rows, error) &&
           loader_empty_stage(clerk->pg, parcel->binding, parcel->stage, true, error);
}

/* The rows must keep their places until they are deleted. Other sources go on writing to a shared
 * table, but not to our rows. */
static bool compare(struct repair *repair, const struct parcel *parcel, struct error *error)
{
    struct hand *hand = repair->hand;
    struct comparison comparison = {.surveyor = hand->surveyor,
                                    .position = hand->round->survey->position,
                                    .index = parcel->index,
                                    .binding = parcel->binding,
                                    .pg = hand->clerk.pg,
                                    .workers = hand->clerk.subscription->load_workers,
                                    .found = note_difference,
                                    .context = repair};
    bool shared = binding_destination(parcel->binding)->share[0] != '\0';
    g_autofree char *sql =
        g_strdup_printf("LOCK TABLE %s IN %sROW EXCLUSIVE MODE; SAVEPOINT compare;"
                        " SET LOCAL search_path = pg_catalog, pg_temp; " SQL_READ_ALIKE,
                        parcel->binding->sql_rows, shared ? "" : "SHARE ");
    return pg_run(comparison.pg, sql, NULL, error) && comparison_run(&comparison, error) &&
           pg_run(comparison.pg, "ROLLBACK TO compare; RELEASE compare", NULL, error);
}

bool job_repair(struct hand *hand, const struct job *job, struct error *error)
{
    struct parcel *parcel = parcel_at(hand->round, job->first);
    const struct binding *binding = parcel->binding;
    g_autoptr(GArray) wanted = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autoptr(GHashTable) doomed =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    struct repair repair = {.hand = hand,
                            .binding = binding,
                            .overwrites = binding->by_key && binding->other_columns->len > 0,
                            .wanted = wanted,
                            .doomed = doomed};
    if (!hand_begin(hand, error) || !compare(&repair, parcel, error) ||
        !write_rows(&repair, parcel, error) || !hand_tidy(hand, parcel, parcel->pages > 0, error) ||
        !hand_open_book(hand, error) || !hand_note_copied(hand, parcel, error) ||
        !hand_commit(hand, error))
        return false;
    gauge_advance(&hand->round->load->counters->gauge, parcel->bytes, false);
    log_info("table_verified", hand->clerk.subject,
             "%s is verified at " LSN_FORMAT ": %" PRIu64 " rows were missing, %" PRIu64
             " extra and %" PRIu64 " changed",
             binding->label, LSN_PARTS(hand->round->survey->position), repair.missing, repair.extra,
             repair.changed);
    return true;
}
