#include "capture/filter/selection.h"
#include "tests/support/test.h"

static struct selection *select_tables(const char *tables, const char *exclude)
{
    struct error error;
    struct selection *selection = selection_new(tables, exclude, &error);
    cr_assert_not_null(selection, "%s", error.text);
    return selection;
}

Test(selection, matches_names_as_sql_spells_them)
{
    static const struct {
        const char *tables;
        struct qualified_name name;
        bool matches;
    } cases[] = {
        {"orders", {"public", "orders"}, true},
        {"orders", {"app", "orders"}, false},
        {"orders", {"public", "orders2"}, false},
        {"App.ORDERS", {"app", "orders"}, true},
        {"Orders", {"public", "Orders"}, false},
        {"\"Orders\"", {"public", "Orders"}, true},
        {"a, b\tc", {"public", "c"}, true},
        {"*", {"app", "x"}, true},
        {"*", {"pg_catalog", "pg_class"}, false},
        {"*", {"information_schema", "x"}, false},
        {"tailrace.*", {"tailrace", "exceptions"}, false},
        {"o*", {"app", "orders"}, false},
        {"*.a*b*c", {"app", "abbcbc"}, true},
        {"*.a*b*c", {"app", "abbcb"}, false},
        {"t**", {"public", "t"}, true},
        {"t?", {"public", "t"}, false},
        {"caf?", {"public", "café"}, true},
        {"caf??", {"public", "café"}, false},
        {"*??", {"public", "€"}, false},
        {"\"a*\"", {"public", "ab"}, false},
        {"\"a*\"*", {"public", "a*b"}, true},
        {"\"a.b, \"\"c\"", {"public", "a.b, \"c"}, true},
        {"t[12]\\", {"public", "t[12]\\"}, true},
        {"t[12]", {"public", "t1"}, false},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        struct selection *selection = select_tables(cases[index].tables, NULL);
        cr_expect_eq(selection_matches(selection, &(struct table_shape){.name = cases[index].name}),
                     cases[index].matches, "%s on %s", cases[index].tables, cases[index].name.name);
        selection_free(selection);
    }
}

Test(selection, a_partition_follows_its_parents_and_exclusion_wins)
{
    const struct qualified_name parents[] = {{"parts", "y2020"}, {"public", "events"}};
    const struct table_shape leaf = {
        .name = {"parts", "january"}, .ancestors = parents, .ancestor_count = 2};
    static const char *const excluded[] = {NULL, "other", "parts.y*", "parts.january"};
    for (size_t index = 0; index < G_N_ELEMENTS(excluded); index++) {
        struct selection *selection = select_tables("events", excluded[index]);
        cr_assert_eq(selection_matches(selection, &leaf), index < 2);
        selection_free(selection);
    }
}

Test(selection, refuses_malformed_patterns)
{
    static const char *const wrong[] = {"\"open", "a.\"open", "a.b.c", ".a", "a.", "\"\""};
    for (size_t index = 0; index < G_N_ELEMENTS(wrong); index++) {
        struct error error;
        cr_assert_null(selection_new(wrong[index], NULL, &error), "%s", wrong[index]);
        cr_assert_null(selection_new("*", wrong[index], &error), "%s", wrong[index]);
        cr_assert_eq(error.kind, ERROR_USAGE);
    }
}

static bool same_text(const char *one, const char *other)
{
    struct selection *left = select_tables(one, NULL);
    struct selection *right = select_tables(other, NULL);
    bool same = g_str_equal(selection_text(left), selection_text(right));
    selection_free(left);
    selection_free(right);
    return same;
}

Test(selection, text_is_equal_exactly_for_equal_patterns)
{
    cr_expect(same_text("B, a", "public.a \"public\".\"b\""));
    cr_expect(same_text("a, A", "a"));
    cr_expect_not(same_text("a*", "\"a*\""));
    cr_expect_not(same_text("\"a.b\".c", "a.\"b.c\""));
    cr_expect_not(same_text("\"a, public.b\"", "a, b"));
}

Test(selection, lists_the_patterns_that_match_nothing_as_they_were_typed)
{
    struct selection *selection = select_tables("ord*, App.Typo", NULL);
    g_autoptr(GPtrArray) tables = g_ptr_array_new_with_free_func(table_release);
    g_ptr_array_add(tables, table_new(&(struct table_shape){.name = {"public", "orders"}}));
    g_autoptr(GPtrArray) unmatched = selection_unmatched(selection, tables);
    cr_assert_eq(unmatched->len, 1);
    cr_assert_str_eq(unmatched->pdata[0], "App.Typo");
    selection_free(selection);
}
