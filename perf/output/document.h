/* A report's JSON document: its file, and reading its parts. The file may have been edited, so a
 * part that is missing or of the wrong type reads as empty. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

/* For json_decref, or NULL. */
json_t *document_read(const char *path, GError **error);
bool document_write(const json_t *document, const char *path, GError **error);

/* Borrowed, or "". */
const char *document_text(const json_t *object, const char *key);

/* For g_free: the version, PostgreSQL's, the cores, and whether the run was quick. */
char *document_heading(const json_t *document);

/* For g_free: a number with the figure's decimals, and the figure's value with its unit. */
char *document_number(const json_t *figure, double number);
char *document_value(const json_t *figure);

/* "over" or "under", with the bound. NULL if the figure has no goal. */
const char *document_goal(const json_t *figure, double *bound);
