/* A report's charts, as SVG: rows of bars, in groups, with a colour for each series. Each has a
 * background of its own and follows the reader's light or dark theme, so it reads on any page. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

/* For g_free. */
char *chart_draw(const json_t *document, const char *name);

/* Writes NAME.svg for each, and makes the folder if need be. */
bool chart_write_all(const json_t *document, const char *folder, GError **error);
