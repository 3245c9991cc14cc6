/* The version of an environment's folder, which its file `format` holds as text. */
#pragma once

#include "dataplane/base/error.h"

/* The layout of a data_dir and of everything in it. */
enum {
    STORE_FORMAT_VERSION = 6
};

/* Fails if the folder has a format that is not known. Creates nothing. */
bool folder_check_format(const char *directory, struct error *error);

/* Writes the file, unless it is there. Returns 0 or an errno. */
int folder_mark_format(const char *directory);
