/* Keeping passwords and tokens out of whatever is shown. */
#pragma once

#include <stdbool.h>

/* Whether the value, which may be NULL, may hold one. */
bool setting_is_secret(const char *key, const char *value);

/* As much of a value as may be shown, for g_free. */
char *secret_mask(const char *key, const char *value);

/* Overwrites the program's arguments that may hold one, which any user can read in `ps`. */
void secrets_hide_arguments(char **words);
