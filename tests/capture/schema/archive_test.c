#include "capture/schema/archive.h"
#include "tests/support/test.h"

static const char body[] = "SELECT 1; -- \n\\connect other\n; CREATE TABLE stray ()";

static void read_archive_of(int version)
{
    require_postgresql(version);
    struct server *server = server_new(.version = version);
    const char *database = server_create_database(server, "small");
    sql_run(database,
            "SET check_function_bodies = off; CREATE TABLE t (id int);"
            "CREATE FUNCTION f() RETURNS int LANGUAGE sql AS $$%s$$",
            body);
    const char *path = scratch_path("archive%d", version);
    child_check(.arguments = STRINGS(server_program(server, "pg_dump"), "--schema-only",
                                     "--format=custom", "--file", path, database));
    g_autofree char *bytes = NULL;
    size_t size = 0;
    cr_assert(g_file_get_contents(path, &bytes, &size, NULL));
    const char *key = sql_value(database, "SELECT '1255:' || 'f'::regproc::oid");
    json_auto_t *statements = json_pack("{sn sn}", key, "1259:1");
    struct error error;
    cr_assert(archive_read((struct slice){(uint8_t *)bytes, size}, statements, &error));
    cr_assert_eq(json_object_size(statements), 2);
    assert_contains(json_string_value(json_object_get(statements, key)), body);
    cr_assert(json_is_null(json_object_get(statements, "1259:1")));
    for (size_t cut = 0; cut < size; cut++) {
        g_autofree uint8_t *head = g_memdup2(bytes, cut);
        cr_assert_not(archive_read((struct slice){head, cut}, statements, &error), "%zu", cut);
        bytes[cut] = (char)~bytes[cut];
        archive_read((struct slice){(uint8_t *)bytes, size}, statements, &error);
        bytes[cut] = (char)~bytes[cut];
    }
    assert_contains(error.text, "pg_dump wrote an archive that this release cannot read");
}

Test(archive, gives_whole_statements_and_trusts_no_length)
{
    for (int version = SERVER_OLDEST_VERSION; version <= SERVER_NEWEST_VERSION; version++)
        read_archive_of(version);
}
