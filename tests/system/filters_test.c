/* Random filters on random rows, against the server's own WHERE. Each filter has a table. Its rows
 * come by the load, which the server judges, and by the log, which Tailrace does. */
#include "tests/system/shop.h"

static const struct sample {
    const char *name;
    const char *type;
    bool is_text;
    bool is_ordered;
    const char *values; /* Between bars. */
} samples[] = {
    {"small", "smallint", false, true, "-32768|-1|0|1|7|32767"},
    {"big", "bigint", false, true, "-9223372036854775807|-5|0|3|2.5|4294967296|'12'"},
    {"exact", "numeric", false, true,
     "-10000.5|-0.001|0|0.00|1|1.10|1.1|9999|10000|1e20|'NaN'|'Infinity'|'-Infinity'"},
    {"single", "real", false, true, "-1.5|0|'-0'|0.1|'0.1'|16777217|'NaN'|'Infinity'"},
    {"wide", "float8", false, true, "-1e300|0|'-0'|0.1|1e-300|3|'NaN'|'-Infinity'"},
    {"word", "text", true, true,
     "''|' '|'a'|'a '|'ab'|'A'|'aXb'|'é'|'aéb'|'100%'|'a_b'|'it''s'|'a\\b'"},
    {"short", "varchar(5)", true, true, "''|'a'|'a '|'b'|'ab'|'ü'"},
    {"padded", "char(3)", true, true, "''|'a'|'a '|'ab'|'abc'|'é'"},
    {"flag", "boolean", false, true, "true|false|'true'"},
    {"day", "date", false, true, "'1999-12-31'|'2000-01-01'|'2024-02-29'|'infinity'|'-infinity'"},
    {"moment", "timestamp", false, true,
     "'1999-12-31 23:59:59.999999'|'2000-01-01'|'2030-06-01T12:00:00'|'infinity'"},
    {"instant", "timestamptz", false, true,
     "'2030-06-01 12:00+00'|'2030-06-01 14:00+02'|'2030-06-01 12:00:00.5-05:30'|'-infinity'"},
    {"clock", "time", false, true, "'00:00'|'12:30:00.25'|'23:59:59'"},
    {"tag", "uuid", false, true,
     "'00000000-0000-0000-0000-000000000000'|'80000000-0000-0000-0000-00000000000A'|'ffffffff-0000-"
     "0000-0000-000000000000'"},
    {"mood", "mood", false, false, "'sad'|'fine'|'glad'"},
    {"age", "years", false, true, "0|18|65"},
};

static const char *choose(GRand *random, const char *choices)
{
    g_auto(GStrv) all = g_strsplit(choices, "|", -1);
    return text_of("%s", all[g_rand_int_range(random, 0, (int)g_strv_length(all))]);
}

static const char *value_of(GRand *random, const struct sample *sample)
{
    return g_rand_int_range(random, 0, 10) == 0 ? "NULL" : choose(random, sample->values);
}

static const char *random_test(GRand *random)
{
    const struct sample *sample = &samples[g_rand_int_range(random, 0, G_N_ELEMENTS(samples))];
    const char *not = choose(random, "|NOT ");
    const char *sign = choose(random, sample->is_ordered ? "=|<>|!=|<|<=|>|>=" : "=|<>");
    switch (g_rand_int_range(random, 0, sample->is_text ? 11 : 8)) {
    case 0:
        return text_of("%s IS %sNULL", sample->name, not );
    case 1:
        return text_of("%s %sIN (%s)", sample->name, not, value_of(random, sample));
    case 2:
        return text_of("%s %sIN (%s, %s, %s)", sample->name, not, value_of(random, sample),
                       value_of(random, sample), value_of(random, sample));
    case 3:
        return text_of("%s %s %s", choose(random, sample->values), sign, sample->name);
    case 4:
        return text_of(g_rand_boolean(random) ? "small %s exact" : "word %s short", sign);
    case 5 ... 7:
        return text_of("%s %s %s", sample->name, sign, value_of(random, sample));
    default:
        return text_of("%s %sLIKE '%s'", sample->name, not,
                       choose(random, "|%|_|a%|%b|a_b|a\\_b|%\\%|__|%é%|a|a__|%a%b%|%\\\\%"));
    }
}

static const char *random_filter(GRand *random, int depth)
{
    int shape = depth == 0 ? 0 : g_rand_int_range(random, 0, 6);
    if (shape <= 1)
        return random_test(random);
    if (shape == 2)
        return text_of("NOT (%s)", random_filter(random, depth - 1));
    return text_of(shape == 3 ? "(%s %s %s)" : "%s %s %s", random_filter(random, depth - 1),
                   choose(random, "AND|OR"), random_filter(random, depth - 1));
}

