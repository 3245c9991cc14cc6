/* The control schema's list of tables. */
#include "store/control/schema.h"
#include "store/control/tables.h"
#include "tests/support/test.h"

TestSuite(control_tables, .timeout = 300);

Test(control_tables, writers_are_found_without_a_scan_though_none_was_named_at_the_last_analyze)
{
    const struct database database = {
        .node = "west", .connection_string = server_create_database(server_new(), "target")};
    g_autofree char *schema = control_schema_sql("postgres");
    sql_run(database.connection_string,
            "%s INSERT INTO tailrace.tables SELECT 'c', 's', 'public.t' || n, 'loading', 'waiting',"
            " '', 'foreign', '0/0', 0, now(), 'copy' FROM generate_series(1, 5000) n;"
            " ANALYZE tailrace.tables",
            schema);
    struct error error;
    g_autoptr(pg_handle) pg = pg_connect(&database, PG_MODE_SQL, "test", &error);
    cr_assert(pg != NULL && pg_run(pg, "BEGIN", NULL, &error), "%s", error.text);
    struct table *table = table_new(&(struct table_shape){.name = {"public", "t1"}});
    cr_assert(tables_require_sole_writer(pg, &(struct progress_key){"c", "s"}, table, NULL, &error),
              "%s", error.text);
    table_release(table);
    g_autofree char *scans =
        pg_value(pg,
                 "SELECT seq_scan || ' ' || idx_scan FROM pg_stat_xact_user_tables"
                 " WHERE relid = 'tailrace.tables'::regclass",
                 NULL, &error);
    cr_assert_str_eq(scans, "0 1");
}
