/* All that is stored in a data_dir or a control schema, read as the program reads it and written
 * out as text. Whatever cannot be read fails the test. */
#pragma once

#include <glib.h>

/* Of the cluster `shop`. Both append. */
void transcribe_data_dir(const char *data_dir, const char *node, GString *text);
void transcribe_control_schema(const char *database, GString *text);
