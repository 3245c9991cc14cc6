#include "capture/requirements.h"

#include "capture/source/files.h"
#include "capture/source_facts.h"
#include "capture/standby/timelines.h"
#include "dataplane/base/lsn.h"

/* One connection follows the log, and another takes snapshots, with a temporary slot. */
enum {
    SENDERS_NEEDED = 2
};

struct inquiry {
    struct pg *pg;
    enum log_source source;
    bool seeding;
    GPtrArray *problems;  /* What would stop any log source. */
    GPtrArray *obstacles; /* What would stop this one. It may be the same array. */
    struct source_facts *facts;
    /* What the answers so far allow. */
    bool has_log;
    bool sees_directory;
    bool can_replicate;
};

#define add_problem(inquiry, ...) g_ptr_array_add((inquiry)->problems, g_strdup_printf(__VA_ARGS__))
#define add_obstacle(inquiry, ...) \
    g_ptr_array_add((inquiry)->obstacles, g_strdup_printf(__VA_ARGS__))

static bool reads_wal(const struct inquiry *inquiry)
{
    return inquiry->source != LOG_SOURCE_PGOUTPUT;
}

static bool check_version(struct inquiry *inquiry)
{
    int version = PQserverVersion(pg_connection(inquiry->pg)) / 10000;
    inquiry->facts->identity.version = (uint32_t)version;
    if (version < WAL_OLDEST_VERSION)
        add_problem(
            inquiry,
            "the source is PostgreSQL %d, and capture needs %d or later; upgrade the server",
            version, WAL_OLDEST_VERSION);
    else if (version > WAL_NEWEST_VERSION && reads_wal(inquiry))
        add_obstacle(inquiry,
                     "the source is PostgreSQL %d, and capture reads the WAL of %d to %d; upgrade "
                     "Tailrace, or use `log = pgoutput`",
                     version, WAL_OLDEST_VERSION, WAL_NEWEST_VERSION);
    else
        return true;
    return false;
}

static bool check_settings(struct inquiry *inquiry, struct error *error)
{
    g_autoptr(PGresult) result = pg_query(
        inquiry->pg, "SELECT current_setting('wal_level'), pg_is_in_recovery()", NULL, error);
    if (result == NULL)
        return false;
    const char *level = PQgetvalue(result, 0, 0);
    if (strcmp(level, "logical") != 0)
        add_problem(inquiry,
                    "the source's wal_level is %s, and capture needs logical; run ALTER SYSTEM SET "
                    "wal_level = logical; and restart the server",
                    level);
    inquiry->has_log = !pg_flag(result, 0, 1);
    if (!inquiry->has_log)
        add_problem(inquiry, "the source is a standby; point `database` at its primary");
    return true;
}

/* Some managed services grant replication through a role of their own, so it is also tried. */
static bool check_replication_privilege(struct inquiry *inquiry, struct error *error)
{
    g_autoptr(PGresult) result = pg_query(inquiry->pg,
                                          "SELECT quote_ident(rolname), rolsuper OR rolreplication"
                                          " FROM pg_roles WHERE rolname = current_user",
                                          NULL, error);
    if (result == NULL)
        return false;
    struct error refusal;
    g_autoptr(pg_handle) tried =
        pg_flag(result, 0, 1)
            ? NULL
            : pg_connect(pg_database(inquiry->pg), PG_MODE_LOGICAL, "check", &refusal);
    inquiry->can_replicate = pg_flag(result, 0, 1) || tried != NULL;
    const char *role = PQgetvalue(result, 0, 0);
    if (!inquiry->can_replicate)
        add_problem(inquiry,
                    "the role %s lacks the privilege to use replication slots; as a superuser, run "
                    "ALTER ROLE %s REPLICATION;",
                    role, role);
    return true;
}

