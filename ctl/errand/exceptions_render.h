/* The items of exceptions.c, for a terminal. */
#pragma once

#include <glib.h>
#include <jansson.h>

void exceptions_render(const json_t *items, GString *text);
void exceptions_render_counts(const json_t *items, GString *text);
