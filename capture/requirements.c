#include "capture/requirements.h"

#include "capture/source/files.h"
#include "capture/source_facts.h"
#include "dataplane/base/lsn.h"

/* One connection is the doorbell, and another takes snapshots, with a temporary slot. */
enum {
    SENDERS_NEEDED = 2
};

struct inquiry {
    struct pg *pg;
    bool seeding;
    GPtrArray *problems;
    struct source_facts *facts;
    /* What the answers so far allow. */
    bool has_log;
    bool sees_directory;
    bool can_replicate;
};

#define add_problem(inquiry, ...) g_ptr_array_add((inquiry)->problems, g_strdup_printf(__VA_ARGS__))

static bool check_version(struct inquiry *inquiry)
{
    int version = PQserverVersion(pg_connection(inquiry->pg)) / 10000;
    inquiry->facts->identity.version = (uint32_t)version;
    if (version >= WAL_OLDEST_VERSION && version <= WAL_NEWEST_VERSION)
        return true;
    add_problem(inquiry, "the source is PostgreSQL %d, and capture reads the WAL of %d to %d; %s",
                version, WAL_OLDEST_VERSION, WAL_NEWEST_VERSION,
                version < WAL_OLDEST_VERSION ? "upgrade the server" : "upgrade Tailrace");
    return false;
}

static bool check_settings(struct inquiry *inquiry, struct error *error)
{
    g_autoptr(PGresult) result =
        pg_query(inquiry->pg,
                 "SELECT current_setting('wal_level'), pg_is_in_recovery(),"
                 " current_setting('server_encoding'), database_block_size, wal_block_size,"
                 " max_data_alignment, bytes_per_wal_segment, dattablespace"
                 " FROM pg_control_init(), pg_database WHERE datname = current_database()",
                 NULL, error);
    if (result == NULL)
        return false;
    const char *level = PQgetvalue(result, 0, 0);
    inquiry->facts->encoding = encoding_find(PQgetvalue(result, 0, 2));
    if (strcmp(level, "logical") != 0)
        add_problem(inquiry,
                    "the source's wal_level is %s, and capture needs logical; run ALTER SYSTEM SET "
                    "wal_level = logical; and restart the server",
                    level);
    inquiry->has_log = !pg_flag(result, 0, 1);
    if (!inquiry->has_log)
        add_problem(inquiry, "the source is a standby; point `database` at its primary");
    if (pg_number(result, 0, 3) != HEAP_PAGE_SIZE || pg_number(result, 0, 4) != WAL_PAGE_SIZE ||
        pg_number(result, 0, 5) != 8)
        add_problem(inquiry, "the source was built with unusual page sizes or alignment; use a "
                             "64-bit build of PostgreSQL with its default 8 kB pages");
    inquiry->facts->identity.segment_size = (uint32_t)pg_number(result, 0, 6);
    inquiry->facts->tablespace = (uint32_t)pg_number(result, 0, 7);
    return true;
}

static bool check_privileges(struct inquiry *inquiry, struct error *error)
{
    g_autoptr(PGresult) result = pg_query(
        inquiry->pg,
        "SELECT quote_ident(rolname), rolsuper OR rolreplication,"
        " pg_has_role('pg_read_all_settings', 'USAGE'),"
        " (SELECT string_agg(f, ', ') FROM unnest(ARRAY['pg_backup_start(text, boolean)',"
        " 'pg_backup_stop(boolean)', 'pg_read_binary_file(text, bigint, bigint, boolean)']) f"
        " WHERE NOT has_function_privilege(f, 'EXECUTE'))"
        " FROM pg_roles WHERE rolname = current_user",
        NULL, error);
    if (result == NULL)
        return false;
    const char *role = PQgetvalue(result, 0, 0);
    inquiry->can_replicate = pg_flag(result, 0, 1);
    inquiry->sees_directory = pg_flag(result, 0, 2);
    if (!inquiry->can_replicate)
        add_problem(inquiry,
                    "the role %s lacks the privilege to use replication slots; as a superuser, run "
                    "ALTER ROLE %s REPLICATION;",
                    role, role);
    if (!inquiry->sees_directory)
        add_problem(inquiry,
                    "the role %s lacks the privilege to ask where the WAL files are; as a "
                    "superuser, run GRANT pg_read_all_settings TO %s;",
                    role, role);
    if (inquiry->seeding && !PQgetisnull(result, 0, 3))
        add_problem(inquiry,
                    "the role %s lacks the privilege to copy the catalogs; as a superuser in the "
                    "source database, run GRANT EXECUTE ON FUNCTION %s TO %s;",
                    role, PQgetvalue(result, 0, 3), role);
    return true;
}

