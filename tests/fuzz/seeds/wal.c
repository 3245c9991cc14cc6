/* The WAL of some scripts. Each makes its own tables, so the mirror can start almost empty, and an
 * input is quick to run. */
#include "tests/fuzz/targets/wal.h"

#include "capture/catalog/mirror.h"
#include "dataplane/base/lsn.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/parts.h"
#include "tests/fuzz/seeds/servers.h"
#include "tests/fuzz/seeds/wal_scripts.h"
#include "tests/fuzz/seeds/wal_slices.h"

enum {
    DEFAULT_TABLESPACE = 1663,
    SEGMENT_BITS = 24,
    FIRST_USER_OID = 16384,
    FEW_SCRIPTS = 2,
    RAW_SIZE_LIMIT = 48 << 10,
    MANAGER_BTREE = 11,
};

struct recording {
    struct wal_source source; /* First, so that it leads back to the rest. */
    PGconn *session;
    struct wal_identity identity;
    struct wal_plan plan;
    struct mirror *mirror;
    struct buffer wal;
};

static uint64_t ask_number(PGconn *session, const char *expression)
{
    return number_of(sql_session_value(session, "SELECT %s", expression));
}

static void describe_catalog(struct recording *recording, enum catalog_kind kind)
{
    g_autoptr(PGresult) columns =
        sql_session_query(recording->session,
                          "SELECT attname, attlen, attalign, pg_relation_filenode(attrelid)"
                          " FROM pg_attribute WHERE attrelid = %u AND attnum > 0 ORDER BY attnum",
                          catalog_oid(kind));
    struct buffer description = {0};
    for (int row = 0; row < PQntuples(columns); row++)
        layout_describe(&description, PQgetvalue(columns, row, 0),
                        (int16_t)pg_number(columns, row, 1), PQgetvalue(columns, row, 2)[0]);
    catalog_set_layout(recording->mirror->catalog, kind, buffer_slice(&description));
    pages_watch(recording->mirror->pages,
                file_key(DEFAULT_TABLESPACE, (uint32_t)pg_number(columns, 0, 3)), kind);
    buffer_free(&description);
}

static void copy_rows(struct recording *recording, enum catalog_kind kind, const char *oids)
{
    g_autofree char *sql = g_strdup_printf(
        "SELECT substr(page, lp_off + 19, lp_len - 18) FROM %s c,"
        " public.get_raw_page(c.tableoid::regclass::text, (ctid::text::point)[0]::int) page,"
        " public.heap_page_items(page) WHERE lp = (ctid::text::point)[1] AND oid IN (%s)",
        catalog_name(kind), oids);
    g_autoptr(PGresult) rows = binary_rows(recording->session, sql);
    for (int row = 0; row < PQntuples(rows); row++)
        catalog_change(recording->mirror->catalog, kind, (struct slice){0}, cell(rows, row, 0));
}

static void make_mirror(struct recording *recording)
{
    recording->mirror = mirror_new(DEFAULT_TABLESPACE);
    for (enum catalog_kind kind = 0; kind < CATALOG_COUNT; kind++)
        describe_catalog(recording, kind);
    copy_rows(recording, CATALOG_NAMESPACE, "11");  /* pg_catalog */
    copy_rows(recording, CATALOG_TYPE, "23, 1007"); /* int4, and its array. */
}

/* From the file itself. What follows a switch is padding. */
static void copy_wal(struct recording *recording, uint64_t end)
{
    const uint64_t segment = 1U << SEGMENT_BITS;
    for (uint64_t at = recording->plan.position; at < end; at = (at / segment + 1) * segment) {
        g_autofree char *sql = g_strdup_printf(
            "SELECT pg_read_binary_file('pg_wal/' || pg_walfile_name('" LSN_FORMAT "'), %lu, %lu)",
            LSN_PARTS(at + 1), at % segment, MIN(end - at, segment - at % segment));
        g_autoptr(PGresult) bytes = binary_rows(recording->session, sql);
        put_slice(&recording->wal, cell(bytes, 0, 0));
    }
}

static void perform(struct recording *recording, const struct wal_script *script)
{
    PGconn *session = recording->session;
    const char *position = "pg_current_wal_insert_lsn() - '0/0'";
    if (script->compression != NULL)
        sql_session_run(session, "SET wal_compression = %s; SELECT pg_backup_start('', true)",
                        script->compression);
    recording->plan.position = ask_number(session, position);
    sql_session_run(session, "CREATE SCHEMA s");
    for (const char *const *statement = script->statements; *statement != NULL; statement++)
        sql_session_run(session, "%s", *statement);
    uint64_t end = ask_number(session, position);
    sql_session_run(session, "DROP SCHEMA s CASCADE");
    copy_wal(recording, end);
    if (script->compression != NULL)
        sql_session_run(session, "SELECT pg_backup_stop(false)");
}

