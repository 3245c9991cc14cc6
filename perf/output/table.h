/* A report as text. */
#pragma once

#include <jansson.h>

/* For g_free: a heading, a row for each figure, and the notes. */
char *table_format(const json_t *document);
