#include "perf/harness/ceiling.h"

#include <glib.h>
#include <stdlib.h>

#include "perf/harness/sets.h"
#include "tests/support/sql.h"

enum {
    BATCH_TRANSACTIONS = 25000,
    MOST_LANES = 2
};

/* A connection with its share of the batches. */
struct lane {
    const struct ceiling *ceiling;
    unsigned number;
    unsigned lane_count;
    PGconn *session;
    GPtrArray *batches; /* Each is a GPtrArray of sets, one for each step. */
};

struct ceiling ceiling_new(int version, const struct workload *workload, unsigned size)
{
    struct database target = database_new(version, workload);
    if (workload->fill != NULL)
        workload->fill(target.server, target.address, size);
    sql_run(target.address,
            "CREATE FUNCTION pick(among bigint, lane int) RETURNS bigint"
            " RETURN least(lane + %1$d * floor(random() * (among / %1$d)), among - 1)",
            MOST_LANES);
    database_settle(&target);
    return (struct ceiling){workload, target, size, 0};
}

void ceiling_end(const struct ceiling *ceiling)
{
    database_end(&ceiling->target);
}

static GPtrArray *make_batch(const struct lane *lane, guint64 first, guint64 last)
{
    GPtrArray *batch = g_ptr_array_new_with_free_func(set_free);
    for (const struct step *step = lane->ceiling->workload->steps; step->rows != NULL; step++) {
        g_autofree char *rows =
            g_strdup_printf("WITH batch AS (SELECT number, %u AS lane, %u AS size FROM "
                            "generate_series(%lu::bigint, %lu) number) %s",
                            lane->number, lane->ceiling->size, first, last, step->rows);
        g_ptr_array_add(batch, set_make(lane->session, step, rows));
    }
    return batch;
}

/* Every lane gets as many batches, or one would be left to finish alone. */
static void *make_batches(void *argument)
{
    struct lane *lane = argument;
    guint64 size = lane->ceiling->size;
    guint64 before = lane->ceiling->written;
    guint64 count = lane->lane_count * (1 + (size - 1) / (lane->lane_count * BATCH_TRANSACTIONS));
    for (guint64 index = lane->number; index < count; index += lane->lane_count)
        g_ptr_array_add(lane->batches, make_batch(lane, before + size * index / count + 1,
                                                  before + size * (index + 1) / count));
    return NULL;
}

static void *write_batches(void *argument)
{
    struct lane *lane = argument;
    g_autoptr(GHashTable) prepared = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned index = 0; index < lane->batches->len; index++) {
        const GPtrArray *batch = lane->batches->pdata[index];
        sql_session_run(lane->session, "BEGIN");
        for (unsigned step = 0; step < batch->len; step++)
            set_write(batch->pdata[step], lane->session, prepared);
        sql_session_run(lane->session, "COMMIT");
    }
    return NULL;
}

static void on_each(struct lane *lanes, GThreadFunc work)
{
    GThread *threads[MOST_LANES] = {0};
    unsigned count = lanes->lane_count;
    for (unsigned index = 0; index < count; index++)
        threads[index] = g_thread_new("lane", work, &lanes[index]);
    for (unsigned index = 0; index < count; index++)
        g_thread_join(threads[index]);
}

double ceiling_time(struct ceiling *ceiling)
{
    unsigned count = ceiling->workload->one_transaction ? 1 : MOST_LANES;
    struct lane lanes[MOST_LANES];
    for (unsigned index = 0; index < count; index++) {
        lanes[index] =
            (struct lane){ceiling, index, count, sql_connect(ceiling->target.address),
                          g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref)};
        sql_session_run(lanes[index].session,
                        "SET synchronous_commit = off; SET session_replication_role = replica;"
                        " SET plan_cache_mode = force_generic_plan");
    }
    on_each(lanes, make_batches);
    g_autoptr(GTimer) timer = g_timer_new();
    on_each(lanes, write_batches);
    double seconds = g_timer_elapsed(timer, NULL);

    for (unsigned index = 0; index < count; index++) {
        g_ptr_array_unref(lanes[index].batches);
        PQfinish(lanes[index].session);
    }
    ceiling->written += ceiling->size;
    database_settle(&ceiling->target);
    return seconds;
}
