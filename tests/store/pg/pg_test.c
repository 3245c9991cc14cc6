#include "dataplane/runtime/thread.h"
#include "store/pg/pg.h"
#include "store/state/state.h"
#include "tests/support/test.h"

static struct database database_of(const struct server *server, const char *name)
{
    return (struct database){.node = "east",
                             .connection_string = server_connection_string(server, name)};
}

static struct pg *connect_to(const struct database *database, enum pg_mode mode)
{
    struct error error;
    struct pg *pg = pg_connect(database, mode, "test", &error);
    cr_assert_not_null(pg, "%s", error.text);
    return pg;
}

static const char *value_of(struct pg *pg, const char *sql, const char *const *arguments)
{
    struct error error;
    char *value = pg_value(pg, sql, arguments, &error);
    cr_assert_not_null(value, "%s", error.text);
    return scratch_keep(value);
}

/* `extra` overrides parts of the connection string. */
static void assert_refused(struct database database, const char *extra, enum pg_mode mode,
                           enum error_kind kind, const char *text)
{
    g_autofree char *changed = g_strjoin(" ", database.connection_string, extra, NULL);
    database.connection_string = changed;
    struct error error;
    cr_assert_null(pg_connect(&database, mode, "test", &error));
    assert_contains(error.text, text);
    cr_assert_eq(error.kind, kind, "%s", error.text);
}

static void assert_fails(struct pg *pg, const char *sql, enum error_kind kind, const char *sqlstate)
{
    struct error error;
    cr_assert_not(pg_run(pg, sql, NULL, &error));
    cr_assert_eq(error.kind, kind, "%s", error.text);
    cr_assert_str_eq(pg_sqlstate(pg), sqlstate);
}

Test(pg, a_session_inherits_nothing_harmful)
{
    require_postgresql(18);
    struct database database = database_of(server_new(.version = 18), "postgres");
    sql_run(database.connection_string, "ALTER ROLE postgres SET statement_timeout = '1h';"
                                        "ALTER ROLE postgres SET transaction_timeout = '2h';"
                                        "ALTER ROLE postgres SET search_path = app, public");
    for (enum pg_mode mode = PG_MODE_SQL; mode <= PG_MODE_LOGICAL; mode++) {
        g_autoptr(pg_handle) pg = connect_to(&database, mode);
        cr_assert_str_eq(value_of(pg, "SHOW statement_timeout", NULL), "0");
        cr_assert_str_eq(value_of(pg, "SHOW transaction_timeout", NULL), "0");
        cr_assert_str_eq(value_of(pg, "SHOW row_security", NULL), "off");
        cr_assert_str_eq(value_of(pg, "SHOW search_path", NULL), "pg_catalog, pg_temp");
        cr_assert_str_eq(value_of(pg, "SHOW application_name", NULL), "tailrace east test");
        cr_assert_str_eq(pg_identity(pg)->search_path, "app, public");
    }
    g_autoptr(pg_handle) physical = connect_to(&database, PG_MODE_PHYSICAL);
    cr_assert_str_eq(
        value_of(physical, "IDENTIFY_SYSTEM", NULL),
        sql_value(database.connection_string, "SELECT system_identifier FROM pg_control_system()"));
}

Test(pg, a_failure_to_connect_is_retried_only_if_that_can_help)
{
    struct server *server = server_new();
    struct database database = database_of(server, "postgres");
    sql_run(database.connection_string, "CREATE ROLE plain LOGIN");
    assert_refused(database, "dbname=nowhere", PG_MODE_SQL, ERROR_OPERATOR, "create the database");
    assert_refused(database, "user=nobody", PG_MODE_SQL, ERROR_OPERATOR, "check the role");
    assert_refused(database, "user=plain", PG_MODE_PHYSICAL, ERROR_OPERATOR, "REPLICATION");
    assert_refused(database, "dbnme=postgres", PG_MODE_SQL, ERROR_OPERATOR, "dbnme");
    assert_refused(database, "sslmode=perhaps", PG_MODE_SQL, ERROR_OPERATOR, "perhaps");
    server_stop(server);
    assert_refused(database, "", PG_MODE_SQL, ERROR_UNAVAILABLE, "node east");
}

