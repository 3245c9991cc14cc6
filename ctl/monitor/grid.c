#include "ctl/monitor/grid.h"

#include <inttypes.h>
#include <math.h>

#include "ctl/config/values.h"
#include "ctl/node/report.h"

enum {
    OUTLOOK_SECONDS = 7 * 86400,
    COLUMN_LIMIT = 16
};

struct grid grid_new(const char *headings)
{
    struct grid grid = {0, g_ptr_array_new_with_free_func(g_free)};
    g_auto(GStrv) words = g_strsplit(headings, "|", COLUMN_LIMIT);
    for (; words[grid.columns] != NULL; grid.columns++)
        g_ptr_array_add(grid.cells, g_strdup(words[grid.columns]));
    return grid;
}

void grid_add(struct grid *grid, char *text)
{
    g_ptr_array_add(grid->cells, printable_text(text));
    g_free(text);
}

void grid_add_member(struct grid *grid, const json_t *object, const char *name)
{
    const char *text = member_text(object, name);
    grid_add(grid, g_strdup(text[0] != '\0' ? text : "-"));
}

void grid_add_size(struct grid *grid, const json_t *bytes)
{
    grid_add(grid, json_is_integer(bytes) ? size_rounded((guint64)json_integer_value(bytes))
                                          : g_strdup("-"));
}

char *brief_span_text(double seconds)
{
    if (isnan(seconds))
        return g_strdup("-");
    if (seconds < 1)
        return g_strdup_printf("%.1f ms", seconds * 1000);
    return seconds < 600 ? g_strdup_printf("%.1f s", seconds)
                         : g_strdup_printf("%.0f min", seconds / 60);
}

void grid_add_span(struct grid *grid, const json_t *span)
{
    grid_add(grid, brief_span_text(json_is_number(span) ? json_number_value(span) : NAN));
}

void grid_add_rate(struct grid *grid, double rate)
{
    grid_add(grid,
             isfinite(rate) ? g_strdup_printf("%.*f", rate > 0 && rate < 10, rate) : g_strdup("-"));
}

char *outlook_text(const json_t *store)
{
    double seconds = member_number(store, "seconds_until_full");
    g_autofree char *span = rough_span_text(seconds);
    if (member_flag(store, "full"))
        return g_strdup("full");
    return seconds < OUTLOOK_SECONDS ? g_strconcat("full in ", span, NULL) : g_strdup("");
}

void grid_finish(struct grid *grid, GString *text)
{
    g_autoptr(GPtrArray) cells = grid->cells;
    glong widths[COLUMN_LIMIT] = {0};
    if (grid->columns == 0 || cells->len == grid->columns)
        return;
    for (unsigned index = 0; index < cells->len; index++)
        widths[index % grid->columns] =
            MAX(widths[index % grid->columns], g_utf8_strlen(cells->pdata[index], -1));
    g_string_append_c(text, '\n');
    for (unsigned index = 0; index < cells->len; index++) {
        size_t column = index % grid->columns;
        int padding = (int)(widths[column] - g_utf8_strlen(cells->pdata[index], -1)) + 2;
        g_string_append(text, cells->pdata[index]);
        if (column + 1 < grid->columns)
            g_string_append_printf(text, "%*s", padding, "");
        else
            g_string_append_c(text, '\n');
    }
}

char *printable_text(const char *text)
{
    GString *shown = g_string_new(NULL);
    for (const char *at = text; *at != '\0'; at = g_utf8_next_char(at)) {
        gunichar letter = g_utf8_get_char(at);
        if (g_unichar_iscntrl(letter))
            g_string_append_printf(shown, letter == '\n' ? "\\n" : "\\x%02X", letter);
        else
            g_string_append_unichar(shown, letter);
    }
    return g_string_free(shown, FALSE);
}

char *printable_vprintf(const char *format, va_list arguments)
{
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    return printable_text(text);
}

char *rough_span_text(double seconds)
{
    if (seconds < 100)
        return g_strdup_printf("%.0f s", MAX(seconds, 1));
    return seconds < 6000 ? g_strdup_printf("%.0f min", seconds / 60)
                          : g_strdup_printf("%.1f h", seconds / 3600);
}

void render_notes(const json_t *notes, uint64_t count, GString *text)
{
    for (size_t index = 0; index < json_array_size(notes); index++) {
        const json_t *note = json_array_get(notes, index);
        g_autofree char *line =
            g_strdup_printf("%s (%s) %s", member_text(note, "name"), member_text(note, "kind"),
                            member_text(note, "reason"));
        g_autofree char *shown = printable_text(line);
        g_string_append_printf(text, "  %s\n", shown);
    }
    if (count > json_array_size(notes))
        g_string_append_printf(text, "  and %" PRIu64 " more\n", count - json_array_size(notes));
}
