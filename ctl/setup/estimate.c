#include "ctl/setup/estimate.h"

#include "dataplane/base/clock.h"
#include "store/control/claim.h"

enum {
    SAMPLE_BYTES = 8 << 20,
    /* The planner takes a new table to have at least ten pages. */
    COUNTED_BYTES = 128 << 10
};

/* In the time that it takes to read a table out of the source: writing it, and each of its indexes.
 */
#define WRITE_COST 2.0
#define INDEX_COST 2.0
#define SECONDS_PER_TABLE 0.002

struct tally {
    double rows;
    double disk_bytes;
    double table_bytes;
    double work; /* In bytes of a plain read. */
    const struct source_table *largest;
    double largest_bytes;
    double largest_rows;
};

/* Unless it `counts`, the planner's guess, which allows for a table that has grown. */
static double guess_rows(struct pg *pg, const struct source_table *source, const char *condition,
                         bool counts)
{
    struct error ignored;
    g_autoptr(GString) sql = g_string_new(counts ? "SELECT count(*) FROM ONLY "
                                                 : "EXPLAIN (FORMAT JSON) SELECT * FROM ONLY ");
    sql_append_name(sql, source->table->shape.name);
    g_string_append_printf(sql, " WHERE %s", condition);
    g_autofree char *text = pg_value(pg, sql->str, NULL, &ignored);
    if (counts && text != NULL)
        return g_ascii_strtod(text, NULL);
    json_auto_t *plans = text != NULL ? json_loads(text, 0, NULL) : NULL;
    return json_number_value(
        json_object_get(json_object_get(json_array_get(plans, 0), "Plan"), "Plan Rows"));
}

static bool add_table(struct pg *pg, const struct source_table *source, struct tally *tally)
{
    struct error ignored;
    g_autoptr(PGresult) row = pg_query_often(
        pg,
        "SELECT pg_table_size($1::oid), pg_indexes_size($1::oid), pg_relation_size($1::oid),"
        " (SELECT count(*) FROM pg_index WHERE indrelid = $1::oid)",
        PG_ARGUMENTS(number_text(source->oid).text), &ignored);
    if (row == NULL)
        return false;
    double bytes = (double)pg_number(row, 0, 0);
    bool is_small = pg_number(row, 0, 2) < COUNTED_BYTES;
    double rows = pg_number(row, 0, 2) > 0 ? guess_rows(pg, source, "true", is_small) : 0;
    g_autofree char *filter =
        source->projection->filter != NULL ? predicate_sql(source->projection->filter, NULL) : NULL;
    double share = filter != NULL && rows > 0 ? guess_rows(pg, source, filter, is_small) / rows : 1;
    tally->rows += share * rows;
    tally->table_bytes += share * bytes;
    tally->disk_bytes += share * (bytes + (double)pg_number(row, 0, 1));
    tally->work += bytes * (1 + share * (WRITE_COST + INDEX_COST * (double)pg_number(row, 0, 3)));
    if (bytes > tally->largest_bytes) {
        tally->largest = source;
        tally->largest_bytes = bytes;
        tally->largest_rows = rows;
    }
    return true;
}

/* Reads the start of the largest table. */
static double seconds_per_byte(struct pg *pg, const struct tally *tally)
{
    if (tally->largest == NULL)
        return 0;
    double share = MIN(1, SAMPLE_BYTES / tally->largest_bytes);
    g_autoptr(GString) sql =
        g_string_new("SELECT sum(octet_length(sample::text)) FROM (SELECT * FROM ONLY ");
    sql_append_name(sql, tally->largest->table->shape.name);
    g_string_append_printf(sql, " LIMIT %.0f) sample", share * tally->largest_rows + 1);
    struct error ignored;
    uint64_t began = clock_now();
    pg_run(pg, sql->str, NULL, &ignored);
    return (double)(clock_now() - began) / (double)SECOND /
           MAX(share * tally->largest_bytes, SAMPLE_BYTES / 8.0);
}

static json_t *estimate(const struct planned_load *load)
{
    struct pg *pg = load->source->pg;
    const struct subscription_config *subscription = load->subscription;
    struct tally tally = {0};
    struct error ignored;
    bool known = pg != NULL && load->tables->len > 0 &&
                 pg_run(pg, "SET lock_timeout = '1s'", NULL, &ignored);
    for (unsigned index = 0; known && index < load->tables->len; index++)
        known = add_table(pg, load->tables->pdata[index], &tally);
    if (!known)
        return NULL;
    double workers = MIN(subscription->load_workers, g_get_num_processors());
    double seconds =
        (tally.work * seconds_per_byte(pg, &tally) + SECONDS_PER_TABLE * load->tables->len) /
        workers;
    if (subscription->load_rate != 0)
        seconds = MAX(seconds, tally.table_bytes / (double)subscription->load_rate);
    return json_pack("{ss ss sI sI sI sf}", "subscription", subscription->name, "target",
                     load->target->site->node->name, "tables", (json_int_t)load->tables->len,
                     "rows", (json_int_t)tally.rows, "disk_bytes", (json_int_t)tally.disk_bytes,
                     "seconds", seconds);
}

json_t *estimate_loads(const struct inspection *inspection)
{
    json_t *loads = json_array();
    for (unsigned index = 0; index < inspection->loads->len; index++)
        json_array_append_new(
            loads, estimate(&g_array_index(inspection->loads, struct planned_load, index)));
    return loads;
}
