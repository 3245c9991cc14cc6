#include <signal.h>
#include <sys/wait.h>

#include "tests/support/process_tree.h"
#include "tests/support/test.h"

Test(support, child_gets_its_input_folder_and_environment)
{
    struct child_result result =
        child_run(.arguments = STRINGS("sh", "-c", "cat; pwd; echo $WORD$HOME >&2; exit 3"),
                  .folder = "/usr", .environment = STRINGS("WORD=a=b", "HOME"), .input = "in\n");
    cr_assert_eq(result.status, 3);
    cr_assert_str_eq(result.output, "in\n/usr\n");
    cr_assert_str_eq(result.errors, "a=b\n");
}

Test(support, child_can_be_awaited_and_signalled)
{
    struct child *child = child_start(.arguments = STRINGS("sh", "-c", "echo up; exec sleep 600"));
    cr_assert(child_await_text(child, "up", TEST_PATIENCE_SECONDS));
    cr_assert_eq(child_wait(child, 0.01), CHILD_RUNNING);
    child_signal(child, SIGTERM);
    cr_assert_eq(child_wait(child, TEST_PATIENCE_SECONDS), 128 + SIGTERM);
}

Test(support, a_killed_test_leaves_no_server_or_folder)
{
    struct {
        char folder[64];
        pid_t backend;
    } left = {0};
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    pid_t test = fork();
    if (test == 0) {
        PGconn *session = sql_connect(server_connection_string(server_new(0), "postgres"));
        left.backend = PQbackendPID(session);
        kill(left.backend, SIGSTOP);
        g_strlcpy(left.folder, scratch_folder(), sizeof left.folder);
        (void)!write(ends[1], &left, sizeof left);
        kill(getpid(), SIGKILL);
    }
    close(ends[1]);
    cr_assert_eq(read(ends[0], &left, sizeof left), sizeof left);
    cr_assert_eq(waitpid(test, NULL, 0), test);
    cr_assert(process_await_end(left.backend, TEST_PATIENCE_SECONDS));
    for (int tries = 0; access(left.folder, F_OK) == 0; tries++) {
        cr_assert_lt(tries, TEST_PATIENCE_SECONDS * 100);
        g_usleep(10000);
    }
}

Test(support, server_keeps_its_rows_through_every_kind_of_stop)
{
    struct server *server = server_new(.settings = STRINGS("work_mem = 5MB"));
    const char *database = server_create_database(server, "it's \"odd\"");
    cr_assert_str_eq(sql_value(database, "SHOW work_mem"), "5MB");
    sql_run(database, "CREATE TABLE t (n int)");
    void (*const stops[])(struct server *) = {server_stop, server_stop_immediately, server_kill};
    for (size_t i = 0; i < G_N_ELEMENTS(stops); i++) {
        sql_run(database, "INSERT INTO t VALUES (1)");
        stops[i](server);
        cr_assert_eq(PQping(database), PQPING_NO_RESPONSE);
        server_start(server);
        sql_await(database, "SELECT count(*) = %zu FROM t", i + 1);
    }
}

Test(support, digest_sees_rows_but_not_their_order)
{
    require_postgresql(18);
    const char *old = server_connection_string(server_new(.version = 15), "postgres");
    const char *new = server_connection_string(server_new(.version = 18), "postgres");
    sql_run(old, "CREATE TABLE t (a int, b text); INSERT INTO t VALUES (1, ''), (2, NULL)");
    sql_run(new, "CREATE TABLE t (b text, a int); INSERT INTO t VALUES (NULL, 2), ('', 1)");
    cr_assert_str_eq(sql_digest(old, "public"), sql_digest(new, "public"));
    sql_run(new, "UPDATE t SET b = '' WHERE a = 2");
    cr_assert_str_neq(sql_digest(old, "public"), sql_digest(new, "public"));
}

/* So many random ports would all but surely hold one twice. */
Test(support, a_free_port_is_given_once_and_is_none_that_a_connection_may_take)
{
    const char *range = file_text("/proc/sys/net/ipv4/ip_local_port_range");
    g_autoptr(GHashTable) given = g_hash_table_new(NULL, NULL);
    for (unsigned count = 0; count < 600; count++) {
        unsigned port = free_port();
        cr_assert_lt(port, strtoul(range, NULL, 10));
        cr_assert(g_hash_table_add(given, GUINT_TO_POINTER(port)), "%u again", port);
    }
}
