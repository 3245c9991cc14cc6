/* The scenarios of tests/cases/conflicts.json. Each has a schema of its own. */
#include "tests/system/cases.h"
#include "tests/system/company.h"

enum {
    SCENARIO_COUNT = 37
};

static const char *const sides[] = {"primary", "secondary"};

static const char *schema_of(const json_t *scenario)
{
    return scratch_keep(
        g_strdelimit(g_ascii_strdown(text_of("case_%s", report_at(scenario, "id")), -1), "-", '_'));
}

static void run_list(const char *database, const json_t *scenario, const char *name)
{
    const json_t *statements = json_object_get(scenario, name);
    PGconn *session = sql_connect(database);
    sql_session_run(session, "SET search_path = %s", schema_of(scenario));
    for (size_t index = 0; index < json_array_size(statements); index++)
        sql_session_run(session, "%s", json_string_value(json_array_get(statements, index)));
    PQfinish(session);
}

/* All at once they share batches, and one by one each has a transaction to itself. */
static struct company play(const json_t *book, const char *settings, const char *log, bool together)
{
    const json_t *scenarios = json_object_get(book, "scenarios");
    cr_assert_eq(json_array_size(scenarios), SCENARIO_COUNT);
    struct company company = company_new(
        ONE_PROCESS, 2, text_of("tables = case_*.*\nload = none\nstripes = 1\n%s", settings),
        .node = text_of("log = %s", log));
    for (size_t index = 0; index < 2 * (size_t)SCENARIO_COUNT; index++) {
        const json_t *scenario = json_array_get(scenarios, index / 2);
        sql_run(company.databases[index % 2], "CREATE SCHEMA %s", schema_of(scenario));
        run_list(company.databases[index % 2], scenario, "schema");
        run_list(company.databases[index % 2], scenario, "initial");
    }
    cluster_start(company.cluster, NULL);
    cluster_wait(company.cluster);
    for (size_t index = 0; index < SCENARIO_COUNT; index++) {
        if (!together || index == 0)
            cluster_command(company.cluster, 0, "pause", "apply");
        for (unsigned side = 0; side < 2; side++)
            run_list(company.databases[side], json_array_get(scenarios, index), sides[side]);
        if (together && index + 1 < SCENARIO_COUNT)
            continue;
        cluster_command(company.cluster, 0, "resume");
        cluster_wait(company.cluster);
    }
    return company;
}

/* As jsonb, so that 100 is 100.00. Every table's key comes first, or has all that it needs first.
 */
static unsigned count_misses(const char *database, const json_t *scenario, const char *side)
{
    const json_t *expect = json_object_get(scenario, "expect");
    const char *schema = schema_of(scenario);
    const char *found = text_of(
        "SELECT jsonb_build_object('exceptions', (SELECT coalesce(jsonb_agg(jsonb_build_object("
        "'operation', operation, 'reason', reason, 'applied', applied) ORDER BY id), '[]') FROM "
        "tailrace.exceptions"
        " WHERE table_name LIKE '%s.%%')",
        schema);
    json_auto_t *wanted = json_deep_copy(json_object_get(expect, text_of("%s_rows", side)));
    const char *table = NULL;
    json_t *rows = NULL;
    json_object_foreach(wanted, table, rows)
    {
        found = text_of("%s, '%s', (SELECT coalesce(jsonb_agg((SELECT jsonb_agg(value) FROM "
                        "json_each(to_json(t))) ORDER BY t), '[]') FROM %s.%s t)",
                        found, table, schema, table);
    }
    json_object_set(wanted, "exceptions", json_object_get(expect, text_of("%s_exceptions", side)));
    const char *miss =
        sql_value(database, "SELECT found FROM (%s)) f (found) WHERE found <> $j$%s$j$", found,
                  report_at(wanted, ""));
    if (miss[0] != '\0')
        cr_log_error("%s on the %s has %s, and not %s", report_at(scenario, "id"), side, miss,
                     report_at(wanted, ""));
    return miss[0] != '\0';
}

static const json_t *read_book(void)
{
    return report_parse(case_text("conflicts.json"));
}

static void play_two_way(const char *log, bool together)
{
    const json_t *book = read_book();
    const json_t *codes = json_object_get(json_object_get(book, "settings"), "ok_sqlstates");
    const char *settings = text_of(
        "mode = two-way\nconflict_rule = %s\nwinner = west\nforeign_keys = check\nok_sqlstates =",
        report_at(book, "settings/conflict_rule"));
    for (size_t index = 0; index < json_array_size(codes); index++)
        settings = text_of("%s %s", settings, json_string_value(json_array_get(codes, index)));
    struct company company = play(book, settings, log, together);
    unsigned misses = 0;
    for (size_t index = 0; index < 2 * (size_t)SCENARIO_COUNT; index++)
        misses += count_misses(company.databases[index % 2],
                               json_array_get(json_object_get(book, "scenarios"), index / 2),
                               sides[index % 2]);
    cr_assert_eq(misses, 0);
    company_expect(
        &company, "changed",
        "SELECT string_agg(DISTINCT coalesce(rule, 'none'), ' ') FROM tailrace.exceptions");
    cluster_stop(company.cluster, NULL);
}

static void play_among_peers(const char *log, bool together)
{
    const json_t *book = read_book();
    struct company company = play(book, "mode = peer-to-peer", log, together);
    for (size_t index = 0; index < SCENARIO_COUNT; index++) {
        const char *schema = schema_of(json_array_get(json_object_get(book, "scenarios"), index));
        const char *digest = sql_digest(company.databases[0], schema);
        cr_assert_str_not_empty(digest);
        cr_expect_str_eq(digest, sql_digest(company.databases[1], schema), "%s differs", schema);
    }
    cluster_stop(company.cluster, NULL);
}

Test(scenarios, two_way_gives_the_expected_rows_and_exceptions)
{
    play_two_way("files", true);
    if (test_full())
        play_two_way("pgoutput", true);
}

Test(scenarios, and_the_same_one_at_a_time_under_pgoutput)
{
    play_two_way("pgoutput", false);
    if (test_full())
        play_two_way("files", false);
}

Test(scenarios, peers_end_equal)
{
    play_among_peers("files", true);
    if (test_full()) {
        play_among_peers("pgoutput", true);
        play_among_peers("files", false);
    }
}
