#include "perf/harness/report.h"

#include <glib.h>
#include <math.h>
#include <stdio.h>

struct report {
    json_t *document;
};

struct report *report_new(int postgresql_version, bool quick)
{
    struct report *report = g_new0(struct report, 1);
    report->document = json_pack(
        "{ss si si sb s[] s[] s{}}", "tailrace", TAILRACE_VERSION, "postgresql", postgresql_version,
        "cores", (int)g_get_num_processors(), "quick", quick, "figures", "notes", "charts");
    return report;
}

void report_free(struct report *report)
{
    json_decref(report->document);
    g_free(report);
}

static json_t *describe_goal(const struct figure *figure)
{
    if (figure->goal == GOAL_NONE)
        return json_null();
    bool under = figure->goal == GOAL_UNDER;
    bool met = isfinite(figure->value) &&
               (under ? figure->value < figure->bound : figure->value > figure->bound);
    return json_pack("{sf sb}", under ? "under" : "over", figure->bound, "met", met);
}

static json_t *describe_bar(struct report *report, const struct bar *bar)
{
    if (bar->chart == NULL)
        return json_null();
    json_object_set_new(
        json_object_get(report->document, "charts"), bar->chart->name,
        json_pack("{ss ss?}", "title", bar->chart->title, "baseline", bar->chart->baseline));
    return json_pack("{ss ss ss}", "chart", bar->chart->name, "group", bar->group, "series",
                     bar->series);
}

static json_t *take_text(char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_free(text);
    return json_string(valid);
}

void report_add(struct report *report, struct figure figure, const char *name, ...)
{
    va_list arguments;
    va_start(arguments, name);
    json_t *text = take_text(g_strdup_vprintf(name, arguments));
    va_end(arguments);
    json_t *samples = json_array();
    for (size_t index = 0; figure.samples != NULL && index < figure.samples->count; index++)
        json_array_append_new(samples, json_real(figure.samples->values[index]));
    json_t *described =
        json_pack("{so so? ss si so so so}", "name", text, "value", json_real(figure.value), "unit",
                  figure.unit, "decimals", figure.decimals, "samples", samples, "goal",
                  describe_goal(&figure), "bar", describe_bar(report, &figure.bar));
    g_assert(described != NULL);
    json_array_append_new(json_object_get(report->document, "figures"), described);
}

void report_note(struct report *report, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_array_append_new(json_object_get(report->document, "notes"),
                          take_text(g_strdup_vprintf(format, arguments)));
    va_end(arguments);
}

const json_t *report_document(const struct report *report)
{
    return report->document;
}

void report_progress(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s\n", text);
}
