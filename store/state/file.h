/* The small files of a data_dir. */
#pragma once

#include "dataplane/base/error.h"

/* On disk, whole or not at all, when it returns, and readable by its owner alone. */
bool file_replace(const char *path, const char *text, struct error *error);