static bool check_files(struct inquiry *inquiry, struct error *error)
{
    struct source_facts *facts = inquiry->facts;
    g_autoptr(PGresult) result =
        pg_query(inquiry->pg,
                 "SELECT f, left(pg_walfile_name(f), 8), current_setting('data_directory')"
                 " FROM pg_current_wal_flush_lsn() f",
                 NULL, error);
    if (result == NULL)
        return false;
    facts->flushed = lsn_parse(PQgetvalue(result, 0, 0));
    facts->identity.timeline = (uint32_t)g_ascii_strtoull(PQgetvalue(result, 0, 1), NULL, 16);
    g_snprintf(facts->wal_directory, sizeof facts->wal_directory, "%s/pg_wal",
               PQgetvalue(result, 0, 2));
    struct error problem;
    if (!wal_files_check(facts->wal_directory, &facts->identity, facts->flushed, &problem))
        add_problem(inquiry, "%s", problem.text);
    return true;
}

/* What must hold whenever capture runs. */
static bool check_server(struct inquiry *inquiry, struct error *error)
{
    *inquiry->facts = (struct source_facts){
        .identity.system_identifier = pg_identity(inquiry->pg)->system_identifier,
        .database = pg_identity(inquiry->pg)->database_oid,
    };
    if (!check_version(inquiry))
        return true;
    if (!check_settings(inquiry, error) || !check_privileges(inquiry, error))
        return false;
    return !inquiry->has_log || !inquiry->sees_directory || check_files(inquiry, error);
}

/* What Tailrace itself holds counts as free, so that a running node passes. */
static bool check_room(struct inquiry *inquiry, struct error *error)
{
    g_autoptr(PGresult) result = pg_query(
        inquiry->pg,
        "SELECT current_setting('max_replication_slots'),"
        " (SELECT 2 + count(*) - least(1, count(*) FILTER (WHERE slot_name LIKE 'tailrace%'))"
        " FROM pg_replication_slots WHERE NOT (temporary AND slot_name LIKE 'tailrace%')),"
        " current_setting('max_wal_senders'),"
        " (SELECT count(*) FROM pg_stat_replication WHERE application_name NOT LIKE 'tailrace %')",
        NULL, error);
    if (result == NULL)
        return false;
    int slots = (int)pg_number(result, 0, 1);
    int senders = (int)pg_number(result, 0, 3) + SENDERS_NEEDED;
    if (pg_number(result, 0, 0) < slots)
        add_problem(inquiry,
                    "the source has too few free replication slots, of which capture needs two; "
                    "run ALTER SYSTEM SET max_replication_slots = %d; and restart the server",
                    slots);
    if (pg_number(result, 0, 2) < senders) {
        inquiry->can_replicate = false;
        add_problem(inquiry,
                    "the source has too few free WAL senders, of which capture needs two; run "
                    "ALTER SYSTEM SET max_wal_senders = %d; and restart the server",
                    senders);
    }
    return true;
}

static void check_replication_connection(struct inquiry *inquiry)
{
    struct error problem;
    g_autoptr(pg_handle) pg =
        pg_connect(pg_database(inquiry->pg), PG_MODE_PHYSICAL, "check", &problem);
    if (pg == NULL)
        add_problem(inquiry,
                    "the source refuses a physical replication connection, which needs a line for "
                    "the database `replication` in pg_hba.conf: %s",
                    problem.text);
}

static void check_io_uring(struct inquiry *inquiry)
{
    struct error problem;
    struct wal_source *source = wal_files_open("", &inquiry->facts->identity, &problem);
    if (source != NULL)
        source->operations->close(source);
    else
        add_problem(inquiry, "%s", problem.text);
}

bool capture_check_requirements(struct pg *pg, GPtrArray *problems, struct error *error)
{
    struct source_facts facts;
    struct inquiry inquiry = {.pg = pg, .seeding = true, .problems = problems, .facts = &facts};
    if (!check_server(&inquiry, error) || !check_room(&inquiry, error))
        return false;
    if (inquiry.can_replicate)
        check_replication_connection(&inquiry);
    check_io_uring(&inquiry);
    return true;
}

bool source_facts_read(struct pg *pg, bool seeding, struct source_facts *facts, struct error *error)
{
    g_autoptr(GPtrArray) problems = g_ptr_array_new_with_free_func(g_free);
    struct inquiry inquiry = {.pg = pg, .seeding = seeding, .problems = problems, .facts = facts};
    if (!check_server(&inquiry, error))
        return false;
    if (problems->len == 0)
        return true;
    g_ptr_array_add(problems, NULL);
    g_autofree char *text = g_strjoinv(" Also, ", (char **)problems->pdata);
    return fail(error, ERROR_OPERATOR, "%s", text);
}
