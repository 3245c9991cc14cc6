/* What real nodes of each release have stored, kept in tests/samples/, must still read as it did.
 * A folder there has two archives of data_dirs, a dump of a control schema, and their transcript.
 *
 * TAILRACE_TEST_MAKE_SAMPLE=1 adds the folder for this program's versions, if it is missing. */
#include "store/control/schema.h"
#include "store/lmdb/environment.h"
#include "store/lmdb/format.h"
#include "store/state/state.h"
#include "tests/system/shop.h"
#include "tests/system/transcript.h"

#define SAMPLES TAILRACE_SOURCE_DIR "/tests/samples"

static const char *sample_of(unsigned data_dir, unsigned control_schema)
{
    return text_of(SAMPLES "/data%u-control%u", data_dir, control_schema);
}

/* Less the lines that name the program and its versions, or that only psql takes. */
static const char *dump_control_schema(const struct server *server, const char *database,
                                       const char *choice)
{
    const char *dump =
        child_check(.arguments = STRINGS(server_program(server, "pg_dump"), choice,
                                         "--schema=tailrace", "--no-owner", database));
    g_autoptr(GRegex) noise = g_regex_new("^(--.*|\\\\.*|)\n", G_REGEX_MULTILINE, 0, NULL);
    return scratch_keep(g_regex_replace_literal(noise, dump, -1, 0, "", 0, NULL));
}

static const char *new_database(const struct server *server)
{
    static unsigned count;
    return server_create_database(server, text_of("sample%u", count++));
}

static const char *restore_control_schema(const struct server *server, const char *sample)
{
    const char *database = new_database(server);
    sql_run(database, "CREATE TABLE orders (); %s", file_text(text_of("%s/control.sql", sample)));
    return database;
}

static void migrate_control_schema(const char *connection_string)
{
    struct error error;
    const struct database database = {.node = "east", .connection_string = connection_string};
    g_autoptr(pg_handle) pg = pg_connect(&database, PG_MODE_SQL, "sample", &error);
    cr_assert(pg != NULL && control_schema_migrate(pg, &error), "%s", error.text);
}

static const char *transcribe(const struct server *server, const char *sample, bool migrates)
{
    static const char *const archives[] = {"stream", "pgoutput"};
    static const char *const nodes[] = {"east", "west"};
    static unsigned count;
    GString *text = g_string_new(NULL);
    for (size_t index = 0; index < G_N_ELEMENTS(archives); index++) {
        const char *folder = scratch_path("unpacked%u", count++);
        cr_assert_eq(g_mkdir_with_parents(folder, 0700), 0);
        child_check(.arguments = STRINGS("tar", "--extract", "--no-same-owner", "--file",
                                         text_of("%s/%s.tar.xz", sample, archives[index])),
                    .folder = folder);
        for (size_t place = 0; place < G_N_ELEMENTS(nodes); place++) {
            const char *data_dir = text_of("%s/%s", folder, nodes[place]);
            struct error error;
            cr_assert(!migrates || data_dir_set_version(data_dir, STORE_FORMAT_VERSION, &error),
                      "%s", error.text);
            transcribe_data_dir(data_dir, nodes[place], text);
        }
    }
    const char *database = restore_control_schema(server, sample);
    if (migrates)
        migrate_control_schema(database);
    transcribe_control_schema(database, text);
    return scratch_keep(g_string_free(text, FALSE));
}

/* ---- Making one ---- */

static struct shop start_shop(const char *log)
{
    struct shop shop = shop_between(ONE_PROCESS, server_new(), server_new());
    EAST(shop.cluster)->settings = WEST(shop.cluster)->settings = text_of("log = %s", log);
    shop_configure(&shop, "on_conflict = ignore\n");
    shop_start(&shop);
    return shop;
}

/* Stops the nodes with these changes in both queues. */
static void leave_backlog(const struct shop *shop, const char *source)
{
    cluster_command(shop->cluster, 0, "pause", "apply");
    sql_run(source, "INSERT INTO orders VALUES (1000, 7, 'sample'), (1001, NULL, NULL)");
    sql_run(source, "UPDATE orders SET id = 1002 WHERE id = 1001; DELETE FROM orders WHERE id = 3");
    sql_run(source, "ALTER TABLE orders ADD later date; TRUNCATE orders");
    sql_run(source, "INSERT INTO orders (id, note) VALUES (1, 'last')");
    await_slots(source);
    cluster_stop(shop->cluster, NULL);
}

/* The log that a node keeps has the paths of this machine, and so may the file's free pages. */
static void drop_log(const char *data_dir)
{
    struct error error;
    struct state *state = state_open(data_dir, &error);
    cr_assert(state != NULL && state_delete(state, "log", &error), "%s", error.text);
    state_close(state);
    struct environment *files = environment_open(text_of("%s/state", data_dir), &error);
    cr_assert(files != NULL && environment_compact(files, &error), "%s", error.text);
    environment_close(files);
}