static void make_pool(const struct shop *shop, GRand *random, int rows)
{
    g_autoptr(GString) sql = g_string_new("CREATE TYPE mood AS ENUM ('sad', 'glad', 'fine');"
                                          "CREATE DOMAIN years AS int; CREATE SCHEMA aside; CREATE "
                                          "TABLE aside.pool (id int PRIMARY KEY");
    for (size_t index = 0; index < G_N_ELEMENTS(samples); index++)
        g_string_append_printf(sql, ", %s %s", samples[index].name, samples[index].type);
    shop_run_on_both(shop, g_string_append(sql, ")")->str);
    g_string_truncate(sql, 0);
    for (int row = 1; row <= rows; row++) {
        g_string_append_printf(sql, "INSERT INTO aside.pool VALUES (%d", row);
        for (size_t index = 0; index < G_N_ELEMENTS(samples); index++)
            g_string_append_printf(sql, ", %s", value_of(random, &samples[index]));
        g_string_append(sql, ");");
    }
    sql_run(shop->source, "%s", sql->str);
}

static void for_each_table(const char *database, int count, const char *statements)
{
    sql_run(database,
            "DO $$ BEGIN FOR n IN 0..%d LOOP EXECUTE format($f$%s$f$, 't' || n); COMMIT; END LOOP; "
            "END $$",
            count - 1, statements);
}

static void compare_filters(const char *log, int count, guint32 round)
{
    g_autoptr(GRand) random =
        g_rand_new_with_seed(test_seed() + (guint32)strlen(log) + 1000 * round);
    struct shop shop = shop_new(ONE_PROCESS);
    make_pool(&shop, random, 150);
    for_each_table(shop.source, count,
                   "CREATE TABLE %1$s (LIKE aside.pool INCLUDING ALL);"
                   "INSERT INTO %1$s SELECT * FROM aside.pool WHERE id <= 50");
    for_each_table(shop.target, count, "CREATE TABLE %1$s (LIKE aside.pool INCLUDING ALL)");
    g_autoptr(GPtrArray) filters = g_ptr_array_new();
    g_autoptr(GString) sections = g_string_new(NULL);
    for (int index = 0; index < count; index++) {
        g_ptr_array_add(filters, (char *)random_filter(random, index % 3));
        g_string_append_printf(sections, "[table t%d]\nfilter = %s\n", index,
                               (char *)filters->pdata[index]);
    }
    EAST(shop.cluster)->settings = text_of("log = %s\n", log);
    shop_configure(&shop, sections->str);
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    for_each_table(
        shop.source, count,
        "INSERT INTO %1$s SELECT * FROM aside.pool WHERE id > 50;"
        "UPDATE %1$s t SET (small, exact, word, padded, single, instant, mood) = (SELECT small, "
        "exact, word,"
        " padded, single, instant, mood FROM aside.pool WHERE id = t.id + 1) WHERE mod(id, 3) = 0;"
        "DELETE FROM %1$s WHERE mod(id, 10) = 1");
    cluster_wait(shop.cluster);
    PGconn *source = sql_connect(shop.source);
    PGconn *target = sql_connect(shop.target);
    int telling = 0;
    for (int index = 0; index < count; index++) {
        static const char query[] = "SELECT count(*) || ' ' || md5(string_agg(t::text, '' ORDER BY "
                                    "id)) FROM t%d t WHERE %s";
        const char *expected =
            sql_session_value(source, query, index, (char *)filters->pdata[index]);
        cr_expect_str_eq(sql_session_value(target, query, index, "true"), expected, "%s",
                         (char *)filters->pdata[index]);
        telling += expected[0] != '\0' && !g_str_has_prefix(expected, "135 ");
    }
    cr_assert_gt(telling, count / 2, "most filters take all rows or none");
    PQfinish(source);
    PQfinish(target);
    cluster_command(shop.cluster, 0, "diff");
    cluster_stop(shop.cluster, NULL);
}

Test(filters, select_what_the_server_does)
{
    /* In rounds, so that each load is well within the patience of `wait`. */
    for (guint32 round = 0; round < (test_full() ? 12 : 1); round++)
        compare_filters("files", 120, round);
}

Test(filters, select_the_same_under_pgoutput)
{
    for (guint32 round = 0; round < (test_full() ? 4 : 1); round++)
        compare_filters("pgoutput", test_full() ? 120 : 40, round);
}
