/* The check that stands between a fast result and a wrong one. */
#include "perf/harness/database.h"
#include "tests/support/test.h"

Test(digest, differs_whenever_the_rows_do)
{
    static const char *const changes[] = {"UPDATE t SET amount = 11 WHERE id = 1",
                                          "UPDATE t SET amount = 30 - amount",
                                          "UPDATE t SET amount = NULL WHERE id = 2",
                                          "DELETE FROM t WHERE id = 2", "INSERT INTO t TABLE t"};
    static const char first_rows[] = "TRUNCATE t; INSERT INTO t VALUES (1, 10), (2, 20)";
    struct database database = {.address = server_create_database(server_new(), "copy")};
    sql_run(database.address, "CREATE TABLE t (id int, amount int); %s", first_rows);
    const char *digest = database_digest(&database);
    for (size_t index = 0; index < G_N_ELEMENTS(changes); index++) {
        sql_run(database.address, "%s", changes[index]);
        cr_assert_str_neq(database_digest(&database), digest, "%s", changes[index]);
        sql_run(database.address, "%s", first_rows);
        database_verify(&database, digest);
    }
}
