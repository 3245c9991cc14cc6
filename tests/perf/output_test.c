#include <math.h>

#include "perf/harness/report.h"
#include "perf/output/chart.h"
#include "perf/output/document.h"
#include "perf/output/table.h"
#include "tests/support/test.h"

static const struct chart race = {"race", "The race", "the peer"};

static void add_ratio(struct report *report, const char *group, double value, double goal)
{
    struct figure ratio = with_goal(ratio_figure(value, 1), GOAL_OVER, goal);
    ratio.bar = (struct bar){&race, group, "ours"};
    report_add(report, ratio, "%s: ratio", group);
}

static struct report *example(void)
{
    struct report *report = report_new(18, false);
    struct samples delays = {3, {2.5, 1.25, 4}};
    add_ratio(report, "fast", 8, 6);
    add_ratio(report, "slow", 2, 4);
    add_ratio(report, "broken", INFINITY, 2);
    report_add(report, with_goal(median_figure(&delays, "ms", 2), GOAL_UNDER, 3), "delay");
    report_note(report, "Mind the %s.", "gap");
    return report;
}

static void assert_matches(const char *text, const char *pattern)
{
    cr_assert(g_regex_match_simple(pattern, text, G_REGEX_MULTILINE, 0), "no %s in\n%s", pattern,
              text);
}

Test(output, the_table_has_values_ranges_verdicts_and_notes)
{
    struct report *report = example();
    g_autofree char *table = table_format(report_document(report));
    assert_matches(table, "^Tailrace .*, PostgreSQL 18, \\d+ cores$");
    assert_matches(table, "^fast: ratio +8.00 x +- +over 6 x +yes$");
    assert_matches(table, "^slow: ratio +2.00 x +- +over 4 x +NO$");
    assert_matches(table, "^broken: ratio +none +- +over 2 x +NO$");
    assert_matches(table, "^delay +2.50 ms +1.25 to 4.00 +under 3 ms +yes$");
    assert_matches(table, "^Mind the gap.$");
    report_free(report);
}

Test(output, the_file_gives_the_same_table_and_charts_again)
{
    struct report *report = example();
    cr_assert(document_write(report_document(report), scratch_path("run.json"), NULL));
    json_t *document = document_read(scratch_path("run.json"), NULL);
    cr_assert(json_equal(document, report_document(report)));
    cr_assert(chart_write_all(document, scratch_path("new/charts"), NULL));
    g_autofree char *first = chart_draw(report_document(report), "race");
    cr_assert_str_eq(file_text(scratch_path("new/charts/race.svg")), first);
    json_decref(document);
    report_free(report);
}

Test(output, other_files_are_refused)
{
    const char *paths[] = {scratch_path("missing"), scratch_write("empty", ""),
                           scratch_write("cut", "{\"figures\": ["), scratch_write("other", "[1]")};
    for (size_t index = 0; index < G_N_ELEMENTS(paths); index++) {
        g_autoptr(GError) error = NULL;
        cr_assert_null(document_read(paths[index], &error));
        assert_contains(error->message, paths[index]);
    }
}

/* What an XML parser finds in a chart. The legend's boxes and lines come first. */
struct picture {
    GString *text;
    double widths[8], lefts[8], goals[8], baseline;
    unsigned boxes, goal_count;
};

static const char *attribute(const char **names, const char **values, const char *name)
{
    for (; *names != NULL; names++, values++) {
        if (g_str_equal(*names, name))
            return *values;
    }
    return "";
}

static void see_element(GMarkupParseContext *context, const char *element, const char **names,
                        const char **values, void *argument, GError **error)
{
    (void)context, (void)element, (void)error;
    struct picture *picture = argument;
    const char *class = attribute(names, values, "class");
    double line = strtod(attribute(names, values, "x1"), NULL);
    if (g_str_has_prefix(class, "series")) {
        picture->lefts[picture->boxes] = strtod(attribute(names, values, "x"), NULL);
        picture->widths[picture->boxes++] = strtod(attribute(names, values, "width"), NULL);
    } else if (g_str_equal(class, "goal")) {
        picture->goals[picture->goal_count++] = line;
    } else if (g_str_equal(class, "baseline")) {
        picture->baseline = line;
    }
}

static void see_text(GMarkupParseContext *context, const char *text, size_t size, void *picture,
                     GError **error)
{
    (void)context, (void)error;
    g_string_append_len(((struct picture *)picture)->text, text, (gssize)size);
}

static struct picture look_at(const json_t *document)
{
    g_autofree char *svg = chart_draw(document, "race");
    struct picture picture = {.text = g_string_new(NULL)};
    GMarkupParser parser = {.start_element = see_element, .text = see_text};
    g_autoptr(GMarkupParseContext) context = g_markup_parse_context_new(&parser, 0, &picture, NULL);
    cr_assert(g_markup_parse_context_parse(context, svg, -1, NULL) &&
                  g_markup_parse_context_end_parse(context, NULL),
              "%s", svg);
    return picture;
}

Test(output, bars_goals_and_the_baseline_share_one_scale)
{
    struct report *report = example();
    struct picture picture = look_at(report_document(report));
    cr_assert_eq(picture.boxes, 1 + 3);
    double left = picture.lefts[1];
    double one = picture.widths[1] / 8;
    cr_assert_gt(one, 40);
    cr_assert_float_eq(picture.widths[2], 2 * one, 0.2);
    cr_assert_eq(picture.widths[3], 0);
    cr_assert_float_eq(picture.goals[1], left + 6 * one, 0.2);
    cr_assert_float_eq(picture.goals[2], left + 4 * one, 0.2);
    cr_assert_float_eq(picture.baseline, left + one, 0.2);
    assert_contains(picture.text->str, "8.00 x");
    cr_assert_null(strstr(picture.text->str, "2.50 ms"), "that figure is in no chart");
    g_string_free(picture.text, true);
    report_free(report);
}

Test(output, text_in_a_chart_is_escaped)
{
    struct report *report = report_new(18, true);
    add_ratio(report, "</text><b a='1'>R&D\x01größe", 2, 1);
    struct picture picture = look_at(report_document(report));
    assert_contains(picture.text->str, "</text><b a='1'>R&D größe");
    g_string_free(picture.text, true);
    report_free(report);
}

Test(output, an_edited_file_is_drawn_as_far_as_it_makes_sense)
{
    json_t *document =
        json_loads("{\"figures\": [7, {\"name\": 1, \"value\": -3, \"decimals\": 999,"
                   " \"goal\": [], \"bar\": {\"chart\": \"race\"}}],"
                   " \"notes\": [null], \"charts\": {\"../race\": 0}}",
                   0, NULL);
    g_autofree char *table = table_format(document);
    assert_matches(table, " -3.000000 ");
    struct picture picture = look_at(document);
    cr_assert_eq(picture.boxes, 1 + 1);
    cr_assert_eq(picture.widths[1], 0);
    g_autoptr(GError) error = NULL;
    cr_assert_not(chart_write_all(document, scratch_path("charts"), &error));
    assert_contains(error->message, "../race");
    cr_assert_not(g_file_test(scratch_path("race.svg"), G_FILE_TEST_EXISTS));
    g_string_free(picture.text, true);
    json_decref(document);
}
