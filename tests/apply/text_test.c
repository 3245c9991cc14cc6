/* Values in text form, as pgoutput gives them. */
#include "apply/rejection.h"
#include "tests/apply/rig.h"

/* Every setting that bears on text is as awkward as it can be. */
static const char schema[] =
    "ALTER DATABASE target SET DateStyle = 'SQL, DMY'; ALTER DATABASE target SET array_nulls = off;"
    "ALTER DATABASE target SET IntervalStyle = sql_standard;"
    "ALTER DATABASE target SET xmloption = document;"
    "CREATE EXTENSION seg; CREATE TYPE pair AS (a text, b int[]);"
    "CREATE DOMAIN short AS varchar(3); CREATE DOMAIN numbers AS int[];";

static const struct {
    const char *type;
    const char *values[2];
} samples[] = {
    {"text", {" \"a\\\\b\", {NULL} ", ""}},
    {"varchar(4)", {"NULL", "ab  "}},
    {"char(3)", {"ab ", "abc"}},
    {"bit(3)", {"101", "000"}},
    {"bit(2)[]", {"{10,NULL}", "[0:0]={01}"}},
    {"text[]", {"{{\"a \\\"b\",NULL},{\"NULL\",\"\"}}", "{}"}},
    {"box", {"(3,4),(1,2)", "(0,0),(0,0)"}},
    {"box[]", {"{(3,4),(1,2);(1,1),(0,0)}", "{}"}},
    {"pair", {"(\"a,b\",\"{1,2}\")", "(,)"}},
    {"short", {"abc", "a"}},
    {"numbers", {"{1,2}", "{{1},{2}}"}},
    {"json", {"{\"a\" : 1}", "null"}},
    {"xml", {"text <a/>", "<b/>"}},
    {"seg", {"1 .. 2", "3"}},
    {"aclitem", {"postgres=r/postgres", "=w/postgres"}},
    {"regclass", {"tailrace.progress", "pg_class"}},
    {"float8", {"0.30000000000000004", "-0"}},
    {"numeric", {"1.0", "1.00"}},
    {"interval", {"-1 days +02:00:00", "-1 years -2 mons"}},
    {"date", {"2001-02-03", "0044-03-15 BC"}},
    {"money", {"$1,000.01", "-$0.01"}},
    {"bytea", {"\\x005c22", "\\x"}},
};

/* Creates a table (id, v), and describes it as the target does. */
static struct table *create(struct rig *rig, const char *name, const char *type, bool keyed)
{
    sql_run(rig->target, "CREATE TABLE %s (id int %s, v %s)", name, keyed ? "PRIMARY KEY" : "",
            type);
    g_auto(GStrv) facts = g_strsplit(
        sql_value(rig->target,
                  "SELECT concat_ws(' ', typnamespace::regnamespace, typname, atttypmod) FROM"
                  " pg_attribute JOIN pg_type t ON t.oid = atttypid"
                  " WHERE attrelid = '%s'::regclass AND attname = 'v'",
                  name),
        " ", -1);
    const struct column columns[] = {
        {"id", {"pg_catalog", "int4"}, -1, keyed ? COLUMN_KEY : 0, 0, .recipe = NULL},
        {"v",
         {facts[0], facts[1]},
         (int32_t)g_ascii_strtoll(facts[2], NULL, 10),
         0,
         0,
         .recipe = NULL}};
    struct table *table = table_new(
        &(struct table_shape){.name = {"public", name}, .columns = columns, .column_count = 2});
    g_ptr_array_add(rig->tables, table);
    return table;
}

static const char *row(int id, const char *value)
{
    return text_of("%d\t%s", id, value);
}

static void require_rows(struct rig *rig, const char *table, const char *expected)
{
    struct error error;
    g_autofree char *sql = g_strdup_printf(
        "SELECT string_agg(format('%%s=%%s;', id, v), '' ORDER BY id) FROM public.%s", table);
    g_autofree char *rows = pg_value(rig->control, sql, NULL, &error);
    cr_assert_not_null(rows, "%s", error.text);
    cr_assert_str_eq(rows, expected, "%s is not %s", rows, expected);
}