Test(pg, a_failed_query_is_retried_only_if_that_can_help)
{
    struct server *server = server_new();
    struct database database = database_of(server, "postgres");
    g_autoptr(pg_handle) pg = connect_to(&database, PG_MODE_SQL);
    assert_fails(pg, "SELECT 1; SELECT 1 / 0; SELECT 2", ERROR_OPERATOR, "22012");
    cr_assert_str_eq(value_of(pg, "SELECT $1::text", PG_ARGUMENTS("it's")), "it's");
    cr_assert_str_eq(pg_sqlstate(pg), "");

    PGconn *holder = sql_connect(database.connection_string);
    sql_session_run(holder, "SELECT pg_advisory_lock(1)");
    assert_fails(pg, "SET lock_timeout = 1; SELECT pg_advisory_lock(1)", ERROR_UNAVAILABLE,
                 "55P03");
    PQfinish(holder);

    g_autoptr(pg_handle) other = connect_to(&database, PG_MODE_SQL);
    assert_fails(other, "SELECT pg_terminate_backend(pg_backend_pid())", ERROR_UNAVAILABLE,
                 "57P01");
    server_kill(server);
    assert_fails(pg, "SELECT 1", ERROR_UNAVAILABLE, "");
    assert_fails(pg, "SELECT 1", ERROR_UNAVAILABLE, "");
}

Test(pg, copies_in_and_out_under_an_awkward_name)
{
    struct database database = database_of(server_new(), "postgres");
    g_autoptr(pg_handle) pg = connect_to(&database, PG_MODE_SQL);
    g_autoptr(GString) name = g_string_new("");
    sql_append_name(name, (struct qualified_name){"public", "a\"; b"});
    g_autofree char *create = g_strdup_printf("CREATE TABLE %s (n int)", name->str);
    g_autofree char *in = g_strdup_printf("COPY %s FROM STDIN", name->str);
    g_autofree char *out = g_strdup_printf("COPY %s TO STDOUT", name->str);
    g_autoptr(GString) text = g_string_new("");
    for (int number = 0; number < 100000; number++)
        g_string_append_printf(text, "%d\n", number);
    const struct slice sent = {(const uint8_t *)text->str, text->len};

    struct error error;
    uint64_t rows = 0;
    cr_assert(pg_run(pg, create, NULL, &error) && pg_run(pg, in, NULL, &error) &&
              pg_copy_write(pg, sent, &error) && pg_copy_end(pg, &rows, &error));
    cr_assert_eq(rows, 100000);
    cr_assert(pg_run(pg, in, NULL, &error) && pg_copy_write(pg, slice_of_text("x\n"), &error));
    cr_assert_not(pg_copy_end(pg, &rows, &error));
    cr_assert_str_eq(pg_sqlstate(pg), "22P02");

    struct buffer received = {0};
    cr_assert(pg_run(pg, out, NULL, &error));
    for (bool done = false; !done;)
        cr_assert(pg_copy_read(pg, &received, received.size + 50000, &done, &error));
    cr_assert(slice_equal(buffer_slice(&received), sent));
    buffer_free(&received);
}

struct interruption {
    const char *database;
    struct halt *halt;
};