/* A function that a service has taken away counts as refused. */
static bool check_wal_privileges(struct inquiry *inquiry, struct error *error)
{
    g_autoptr(PGresult) result =
        pg_query(inquiry->pg,
                 "SELECT quote_ident(current_user), pg_has_role('pg_read_all_settings', 'USAGE'),"
                 " (SELECT string_agg(f, ', ') FROM unnest(ARRAY['pg_backup_start(text, boolean)',"
                 " 'pg_backup_stop(boolean)', 'pg_read_binary_file(text, bigint, bigint, boolean)',"
                 " 'pg_control_init()']) f"
                 " WHERE has_function_privilege(to_regprocedure(f), 'EXECUTE') IS NOT TRUE),"
                 " has_function_privilege(to_regprocedure('pg_control_init()'), 'EXECUTE')",
                 NULL, error);
    if (result == NULL)
        return false;
    const char *role = PQgetvalue(result, 0, 0);
    inquiry->sees_directory = pg_flag(result, 0, 1);
    inquiry->has_log &= pg_flag(result, 0, 3);
    if (inquiry->source == LOG_SOURCE_FILES && !inquiry->sees_directory)
        add_obstacle(inquiry,
                     "the role %s lacks the privilege to ask where the WAL files are; as a "
                     "superuser, run GRANT pg_read_all_settings TO %s;",
                     role, role);
    if ((inquiry->seeding || !pg_flag(result, 0, 3)) && !PQgetisnull(result, 0, 2))
        add_obstacle(inquiry,
                     "the role %s lacks the privilege to copy the catalogs; as a superuser in the "
                     "source database, run GRANT EXECUTE ON FUNCTION %s TO %s;",
                     role, PQgetvalue(result, 0, 2), role);
    return true;
}

static bool check_wal(struct inquiry *inquiry, struct error *error)
{
    struct source_facts *facts = inquiry->facts;
    g_autoptr(PGresult) result =
        pg_query(inquiry->pg,
                 "SELECT database_block_size, wal_block_size, max_data_alignment,"
                 " bytes_per_wal_segment, dattablespace, f, left(pg_walfile_name(f), 8)"
                 " FROM pg_control_init(), pg_current_wal_flush_lsn() f, pg_database"
                 " WHERE datname = current_database()",
                 NULL, error);
    if (result == NULL)
        return false;
    if (pg_number(result, 0, 0) != HEAP_PAGE_SIZE || pg_number(result, 0, 1) != WAL_PAGE_SIZE ||
        pg_number(result, 0, 2) != 8)
        add_obstacle(inquiry, "the source was built with unusual page sizes or alignment; use a "
                              "64-bit build of PostgreSQL with its default 8 kB pages");
    facts->identity.segment_size = (uint32_t)pg_number(result, 0, 3);
    facts->tablespace = (uint32_t)pg_number(result, 0, 4);
    facts->flushed = lsn_parse(PQgetvalue(result, 0, 5));
    facts->identity.timeline = (uint32_t)g_ascii_strtoull(PQgetvalue(result, 0, 6), NULL, 16);
    return true;
}

static bool check_files(struct inquiry *inquiry, struct error *error)
{
    struct source_facts *facts = inquiry->facts;
    g_autofree char *directory = pg_value(inquiry->pg, "SHOW data_directory", NULL, error);
    if (directory == NULL)
        return false;
    g_snprintf(facts->wal_directory, sizeof facts->wal_directory, "%s/pg_wal", directory);
    struct error problem;
    if (wal_files_check(facts->wal_directory, &facts->identity, facts->flushed, &problem))
        return true;
    /* That position may have been among the zeros of a switch, or in a file since recycled. */
    g_autofree char *later =
        pg_value(inquiry->pg, "SELECT pg_current_wal_flush_lsn() FROM pg_sleep(0.2)", NULL, error);
    if (later != NULL &&
        !wal_files_check(facts->wal_directory, &facts->identity, lsn_parse(later), &problem))
        add_obstacle(inquiry, "%s", problem.text);
    return later != NULL;
}

/* What must hold whenever capture runs. */
static bool check_server(struct inquiry *inquiry, struct error *error)
{
    *inquiry->facts = (struct source_facts){
        .identity.system_identifier = pg_identity(inquiry->pg)->system_identifier,
        .database = pg_identity(inquiry->pg)->database_oid,
        .encoding = pg_identity(inquiry->pg)->encoding,
    };
    if (!check_version(inquiry))
        return true;
    if (!check_settings(inquiry, error) || !check_replication_privilege(inquiry, error) ||
        (reads_wal(inquiry) && !check_wal_privileges(inquiry, error)))
        return false;
    if (!reads_wal(inquiry) || !inquiry->has_log)
        return true;
    return check_wal(inquiry, error) && (inquiry->source != LOG_SOURCE_FILES ||
                                         !inquiry->sees_directory || check_files(inquiry, error));
}

