/* Aligned tables, for a terminal. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdint.h>

/* Cells are added row by row. */
struct grid {
    size_t columns;
    GPtrArray *cells;
};

/* The headings are separated by |. */
struct grid grid_new(const char *headings);

/* Takes over the text. */
void grid_add(struct grid *grid, char *text);

/* These show what is missing as a dash. A span is in seconds. */
void grid_add_member(struct grid *grid, const json_t *object, const char *name);
void grid_add_size(struct grid *grid, const json_t *bytes);
void grid_add_span(struct grid *grid, const json_t *span);
void grid_add_rate(struct grid *grid, double rate);

/* Appends it after an empty line, and frees it. One with only headings is left out. */
void grid_finish(struct grid *grid, GString *text);

/* Valid UTF-8, with escapes for its control characters. For g_free. */
char *printable_text(const char *text);
char *printable_vprintf(const char *format, va_list arguments) G_GNUC_PRINTF(1, 0);

/* "0.8 ms", "4.2 s" or "12 min", and a dash for NAN. For g_free. */
char *brief_span_text(double seconds);

/* For a queue or the retained WAL: "full", "full in 12 min", or "" if that is over a week away. For
 * g_free. */
char *outlook_text(const json_t *store);

/* For an estimate: "40 s", "12 min" or "3.5 h". For g_free. */
char *rough_span_text(double seconds);

/* Appends a line for each note (ctl/node/schema/tailor.h), and one for the rest of `count`. */
void render_notes(const json_t *notes, uint64_t count, GString *text);
