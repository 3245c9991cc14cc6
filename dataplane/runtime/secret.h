/* Values that are fetched afresh each time they are used.
 *
 * A *form* is text in which ${NAME} stands for that environment variable, ${file:PATH} for what
 * that file holds, and ${command:COMMAND} for what that prints. What is fetched is never looked
 * into for more. In the place of a password, in a URL or after `password=`, it is escaped. */
#pragma once

#include "dataplane/base/error.h"
#include "dataplane/runtime/halt.h"

/* If so it may not be shown, since a command may have a token in it. */
bool secret_has_command(const char *form);

/* Whether it names a file or a command. */
bool secret_varies(const char *form);

/* False if a ${ begins none of the three, and so would be taken for the secret itself. */
bool secret_is_well_formed(const char *form);

/* The same form, with relative paths starting from that folder. For g_free, as are the next. */
char *secret_anchor(const char *form, const char *folder);

/* What ${NAME} stands for, or NULL if it is not set. */
char *secret_variable(const char *name);

/* Blocks. NULL on failure, which is ERROR_UNAVAILABLE and never quotes what was fetched. */
char *secret_fetch(const char *form, const struct halt *halt, struct error *error);

/* Likewise, but with a stand-in for a password. */
char *secret_outline(const char *form, const struct halt *halt, struct error *error);

/* The outline if that takes no file and no command, or else NULL, as for NULL. */
char *secret_preview(const char *form);
