#include "ctl/errand/exceptions_render.h"

#include <inttypes.h>

#include "ctl/monitor/grid.h"
#include "ctl/node/report.h"

enum {
    CELL_LIMIT = 40
};

static void add_value(struct grid *grid, const json_t *column, const char *row)
{
    const json_t *value = json_object_get(column, row);
    const char *text = member_text(column, row);
    g_autofree char *start = g_utf8_substring(text, 0, MIN(g_utf8_strlen(text, -1), CELL_LIMIT));
    if (json_is_string(value))
        grid_add(grid, g_strconcat("'", start, strcmp(start, text) != 0 ? "…'" : "'", NULL));
    else
        grid_add(grid, g_strdup(value != NULL ? "NULL" : "-"));
}

static void render_columns(const json_t *columns, GString *text)
{
    struct grid grid = grid_new(" |COLUMN|OLD|NEW|TARGET");
    for (size_t index = 0; index < json_array_size(columns); index++) {
        const json_t *column = json_array_get(columns, index);
        grid_add(&grid, g_strdup(member_flag(column, "differs") ? "*" : ""));
        grid_add_member(&grid, column, "name");
        add_value(&grid, column, "old");
        add_value(&grid, column, "new");
        add_value(&grid, column, "target");
    }
    grid_finish(&grid, text);
}

void exceptions_render(const json_t *items, GString *text)
{
    for (size_t index = 0; index < json_array_size(items); index++) {
        const json_t *item = json_array_get(items, index);
        g_autofree char *table = printable_text(member_text(item, "table_name"));
        g_autofree char *message = printable_text(member_text(item, "message"));
        g_string_append_printf(text, "Exception %" PRIu64 " on %s: %s %s, %s, %s\n",
                               member_count(item, "id"), member_text(item, "node"),
                               member_text(item, "operation"), table, member_text(item, "reason"),
                               member_text(item, "state"));
        g_string_append_printf(text, "Committed at %s, %s\nCause: %s\n",
                               member_text(item, "source_position"),
                               member_text(item, "source_time"), message);
        if (member_text(item, "rule")[0] != '\0')
            g_string_append_printf(text, "Rule: %s, in subscription %s\n",
                                   member_text(item, "rule"), member_text(item, "subscription"));
        render_columns(json_object_get(item, "columns"), text);
        g_string_append_c(text, '\n');
        if (member_count(item, "more") > 0)
            g_string_append_printf(text, "%s has %" PRIu64 " more; --limit shows more.\n\n",
                                   member_text(item, "node"), member_count(item, "more"));
    }
    g_string_append(text, "* marks a column where the target's row differs from the source's.\n");
}

void exceptions_render_counts(const json_t *items, GString *text)
{
    for (size_t index = 0; index < json_array_size(items); index++) {
        const json_t *item = json_array_get(items, index);
        g_autofree char *table = printable_text(member_text(item, "table_name"));
        g_autofree char *problem = printable_text(member_text(item, "problem"));
        uint64_t count = member_count(item, "changes");
        if (problem[0] != '\0') {
            g_string_append_printf(text, "  the transaction at %s on %s FAILED: %s\n",
                                   member_text(item, "source_position"), member_text(item, "node"),
                                   problem);
            continue;
        }
        const char *plural = count == 1 ? "" : "s";
        if (table[0] != '\0')
            g_string_append_printf(text, "  %" PRIu64 " %s%s in %s", count,
                                   member_text(item, "operation"), plural, table);
        else
            g_string_append_printf(text, "  %" PRIu64 " change%s applied", count, plural);
        g_string_append_printf(text, " on %s", member_text(item, "node"));
        if (member_count(item, "still_kept") > 0)
            g_string_append_printf(text, ", with %" PRIu64 " still kept",
                                   member_count(item, "still_kept"));
        g_string_append_c(text, '\n');
    }
}