static void *halt_the_sleeper(void *argument)
{
    struct interruption *interruption = argument;
    sql_await(interruption->database,
              "SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
    halt_raise(interruption->halt);
    return NULL;
}

Test(pg, a_halt_ends_a_query_and_the_server_gives_it_up)
{
    struct database database = database_of(server_new(), "postgres");
    struct interruption interruption = {database.connection_string, halt_new()};
    database.halt = interruption.halt;
    struct pg *pg = connect_to(&database, PG_MODE_SQL);
    struct thread halter = {0};
    thread_start(&halter, "halter", halt_the_sleeper, &interruption);
    assert_fails(pg, "SELECT pg_sleep(3600)", ERROR_UNAVAILABLE, "");
    thread_join(&halter);
    pg_close(pg);
    sql_await(database.connection_string,
              "SELECT count(*) = 0 FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
    assert_refused(database, "", PG_MODE_SQL, ERROR_UNAVAILABLE, "stopping");
    halt_free(interruption.halt);
}

Test(pg, refuses_a_pooler_before_setting_anything)
{
    struct server *server = server_new();
    const char *folder = server_socket_folder(server);
    g_autofree char *settings = g_strdup_printf(
        "[databases]\npostgres = host=%s port=5432 user=postgres\n[pgbouncer]\nlisten_port = 6432\n"
        "unix_socket_dir = %s\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n",
        folder, folder);
    child_start(.arguments = STRINGS("/usr/sbin/pgbouncer", scratch_write("pool.ini", settings)),
                .as_postgres = true);
    struct database database = database_of(server, "postgres");
    g_autofree char *pooled = g_strconcat(database.connection_string, " port=6432", NULL);
    sql_await(pooled, "SELECT true");
    assert_refused(database, "port=6432", PG_MODE_SQL, ERROR_OPERATOR, "connection pooler");
    cr_assert_str_eq(sql_value(pooled, "SHOW row_security"), "on");
    assert_refused(database, "port=6432", PG_MODE_PHYSICAL, ERROR_OPERATOR, "connection pooler");
}

Test(pg, a_data_dir_belongs_to_one_database_whatever_its_name)
{
    struct server *server = server_new();
    server_create_database(server, "shop");
    struct error error;
    struct database database = database_of(server, "shop");
    database.state = state_open(scratch_path("data"), &error);
    struct pg *claimant = connect_to(&database, PG_MODE_SQL);
    cr_assert(pg_claim_data_dir(claimant, &error));
    pg_close(claimant);
    assert_refused(database, "dbname=postgres", PG_MODE_SQL, ERROR_OPERATOR,
                   "belongs to another database: \"shop\"");

    /* The same name and OID, on another server. */
    assert_refused(database, server_create_database(server_new(), "shop"), PG_MODE_SQL,
                   ERROR_OPERATOR, "belongs to another database");

    sql_run(server_connection_string(server, "postgres"), "ALTER DATABASE shop RENAME TO store");
    database.connection_string = server_connection_string(server, "store");
    pg_close(connect_to(&database, PG_MODE_SQL));
    state_close(database.state);
}

Test(pg, a_copy_speaks_its_own_encoding_even_after_one_that_failed)
{
    struct database database = database_of(server_new(), "postgres");
    sql_run(database.connection_string, "CREATE TABLE é (v text PRIMARY KEY)");
    struct error error;
    g_autoptr(pg_handle) pg = connect_to(&database, PG_MODE_SQL);
    static const char *const data[] = {"\xe9\n", "\xe9\n", "\xc3\xa9\n"};
    for (size_t index = 0; index < G_N_ELEMENTS(data); index++) {
        uint64_t rows = 0;
        cr_assert(pg_copy_begin(pg, "COPY public.é FROM STDIN", "LATIN1", &error), "%s",
                  error.text);
        cr_assert(pg_copy_write(pg, slice_of_text(data[index]), &error));
        cr_assert_eq(pg_copy_end(pg, &rows, &error), index != 1);
        if (index == 1)
            assert_contains(error.text, "(v)=(é) already exists");
    }
    const char *all = value_of(pg, "SELECT string_agg(v, ' ' ORDER BY v) FROM public.é", NULL);
    cr_assert_str_eq(all, "Ã© é");
}
