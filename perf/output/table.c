#include "perf/output/table.h"

#include <math.h>

#include "perf/output/document.h"

#define ROW_LAYOUT "%-*s %14s  %-20s %-14s %s\n"

static char *format_range(const json_t *figure)
{
    const json_t *samples = json_object_get(figure, "samples");
    if (json_array_size(samples) < 2)
        return g_strdup("-");
    double lowest = INFINITY;
    double highest = -INFINITY;
    for (size_t index = 0; index < json_array_size(samples); index++) {
        double sample = json_number_value(json_array_get(samples, index));
        lowest = MIN(lowest, sample);
        highest = MAX(highest, sample);
    }
    g_autofree char *from = document_number(figure, lowest);
    g_autofree char *to = document_number(figure, highest);
    return g_strconcat(from, " to ", to, NULL);
}

static void add_row(GString *table, int name_width, const json_t *figure)
{
    g_autofree char *value = document_value(figure);
    g_autofree char *range = format_range(figure);
    double bound = 0;
    const char *word = document_goal(figure, &bound);
    g_autofree char *goal =
        word != NULL ? g_strdup_printf("%s %g %s", word, bound, document_text(figure, "unit"))
                     : g_strdup("-");
    const char *verdict =
        json_is_true(json_object_get(json_object_get(figure, "goal"), "met")) ? "yes" : "NO";
    g_string_append_printf(table, ROW_LAYOUT, name_width, document_text(figure, "name"), value,
                           range, goal, word != NULL ? verdict : "-");
}

char *table_format(const json_t *document)
{
    const json_t *figures = json_object_get(document, "figures");
    int name_width = (int)strlen("FIGURE");
    for (size_t index = 0; index < json_array_size(figures); index++)
        name_width =
            MAX(name_width, (int)strlen(document_text(json_array_get(figures, index), "name")));

    g_autofree char *heading = document_heading(document);
    GString *table = g_string_new(NULL);
    g_string_printf(table, "%s\n\n" ROW_LAYOUT, heading, name_width, "FIGURE", "VALUE", "RANGE",
                    "GOAL", "MET");
    for (size_t index = 0; index < json_array_size(figures); index++)
        add_row(table, name_width, json_array_get(figures, index));

    const json_t *notes = json_object_get(document, "notes");
    for (size_t index = 0; index < json_array_size(notes); index++) {
        const char *note = json_string_value(json_array_get(notes, index));
        g_string_append_printf(table, "%s%s\n", index == 0 ? "\n" : "", note != NULL ? note : "");
    }
    return g_string_free(table, false);
}