static void archive(const struct cluster *cluster, const char *path)
{
    drop_log(EAST(cluster)->data_dir);
    drop_log(WEST(cluster)->data_dir);
    cr_assert_str_empty(
        child_run(.arguments = STRINGS("grep", "-rlF", scratch_folder(), "east", "west"),
                  .folder = cluster->folder)
            .output);
    child_check(.arguments = STRINGS("tar", "--create", "--xz", "--owner=0", "--group=0",
                                     "--numeric-owner", "--mtime=@0", "--sort=name",
                                     "--exclude=lock*", "--file", path, "east", "west"),
                .folder = cluster->folder);
}

/* It is named for what the nodes have stored. A switchover gives them courses. */
static void make_sample(void)
{
    struct shop moved = start_shop("stream");
    const char *sample =
        sample_of(data_dir_version(EAST(moved.cluster)->data_dir),
                  (unsigned)g_ascii_strtoull(
                      sql_value(moved.target, "SELECT version FROM tailrace.format"), NULL, 10));
    cr_assert_not(g_file_test(sample, G_FILE_TEST_EXISTS), "%s is there, and must stay", sample);
    cr_assert_eq(g_mkdir_with_parents(sample, 0755), 0);
    cluster_command(moved.cluster, 0, "switchover", "--to", "west", "--yes");
    cluster_wait(moved.cluster);
    sql_run(moved.source,
            "SET session_replication_role = replica; DELETE FROM orders WHERE id = 2");
    sql_run(moved.target, "UPDATE orders SET amount = 0 WHERE id = 2");
    cluster_wait(moved.cluster);
    leave_backlog(&moved, moved.target);
    archive(moved.cluster, text_of("%s/stream.tar.xz", sample));
    file_write(text_of("%s/control.sql", sample),
               dump_control_schema(moved.server, moved.source, "--inserts"));

    struct shop logical = start_shop("pgoutput");
    leave_backlog(&logical, logical.source);
    archive(logical.cluster, text_of("%s/pgoutput.tar.xz", sample));
    file_write(text_of("%s/transcript.txt", sample), transcribe(moved.server, sample, false));
}

/* ---- Reading them ---- */

static void assert_same_text(const char *expected, const char *found, const char *complaint)
{
    const char *differences =
        child_run(.arguments = STRINGS("diff", scratch_write("expected", expected),
                                       scratch_write("found", found)))
            .output;
    cr_assert_str_eq(found, expected, "%s:\n%s", complaint, differences);
}

static void check_sample(const struct server *server, const char *sample, const char *definitions)
{
    static const char *const essentials[] = {"mirror has orders",
                                             "view has",
                                             "\"source\": \"west\"",
                                             "queue send",
                                             "queue receive-orders",
                                             "new 000003e8 00000007 sample",
                                             "is active",
                                             "update notfound"};
    const char *expected = file_text(text_of("%s/transcript.txt", sample));
    for (size_t index = 0; index < G_N_ELEMENTS(essentials); index++)
        assert_contains(expected, essentials[index]);
    assert_same_text(expected, transcribe(server, sample, false),
                     text_of("%s reads otherwise", sample));
    assert_same_text(expected, transcribe(server, sample, true),
                     text_of("%s reads otherwise once migrated", sample));
    const char *database = restore_control_schema(server, sample);
    sql_run(
        database, "DROP FUNCTION %s",
        sql_value(database, "SELECT oid::regproc FROM pg_proc WHERE proname ~ '^tailrace_fence'"));
    migrate_control_schema(database);
    assert_same_text(definitions, dump_control_schema(server, database, "--schema-only"),
                     text_of("the control schema of %s lacks a step to be as a new one", sample));
}

Test(formats, each_sample_reads_as_when_it_was_made)
{
    if (g_strcmp0(g_getenv("TAILRACE_TEST_MAKE_SAMPLE"), "1") == 0)
        make_sample();
    struct server *server = server_new();
    const char *fresh = new_database(server);
    g_autofree char *sql = control_schema_sql("postgres");
    sql_run(fresh, "%s", sql);
    const char *definitions = dump_control_schema(server, fresh, "--schema-only");
    g_autoptr(GDir) samples = g_dir_open(SAMPLES, 0, NULL);
    for (const char *name = NULL; (name = g_dir_read_name(samples)) != NULL;)
        check_sample(server, text_of(SAMPLES "/%s", name), definitions);
    cr_assert(
        g_file_test(sample_of(STORE_FORMAT_OLDEST, CONTROL_SCHEMA_OLDEST), G_FILE_TEST_EXISTS));
    cr_assert(
        g_file_test(sample_of(STORE_FORMAT_VERSION, CONTROL_SCHEMA_VERSION), G_FILE_TEST_EXISTS),
        "these versions have no sample; run this with TAILRACE_TEST_MAKE_SAMPLE=1");
}
