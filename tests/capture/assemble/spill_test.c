#include <sys/stat.h>

#include "capture/assemble/merge.h"
#include "tests/capture/oracle.h"
#include "tests/capture/rig.h"

TestSuite(spill, .timeout = 300);

/* Of the nameless files that this process has open. */
static uint64_t spilled_bytes(void)
{
    uint64_t size = 0;
    g_autoptr(GDir) descriptors = g_dir_open("/proc/self/fd", 0, NULL);
    for (const char *name = NULL; (name = g_dir_read_name(descriptors)) != NULL;) {
        g_autofree char *path = g_strconcat("/proc/self/fd/", name, NULL);
        g_autofree char *target = g_file_read_link(path, NULL);
        struct stat status;
        if (target != NULL && g_str_has_suffix(target, "/spill (deleted)") &&
            stat(path, &status) == 0)
            size += (uint64_t)status.st_size;
    }
    return size;
}

static void append_numbered(struct pendings *pendings, uint32_t xid, uint64_t position)
{
    uint8_t tuple[4000];
    memset(tuple, (int)position, sizeof tuple);
    pending_append(pendings, pendings_open(pendings, xid, position),
                   &(struct pending_head){.position = position, .file = xid}, (struct slice){0},
                   (struct slice){tuple, sizeof tuple - position % 7});
}

Test(spill, many_small_logs_leave_memory_and_merge_in_order)
{
    enum {
        CHANGES = 30000
    };
    struct error error;
    struct pendings *pendings = pendings_new(scratch_folder(), CAPTURE_USUAL_MEMORY);
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed());
    uint32_t last_xid = 2;
    for (uint64_t position = 1; position <= CHANGES; position++) {
        last_xid += g_rand_boolean(random) ? 1 : 0;
        append_numbered(pendings, g_rand_int_range(random, 0, 10) == 0 ? 1 : last_xid, position);
        cr_assert(pendings_make_room(pendings, &error), "%s", error.text);
    }
    cr_assert_gt(spilled_bytes(), CHANGES * 4000 - (33 << 20));

    struct merge merge = {.pendings = pendings};
    for (uint32_t xid = 1; xid <= last_xid; xid++) {
        if (pendings_find(pendings, xid) != NULL)
            merge_add(&merge, pendings_find(pendings, xid));
    }
    uint64_t count = 0;
    for (struct pending_change change; !merge_is_empty(&merge);) {
        if (!merge_next(&merge, &change, &error) || change.head.position != ++count ||
            change.new.size != 4000 - count % 7 || change.new.bytes[3990] != (uint8_t)count)
            cr_assert_fail("change %zu is wrong", count);
    }
    cr_assert_eq(count, CHANGES);
    cr_assert_eq(spilled_bytes(), 0);
    merge_free(&merge);
    pendings_free(pendings);
}

Test(spill, a_failed_write_can_be_repeated_and_damage_is_found)
{
    struct error error;
    const char *folder = scratch_path("later");
    struct pendings *pendings = pendings_new(folder, CAPTURE_USUAL_MEMORY);
    for (uint64_t position = 1; position <= 300; position++)
        append_numbered(pendings, 1, position);
    cr_assert_not(pendings_make_room(pendings, &error));
    assert_contains(error.text, folder);
    cr_assert_eq(mkdir(folder, 0700), 0);
    int file = dup(0); /* The lowest free descriptor, which the spill file then takes. */
    close(file);
    cr_assert(pendings_make_room(pendings, &error));
    cr_assert_eq(pwrite(file, "x", 1, 5000), 1);
    struct pending_change change;
    cr_assert_not(pending_read(pendings, pendings_find(pendings, 1), &change, &error));
    assert_contains(error.text, "damaged");
    pendings_free(pendings);
}

Test(spill, a_large_open_transaction_waits_on_disk_while_others_pass)
{
    struct rig *rig = rig_new(server_new(), "*");
    sql_run(rig->source,
            "CREATE TABLE t (k int PRIMARY KEY, v text); CREATE TABLE u (k int, v text);"
            "ALTER TABLE t ALTER v SET STORAGE EXTERNAL");
    oracle_start(rig->source);
    rig_start(rig);
    PGconn *large = sql_connect(rig->source);
    sql_session_run(
        large, "BEGIN; INSERT INTO t SELECT g, repeat('a', 500) FROM generate_series(1, 5000) g"
               " ON CONFLICT DO NOTHING; SAVEPOINT s; UPDATE t SET v = v || 'undone';"
               "ROLLBACK TO s; ALTER TABLE t ADD w int; SAVEPOINT s;"
               "INSERT INTO t VALUES (0, repeat('large', 500000), 7); RELEASE s;"
               "UPDATE t SET w = k WHERE k %% 2 = 0");
    rig_expect(rig, "INSERT INTO u (v) VALUES ('passes')", "insert public.u (~,passes)\n");
    cr_expect_gt(spilled_bytes(), 6 << 20);
    cr_expect_str_eq(oracle_changes(rig->source), "insert public.u (~,passes)\n");
    sql_session_run(large, "COMMIT");
    PQfinish(large);
    const char *captured = rig_changes(rig);
    assert_same_changes(captured, oracle_changes(rig->source));
    cr_expect_eq(spilled_bytes(), 0);
    rig_free(rig);
}
