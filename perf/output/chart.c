#include "perf/output/chart.h"

#include <errno.h>

#include "perf/output/document.h"

/* In pixels. No font is at hand, so text is measured by a generous average. */
enum {
    WIDTH = 760,
    MARGIN = 20,
    CHARACTER_WIDTH = 8,
    TITLE_LINE = 32,
    HEADING_LINE = 52,
    LEGEND_TOP = 66,
    PLOT_TOP = 98,
    BAR_HEIGHT = 18,
    BAR_PITCH = 21,
    GROUP_GAP = 11,
    TEXT_DROP = 14,
    SPACE = 8,
    VALUE_WIDTH = 104,
    MOST_LABEL_WIDTH = 300,
    COLOURS = 4
};

static const char style[] =
    "<style>\n"
    "text{font:13px "
    "sans-serif;fill:#1f2328}.title{font-size:16px;font-weight:bold}.faint{fill:#59636e}\n"
    ".paper{fill:#fff;stroke:#d1d9e0}line{stroke:#1f2328}.goal{stroke-width:2}.baseline{stroke-"
    "dasharray:3}\n"
    ".series0{fill:#2f81f7}.series1{fill:#8c959f}.series2{fill:#e08a1e}.series3{fill:#2da44e}\n"
    "@media(prefers-color-scheme:dark){text{fill:#f0f6fc}.faint{fill:#9198a1}"
    ".paper{fill:#0d1117;stroke:#3d444d}line{stroke:#f0f6fc}}\n"
    "</style>\n";

struct drawing {
    GString *svg;
    GPtrArray *figures; /* Borrowed, as are the names below, which are in order of first use. */
    GPtrArray *groups;
    GPtrArray *series;
    const char *baseline;
    bool has_goals;
    double highest;
    double left; /* Where bars start. */
};

static const char *bar_text(const json_t *figure, const char *key)
{
    return document_text(json_object_get(figure, "bar"), key);
}

static double bar_value(const json_t *figure)
{
    return json_number_value(json_object_get(figure, "value"));
}

static unsigned place_in(GPtrArray *names, const char *name)
{
    unsigned place = names->len;
    if (!g_ptr_array_find_with_equal_func(names, name, g_str_equal, &place))
        g_ptr_array_add(names, (char *)name);
    return place;
}

static double text_width(const char *text)
{
    return (double)g_utf8_strlen(text, -1) * CHARACTER_WIDTH;
}

static void gather(struct drawing *drawing, const json_t *figures, const char *name)
{
    double label_width = 0;
    for (size_t index = 0; index < json_array_size(figures); index++) {
        json_t *figure = json_array_get(figures, index);
        if (!g_str_equal(bar_text(figure, "chart"), name))
            continue;
        double bound = 0;
        drawing->has_goals |= document_goal(figure, &bound) != NULL;
        drawing->highest = MAX(drawing->highest, MAX(bar_value(figure), bound));
        label_width = MAX(label_width, text_width(bar_text(figure, "group")));
        g_ptr_array_add(drawing->figures, figure);
        place_in(drawing->groups, bar_text(figure, "group"));
        place_in(drawing->series, bar_text(figure, "series"));
    }
    drawing->left = MARGIN + MIN(label_width, MOST_LABEL_WIDTH) + SPACE;
}

static double across(const struct drawing *drawing, double value)
{
    double room = WIDTH - MARGIN - VALUE_WIDTH - drawing->left;
    return drawing->left + (value > 0 ? room * (value / drawing->highest) : 0);
}

/* XML has no way to write most control characters, or the last two of the basic plane. */
static void add_escaped(GString *svg, const char *text)
{
    g_autoptr(GString) plain = g_string_new(NULL);
    for (; *text != '\0'; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);
        bool forbidden = g_unichar_iscntrl(character) || character == 0xfffe || character == 0xffff;
        g_string_append_unichar(plain, forbidden ? ' ' : character);
    }
    g_autofree char *escaped = g_markup_escape_text(plain->str, -1);
    g_string_append(svg, escaped);
}

static void add_text(GString *svg, double x, int y, const char *attributes, const char *text)
{
    g_string_append_printf(svg, "<text x='%.1f' y='%d'%s>", x, y, attributes);
    add_escaped(svg, text);
    g_string_append(svg, "</text>\n");
}

static void add_box(GString *svg, unsigned series, double x, int y, double width)
{
    g_string_append_printf(svg,
                           "<rect class='series%u' x='%.1f' y='%d' width='%.1f' height='%d'/>\n",
                           series % COLOURS, x, y, width, BAR_HEIGHT);
}

static void add_line(GString *svg, const char *class, double x, int top, int height)
{
    g_string_append_printf(svg, "<line class='%s' x1='%.1f' y1='%d' x2='%.1f' y2='%d'/>\n", class,
                           x, top, x, top + height);
}

/* Returns where the next entry starts. */
static double add_legend_text(GString *svg, double x, const char *text)
{
    add_text(svg, x + SPACE, LEGEND_TOP + TEXT_DROP, "", text);
    return x + SPACE + text_width(text) + SPACE;
}