static void check_sample(struct rig *rig, size_t index)
{
    const char *const *values = samples[index].values;
    g_autofree char *keyed_name = g_strdup_printf("keyed%zu", index);
    g_autofree char *keyless_name = g_strdup_printf("keyless%zu", index);
    struct table *keyed = create(rig, keyed_name, samples[index].type, true);
    struct table *keyless = create(rig, keyless_name, samples[index].type, false);
    rig_begin(rig);
    for (int id = 0; id < 6; id++) {
        rig_change(rig, CHANGE_INSERT, keyed, NULL, row(id, id < 2 ? values[id] : "N"));
        rig_change(rig, CHANGE_INSERT, keyless, NULL, row(0, id < 2 ? values[id] : "N"));
    }
    rig_commit(rig);
    cr_assert(rig_apply(rig), "%s: %s", samples[index].type, rig->outcome.error.text);
    cr_assert_str_eq(
        sql_value(rig->target, "SELECT count(DISTINCT cmin::text) FROM %s", keyed_name), "1",
        "%s did not go as a set", samples[index].type);
    rig_begin(rig);
    for (int id = 0; id < 2; id++) {
        rig_change(rig, CHANGE_UPDATE, keyed, NULL, row(id, "N"));
        rig_change(rig, CHANGE_DELETE, keyed, row(id + 4, "N"), NULL);
    }
    rig_change(rig, CHANGE_UPDATE, keyed, row(2, "N"), row(7, values[0]));
    rig_change(rig, CHANGE_UPDATE, keyed, NULL, row(3, values[1]));
    rig_change(rig, CHANGE_UPDATE, keyless, row(0, values[1]), row(2, "U"));
    rig_change(rig, CHANGE_UPDATE, keyless, row(0, values[0]), row(1, "U"));
    for (int twin = 0; twin < 3; twin++)
        rig_change(rig, CHANGE_DELETE, keyless, row(0, "N"), NULL);
    rig_commit(rig);
    cr_assert(rig_apply(rig), "%s: %s", samples[index].type, rig->outcome.error.text);
    require_rows(rig, keyed_name, text_of("0=;1=;3=%s;7=%s;", values[1], values[0]));
    require_rows(rig, keyless_name, text_of("0=;1=%s;2=%s;", values[0], values[1]));
}

/* As when the source of the log changes. */
static void check_both_forms(struct rig *rig)
{
    struct table *table = create(rig, "mixed", "int4", true);
    rig_begin(rig);
    for (int round = 0; round < 6; round++) {
        rig->as_text = round % 2 == 1;
        for (int id = 1; id <= 2; id++)
            rig_change(rig, round == 0 ? CHANGE_INSERT : CHANGE_UPDATE, table, NULL,
                       text_of("%d%c%d", id, rig->as_text ? '\t' : ',', round));
    }
    rig_commit(rig);
    rig_apply_all(rig);
    require_rows(rig, "mixed", "1=5;2=5;");
}

/* A load in binary keeps the sign of a NaN, and text does not show it. */
static void check_unprinted_bits(struct rig *rig)
{
    struct table *table = create(rig, "signed", "float8", false);
    sql_run(rig->target, "INSERT INTO signed VALUES (1, -'NaN'::float8)");
    rig_write(rig, CHANGE_DELETE, table, "1\tNaN", NULL);
    rig_apply_all(rig);
    require_rows(rig, "signed", "");
}

Test(text, values_of_any_type_go_by_sets_and_find_their_rows)
{
    struct rig *rig = rig_new(schema);
    rig->as_text = true;
    for (size_t index = 0; index < G_N_ELEMENTS(samples); index++)
        check_sample(rig, index);
    check_both_forms(rig);
    check_unprinted_bits(rig);
    cr_assert_eq(rig_count(rig, replays), 0);

    rig_write(rig, CHANGE_DELETE, create(rig, "lacking", "text", false), "4\tgone", NULL);
    cr_assert_not(rig_apply(rig));
    cr_assert_str_eq(rig->outcome.reason, "notfound");
    struct error error;
    cr_assert(rejection_record(&rig->outcome, rig->control, &rig->key, "key", "stopped", &error),
              "%s", error.text);
    assert_contains(rig->outcome.error.text, "Key (id, v)=(4,gone)");
    rig_free(rig);
}

Test(text, a_value_that_does_not_fit_is_refused_and_never_cut_short)
{
    static const char *const cases[][2] = {
        {"varchar(3)", "abcd"}, {"char(3)", "abcd"},   {"bit(3)", "1010"},
        {"short", "abcd"},      {"short[]", "{abcd}"}, {"varchar(3)[]", "{abcd}"},
    };
    struct rig *rig = rig_new(schema);
    rig->as_text = true;
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        g_autofree char *name = g_strdup_printf("t%zu", index);
        struct table *table = create(rig, name, cases[index][0], true);
        rig_begin(rig);
        rig_change(rig, CHANGE_INSERT, table, NULL, row(1, cases[index][1]));
        rig_change(rig, CHANGE_INSERT, table, NULL, row(2, cases[index][1]));
        rig_commit(rig);
        cr_assert_not(rig_apply(rig), "%s", cases[index][0]);
        assert_contains(rig->outcome.error.text, "(SQLSTATE 220");
        require_rows(rig, name, "");
        sql_run(rig->target, "UPDATE tailrace.progress SET position = '0/%X'",
                (unsigned)rig->position);
    }
    rig_free(rig);
}
