#include "perf/harness/report.h"

#include <glib.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/settings.h"

#define ROW_LAYOUT "%-56s %14s  %-18s %-14s %s\n"

struct report {
    json_t *document;
    GString *table;
};

void samples_add(struct samples *samples, double value)
{
    if (samples->count == SAMPLE_LIMIT)
        test_abort("a figure takes at most %d samples", SAMPLE_LIMIT);
    samples->values[samples->count++] = value;
}

static int compare_values(const void *left, const void *right)
{
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

static struct samples sorted(const struct samples *samples)
{
    g_assert(samples->count > 0);
    struct samples copy = *samples;
    qsort(copy.values, copy.count, sizeof copy.values[0], compare_values);
    return copy;
}

double samples_median(const struct samples *samples)
{
    struct samples order = sorted(samples);
    return (order.values[(order.count - 1) / 2] + order.values[order.count / 2]) / 2;
}

double samples_highest(const struct samples *samples)
{
    return sorted(samples).values[samples->count - 1];
}

struct report *report_new(int postgresql_version, bool quick)
{
    struct report *report = g_new0(struct report, 1);
    int cores = (int)g_get_num_processors();
    report->document = json_pack("{ss si si sb s[]}", "tailrace", TAILRACE_VERSION, "postgresql",
                                 postgresql_version, "cores", cores, "quick", quick, "figures");
    report->table = g_string_new(NULL);
    g_string_printf(report->table, "Tailrace %s, PostgreSQL %d, %d cores%s\n\n" ROW_LAYOUT,
                    TAILRACE_VERSION, postgresql_version, cores, quick ? ", quick run" : "",
                    "FIGURE", "VALUE", "RANGE", "GOAL", "MET");
    return report;
}

void report_free(struct report *report)
{
    json_decref(report->document);
    g_string_free(report->table, true);
    g_free(report);
}

static bool goal_met(const struct figure *figure)
{
    return figure->goal == GOAL_UNDER ? figure->value < figure->bound
                                      : figure->value > figure->bound;
}

static const char *goal_word(const struct figure *figure)
{
    return figure->goal == GOAL_UNDER ? "under" : "over";
}

static void add_row(GString *table, const char *name, const struct figure *figure)
{
    char value[32];
    char range[48] = "-";
    char goal[32] = "-";
    const char *verdict = "-";
    g_snprintf(value, sizeof value, "%.*f %s", figure->decimals, figure->value, figure->unit);
    if (figure->samples != NULL && figure->samples->count > 1)
        g_snprintf(range, sizeof range, "%.*f to %.*f", figure->decimals,
                   sorted(figure->samples).values[0], figure->decimals,
                   samples_highest(figure->samples));
    if (figure->goal != GOAL_NONE) {
        g_snprintf(goal, sizeof goal, "%s %g %s", goal_word(figure), figure->bound, figure->unit);
        verdict = goal_met(figure) ? "yes" : "NO";
    }
    g_string_append_printf(table, ROW_LAYOUT, name, value, range, goal, verdict);
}

static json_t *describe(const char *name, const struct figure *figure)
{
    json_t *samples = json_array();
    for (size_t index = 0; figure->samples != NULL && index < figure->samples->count; index++)
        json_array_append_new(samples, json_real(figure->samples->values[index]));
    json_t *goal = figure->goal == GOAL_NONE ? json_null()
                                             : json_pack("{sf sb}", goal_word(figure),
                                                         figure->bound, "met", goal_met(figure));
    return json_pack("{ss sf ss so so}", "name", name, "value", figure->value, "unit", figure->unit,
                     "samples", samples, "goal", goal);
}

void report_add(struct report *report, struct figure figure, const char *name, ...)
{
    va_list arguments;
    va_start(arguments, name);
    g_autofree char *text = g_strdup_vprintf(name, arguments);
    va_end(arguments);
    add_row(report->table, text, &figure);
    json_array_append_new(json_object_get(report->document, "figures"), describe(text, &figure));
}

void report_print(const struct report *report)
{
    printf("\n%s", report->table->str);
}

/* By renaming, which also replaces a file that a run through sudo left to root. */
bool report_write(const struct report *report, const char *path)
{
    g_autofree char *text = json_dumps(report->document, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    g_autofree char *lines = g_strconcat(text, "\n", NULL);
    g_autoptr(GError) error = NULL;
    if (!g_file_set_contents(path, lines, -1, &error)) {
        fprintf(stderr, "%s\n", error->message);
        return false;
    }
    printf("\nThe same is in %s\n", path);
    return true;
}

void report_progress(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s\n", text);
}
