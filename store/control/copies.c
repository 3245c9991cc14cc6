#include "store/control/copies.h"

#include <inttypes.h>
#include <xxhash.h>

#include "dataplane/base/lsn.h"

#define OUR_COPY OUR_ROWS " AND table_name = $3"

bool copies_read(struct pg *pg, const struct progress_key *key, const char *table,
                 struct partial_copy *copy, struct error *error)
{
    g_autoptr(PGresult) rows =
        pg_query(pg,
                 "SELECT position, fingerprint, lower(part), upper(part), row_count"
                 " FROM tailrace.copies, unnest(pages) part" OUR_COPY " ORDER BY part",
                 PG_ARGUMENTS(key->cluster, key->subscription, table), error);
    *copy = (struct partial_copy){.pages = g_array_new(FALSE, FALSE, sizeof(struct page_range))};
    for (int row = 0; row < PQntuples(rows); row++) {
        const struct page_range range = {(uint64_t)pg_number(rows, row, 2),
                                         (uint64_t)pg_number(rows, row, 3)};
        copy->position = lsn_parse(PQgetvalue(rows, row, 0));
        copy->fingerprint = (uint64_t)pg_number(rows, row, 1);
        copy->rows = (uint64_t)pg_number(rows, row, 4);
        g_array_append_val(copy->pages, range);
    }
    return rows != NULL;
}

bool copies_store(struct pg *pg, const struct progress_key *key, const char *table,
                  const struct partial_copy *copy, const char *stage, struct error *error)
{
    return pg_run(pg,
                  "INSERT INTO tailrace.copies VALUES ($1, $2, $3, $4, $5, '{}', $6, $7)"
                  " ON CONFLICT (cluster, subscription, table_name) DO UPDATE SET position = $4, "
                  "row_count = $7",
                  PG_ARGUMENTS(key->cluster, key->subscription, table,
                               lsn_text(copy->position).text, number_text(copy->fingerprint).text,
                               stage, number_text(copy->rows).text),
                  error);
}

bool copies_add_pages(struct pg *pg, const struct progress_key *key, const char *table,
                      struct page_range pages, uint64_t rows, struct error *error)
{
    return pg_run_often(
        pg,
        "UPDATE tailrace.copies SET pages = pages + int8multirange(int8range($4, $5)),"
        " row_count = row_count + $6" OUR_COPY,
        PG_ARGUMENTS(key->cluster, key->subscription, table, number_text(pages.first).text,
                     number_text(pages.end).text, number_text(rows).text),
        error);
}

static bool drop_stages(struct pg *pg, const PGresult *stages, struct error *error)
{
    for (int row = 0; row < PQntuples(stages); row++) {
        if (PQgetvalue(stages, row, 0)[0] == '\0')
            continue;
        g_autoptr(GString) sql = g_string_new("DROP TABLE IF EXISTS tailrace.");
        sql_append_identifier(sql, PQgetvalue(stages, row, 0));
        if (!pg_run(pg, sql->str, NULL, error))
            return false;
    }
    return stages != NULL;
}

bool copies_forget(struct pg *pg, const struct progress_key *key, const char *table,
                   struct error *error)
{
    g_autoptr(PGresult) stages =
        pg_query_often(pg, "DELETE FROM tailrace.copies" OUR_COPY " RETURNING stage",
                       PG_ARGUMENTS(key->cluster, key->subscription, table), error);
    return drop_stages(pg, stages, error);
}

bool copies_sweep(struct pg *pg, const struct progress_key *key, struct error *error)
{
    g_autoptr(PGresult) stages =
        pg_query(pg,
                 "DELETE FROM tailrace.copies c" OUR_ROWS " AND NOT EXISTS (SELECT FROM"
                 " tailrace.tables" OUR_ROWS " AND table_name = c.table_name"
                 " AND phase IN ('waiting', 'copying', 'failed')) RETURNING stage",
                 PG_ARGUMENTS(key->cluster, key->subscription), error);
    return drop_stages(pg, stages, error);
}

char *copies_name_stage(const struct progress_key *key, const char *table)
{
    g_autofree char *names = g_strjoin(" ", key->cluster, key->subscription, table, NULL);
    return g_strdup_printf("stage_%016" PRIx64, XXH3_64bits(names, strlen(names)));
}
