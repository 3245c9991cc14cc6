/* Moving an environment to another disk while it is in use. folder.h says why a kill is harmless.
 */
#pragma once

#include "dataplane/runtime/halt.h"
#include "store/lmdb/environment.h"

/* Any thread that may block. Its directory becomes a link to `place`, a whole path that is new or
 * an empty folder; with NULL it becomes a folder again. Writes wait only while the last few are
 * copied. It stays where it was if the copy fails. */
bool relocate(struct environment *environment, const char *place, const struct halt *halt,
              struct error *error);