/* What Tailrace itself holds counts as free, so that a running node passes. During a changeover it
 * does not. */
static bool check_room(struct inquiry *inquiry, const char *slot, struct error *error)
{
    g_autoptr(PGresult) result = pg_query(
        inquiry->pg,
        "SELECT current_setting('max_replication_slots'),"
        " (SELECT 2 + count(*) - least(1, count(*) FILTER (WHERE slot_name = $1"
        " OR slot_name LIKE 'tailrace%' AND $1 !~ '" LOG_PLAN_SPARE_MARK "$'))"
        " FROM pg_replication_slots WHERE NOT (temporary AND slot_name LIKE 'tailrace%')),"
        " current_setting('max_wal_senders'),"
        " (SELECT count(*) FROM pg_stat_replication WHERE application_name NOT LIKE 'tailrace %')",
        PG_ARGUMENTS(slot), error);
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
        pg_connect(pg_database(inquiry->pg),
                   reads_wal(inquiry) ? PG_MODE_PHYSICAL : PG_MODE_LOGICAL, "check", &problem);
    if (pg == NULL && reads_wal(inquiry))
        add_obstacle(inquiry,
                     "the source refuses a physical replication connection, which needs a line for "
                     "the database `replication` in pg_hba.conf: %s",
                     problem.text);
    else if (pg == NULL)
        add_problem(inquiry, "the source refuses a logical replication connection: %s",
                    problem.text);
}

static void check_io_uring(struct inquiry *inquiry)
{
    struct error problem;
    struct wal_source *source = wal_files_open("", &inquiry->facts->identity, &problem);
    if (source != NULL)
        source->operations->close(source);
    else
        add_obstacle(inquiry, "%s", problem.text);
}

static bool check_all(struct inquiry inquiry, const char *slot, struct error *error)
{
    struct source_facts facts;
    inquiry.facts = &facts;
    inquiry.seeding = true;
    if (!check_server(&inquiry, error) || !check_room(&inquiry, slot, error))
        return false;
    if (inquiry.can_replicate)
        check_replication_connection(&inquiry);
    if (inquiry.source == LOG_SOURCE_FILES)
        check_io_uring(&inquiry);
    return true;
}

bool capture_check_requirements(struct pg *pg, const struct log_plan *plan, GPtrArray *problems,
                                struct error *error)
{
    return check_all(
        (struct inquiry){pg, plan->source, .problems = problems, .obstacles = problems}, plan->slot,
        error);
}

bool capture_find_obstacles(struct pg *pg, enum log_source source, GPtrArray *obstacles,
                            struct error *error)
{
    g_autoptr(GPtrArray) problems = g_ptr_array_new_with_free_func(g_free);
    return check_all((struct inquiry){pg, source, .problems = problems, .obstacles = obstacles}, "",
                     error);
}

static bool read_past(const struct pg *pg, struct source_facts *facts, struct error *error)
{
    if (facts->identity.timeline <= 1)
        return true;
    g_autoptr(pg_handle) physical = pg_connect(pg_database(pg), PG_MODE_PHYSICAL, "capture", error);
    return physical != NULL && timelines_read(physical, &facts->identity, error);
}

bool source_facts_read(struct pg *pg, enum log_source source, bool seeding,
                       struct source_facts *facts, struct error *error)
{
    g_autoptr(GPtrArray) problems = g_ptr_array_new_with_free_func(g_free);
    struct inquiry inquiry = {pg, source, seeding, problems, problems, .facts = facts};
    if (!check_server(&inquiry, error))
        return false;
    if (problems->len == 0)
        return read_past(pg, facts, error);
    g_ptr_array_add(problems, NULL);
    g_autofree char *text = g_strjoinv(" Also, ", (char **)problems->pdata);
    return fail(error, ERROR_OPERATOR, "%s", text);
}