static bool fetch(struct wal_source *source, uint64_t position, uint64_t limit, struct slice *bytes,
                  struct error *error)
{
    const struct recording *recording = (struct recording *)source;
    (void)error;
    *bytes = (struct slice){recording->wal.bytes + (position - recording->plan.position),
                            limit - position};
    return true;
}

static void do_nothing(struct wal_source *source)
{
    (void)source;
}

/* Most of the WAL of a small script is about indexes, and catalogs that capture does not watch. */
static bool is_noise(const struct recording *recording, const struct wal_record *record)
{
    struct record_parts parts;
    if (record->manager == MANAGER_BTREE || !record_split(record, &parts))
        return true;
    if (parts.block_count == 0)
        return record->manager == MANAGER_STANDBY
                   ? record->info == 0
                   : record->manager == MANAGER_TRANSACTION && (record->info & 0x70) == 0x60;
    uint64_t file = parts.blocks[0].file;
    return (uint32_t)file < FIRST_USER_OID &&
           pages_catalog(recording->mirror->pages, file) == CATALOG_COUNT;
}

/* Returns how many. */
static size_t put_records(struct recording *recording, struct buffer *parts)
{
    struct wal_reader *reader =
        wal_reader_new(&recording->source, &recording->identity, recording->plan.position);
    uint64_t end = recording->plan.position + recording->wal.size;
    struct wal_record record;
    struct error error;
    size_t count = 0;
    for (enum wal_step step;
         (step = wal_reader_next(reader, end, &record, &error)) != WAL_CAUGHT_UP;) {
        if (step == WAL_FAILED)
            test_abort("%s", error.text);
        if (step != WAL_RECORD || is_noise(recording, &record))
            continue;
        put_u32(parts, record.xid);
        put_u8(parts, record.info);
        put_u8(parts, record.manager);
        put_slice(parts, record.body);
        end_part(parts);
        count++;
    }
    wal_reader_free(reader);
    return count;
}

static void add_script(GPtrArray *seeds, struct recording *recording,
                       const struct wal_script *script)
{
    make_mirror(recording);
    perform(recording, script);
    struct buffer parts = {0};
    size_t count = put_records(recording, &parts);
    struct buffer journal = {0};
    mirror_dump(recording->mirror, &journal);
    struct wal_plan plan = recording->plan;
    wal_input_add(seeds, plan, buffer_slice(&journal), buffer_slice(&parts));
    plan.flags = PLAN_RAW;
    if (recording->wal.size <= RAW_SIZE_LIMIT)
        wal_input_add(seeds, plan, buffer_slice(&journal), buffer_slice(&recording->wal));
    plan.flags = seeds->len % 2 == 0 ? PLAN_LET_GO : PLAN_LATIN1;
    plan.restart_after = (uint16_t)(count - 2);
    wal_input_add(seeds, plan, buffer_slice(&journal), buffer_slice(&parts));
    wal_slices_add(seeds, recording->plan, recording->mirror, buffer_slice(&parts));
    buffer_free(&journal);
    buffer_free(&parts);
    buffer_free(&recording->wal);
    mirror_free(recording->mirror);
}

static bool can_run(PGconn *session, const struct wal_script *script)
{
    return script->compression == NULL ||
           sql_session_value(session,
                             "SELECT name FROM pg_settings"
                             " WHERE name = 'wal_compression' AND '%s' = ANY (enumvals)",
                             script->compression)[0] != '\0';
}

void seed_wal(GPtrArray *seeds, bool few)
{
    static const struct wal_source_operations operations = {fetch, do_nothing, do_nothing};
    for (int version = 0; (version = next_version(version, few)) != 0;) {
        struct server *server =
            server_new(.version = version,
                       .settings = STRINGS("full_page_writes = off", "autovacuum = off"));
        PGconn *session = sql_connect(server_connection_string(server, "postgres"));
        sql_session_run(session, "CREATE EXTENSION pageinspect; SET search_path = s;"
                                 "SET client_min_messages = error");
        uint64_t system = ask_number(session, "system_identifier FROM pg_control_system()");
        struct recording recording = {
            .source = {&operations, -1},
            .session = session,
            .identity = {.system_identifier = system,
                         .timeline = 1,
                         .segment_size = 1U << SEGMENT_BITS,
                         .version = (uint32_t)version},
            .plan = {.system_identifier = system,
                     .tablespace = DEFAULT_TABLESPACE,
                     .database = (uint32_t)ask_number(
                         session, "oid FROM pg_database WHERE datname = current_database()"),
                     .version = (uint8_t)(version - WAL_OLDEST_VERSION),
                     .segment_bits = SEGMENT_BITS},
        };
        for (size_t index = 0; few ? index < FEW_SCRIPTS : wal_scripts[index].statements[0] != NULL;
             index++) {
            if (can_run(session, &wal_scripts[index]))
                add_script(seeds, &recording, &wal_scripts[index]);
        }
        PQfinish(session);
        server_stop(server);
    }
}
