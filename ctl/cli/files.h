/* The files that commands write for the user. */
#pragma once

#include "dataplane/base/error.h"

/* Readable by its owner alone. Never overwrites. */
bool write_private_file(const char *path, const char *text, struct error *error);