static void add_legend(const struct drawing *drawing)
{
    double x = MARGIN;
    for (unsigned series = 0; series < drawing->series->len; series++) {
        add_box(drawing->svg, series, x, LEGEND_TOP, BAR_HEIGHT);
        x = add_legend_text(drawing->svg, x + BAR_HEIGHT, drawing->series->pdata[series]);
    }
    if (drawing->has_goals) {
        add_line(drawing->svg, "goal", x, LEGEND_TOP, BAR_HEIGHT);
        x = add_legend_text(drawing->svg, x + SPACE / 2.0, "goal") + SPACE;
    }
    if (drawing->baseline[0] != '\0') {
        add_line(drawing->svg, "baseline", x, LEGEND_TOP, BAR_HEIGHT);
        add_legend_text(drawing->svg, x, drawing->baseline);
    }
}

/* Values stand in a column of their own, where no goal or baseline can cross them. */
static void add_bar(const struct drawing *drawing, const json_t *figure, int top)
{
    add_box(drawing->svg, place_in(drawing->series, bar_text(figure, "series")), drawing->left, top,
            across(drawing, bar_value(figure)) - drawing->left);
    double bound = 0;
    if (document_goal(figure, &bound) != NULL)
        add_line(drawing->svg, "goal", across(drawing, bound), top - 2, BAR_HEIGHT + 4);
    g_autofree char *value = document_value(figure);
    add_text(drawing->svg, WIDTH - MARGIN, top + TEXT_DROP, " text-anchor='end'", value);
}

static void add_groups(const struct drawing *drawing)
{
    int top = PLOT_TOP;
    for (unsigned group = 0; group < drawing->groups->len; group++, top += GROUP_GAP) {
        const char *name = drawing->groups->pdata[group];
        add_text(drawing->svg, MARGIN, top + TEXT_DROP, "", name);
        for (unsigned index = 0; index < drawing->figures->len; index++) {
            if (!g_str_equal(bar_text(drawing->figures->pdata[index], "group"), name))
                continue;
            add_bar(drawing, drawing->figures->pdata[index], top);
            top += BAR_PITCH;
        }
    }
    if (drawing->baseline[0] != '\0')
        add_line(drawing->svg, "baseline", across(drawing, 1), PLOT_TOP - SPACE / 2,
                 top - PLOT_TOP - SPACE / 2);
}

char *chart_draw(const json_t *document, const char *name)
{
    const json_t *chart = json_object_get(json_object_get(document, "charts"), name);
    g_autoptr(GPtrArray) figures = g_ptr_array_new();
    g_autoptr(GPtrArray) groups = g_ptr_array_new();
    g_autoptr(GPtrArray) series = g_ptr_array_new();
    struct drawing drawing = {.svg = g_string_new(NULL),
                              .figures = figures,
                              .groups = groups,
                              .series = series,
                              .baseline = document_text(chart, "baseline")};
    drawing.highest = drawing.baseline[0] != '\0' ? 1 : 0;
    gather(&drawing, json_object_get(document, "figures"), name);

    unsigned height = PLOT_TOP + figures->len * BAR_PITCH + groups->len * GROUP_GAP + SPACE;
    g_string_printf(drawing.svg,
                    "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%u' viewBox='0 0 "
                    "%d %u' role='img'>\n<title>",
                    WIDTH, height, WIDTH, height);
    add_escaped(drawing.svg, document_text(chart, "title"));
    g_string_append_printf(
        drawing.svg,
        "</title>\n%s<rect class='paper' x='0.5' y='0.5' width='%d' height='%u' rx='6'/>\n", style,
        WIDTH - 1, height - 1);
    g_autofree char *heading = document_heading(document);
    add_text(drawing.svg, MARGIN, TITLE_LINE, " class='title'", document_text(chart, "title"));
    add_text(drawing.svg, MARGIN, HEADING_LINE, " class='faint'", heading);
    add_legend(&drawing);
    add_groups(&drawing);
    g_string_append(drawing.svg, "</svg>\n");
    return g_string_free(drawing.svg, false);
}

static bool write_one(const json_t *document, const char *name, const char *folder, GError **error)
{
    if (!g_regex_match_simple("\\A[a-z0-9-]+\\z", name, 0, 0)) {
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL,
                    "a chart's name may have only small letters, digits and hyphens, unlike `%s`",
                    name);
        return false;
    }
    g_autofree char *path = g_strdup_printf("%s/%s.svg", folder, name);
    g_autofree char *svg = chart_draw(document, name);
    return g_file_set_contents(path, svg, -1, error);
}

bool chart_write_all(const json_t *document, const char *folder, GError **error)
{
    if (g_mkdir_with_parents(folder, 0755) != 0) {
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_FAILED, "cannot make %s: %s", folder,
                    g_strerror(errno));
        return false;
    }
    const char *name = NULL;
    json_t *chart = NULL;
    json_object_foreach(json_object_get(document, "charts"), name, chart)
    {
        if (!write_one(document, name, folder, error))
            return false;
    }
    return true;
}
