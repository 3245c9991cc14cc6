/* The configuration file as sections of settings, each with its line. The builders know what they
 * mean. */
#pragma once

#include <glib.h>

#include "ctl/config/keys.h"
#include "dataplane/base/error.h"

enum {
    CONFIG_NAME_LIMIT = 32,
    CONFIG_SIZE_LIMIT = 1 << 20
};

struct setting {
    char *typed; /* As it stands in the file; NULL if only --set has it. */
    char *value; /* With ${NAME} replaced. A choice is in lower case. */
    /* The first variable that was not set. It is an error only where the value is used, since one
     * machine need not know another's passwords. */
    char *missing_variable;
    int line; /* 0 if the value is from --set. */
};

struct section {
    enum section_kind kind;
    char *name;                  /* "" where there is only one, and patterns for a table. */
    const struct section *owner; /* Of a table: the subscription or publication above it. */
    int line;
    GHashTable *settings; /* By key. */
};

/* Of struct section, for g_ptr_array_unref. `path` is only for messages. */
GPtrArray *sections_parse(const char *path, const char *text, struct error *error);

/* Takes "KEY=VALUE" for every section that can have the key, or "NAME.KEY=VALUE" for one. */
bool sections_override(GPtrArray *sections, const char *assignment, struct error *error);

/* Borrowed, or NULL. */
const struct section *sections_find(const GPtrArray *sections, enum section_kind kind,
                                    const char *name);

/* NULL if the key is absent or its value is empty. */
const struct setting *section_get(const struct section *section, const char *key);

/* As in "[table orders] of sales", for g_free. */
char *section_title(const struct section *section);

/* Letters, digits, _ and -, up to CONFIG_NAME_LIMIT of them. */
bool config_check_name(const char *name, struct error *error);
