/* A mirror's copy of the active instance's configuration, in the file `adopted.conf` of its
 * data_dir. It outranks the mirror's own file until that is changed, so that a file which somebody
 * forgot to copy does not undo a change at a takeover. */
#pragma once

#include "dataplane/base/error.h"

#define ADOPTION_FILE "adopted.conf"

/* `own` is the text of the instance's own file. */
bool adoption_save(const char *data_dir, const char *own, const char *adopted, struct error *error);

/* The text that outranks `own`, for g_free; NULL if there is none, or it is the same. */
char *adoption_read(const char *data_dir, const char *own);

void adoption_forget(const char *data_dir);
