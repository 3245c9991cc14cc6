#include "ctl/config/pair.h"

#include "ctl/config/files.h"
#include "store/pg/hosts.h"

/* The cluster's name is random, so that two pairs never share a slot or a progress row. */
static const char template[] =
    "; Written by `tailrace run --from --to`. The manual explains each key.\n"
    "[cluster]\n"
    "name = pair_%06x\n\n"
    "[node source]\n"
    "database = %s\n"
    "data_dir = tailrace-data/source\n\n"
    "[node target]\n"
    "database = %s\n"
    "data_dir = tailrace-data/target\n\n"
    "[subscription all]\n"
    "source = source\n"
    "target = target\n"
    "tables = *\n";

static bool has_database(const struct config *config, const char *name, const char *database)
{
    struct error ignored;
    const struct node_config *node = config != NULL ? config_node(config, name, &ignored) : NULL;
    g_autofree char *trimmed = g_strstrip(g_strdup(database));
    return node != NULL && g_strcmp0(node->database, trimmed) == 0;
}

static bool describes(const struct config *config, const char *from, const char *to)
{
    return has_database(config, "source", from) && has_database(config, "target", to);
}

struct config *pair_config(const char *from, const char *to, char **text, struct error *error)
{
    if (!check_connection_string(from, error) || !check_connection_string(to, error))
        return NULL;
    g_autoptr(config_handle) existing = config_load(PAIR_CONFIG_PATH, error);
    if (describes(existing, from, to))
        return g_steal_pointer(&existing);

    g_autofree char *written = g_strdup_printf(template, g_random_int() >> 8, from, to);
    g_autoptr(config_handle) config = config_parse(PAIR_CONFIG_PATH, written, error);
    if (!describes(config, from, to) || strstr(written, "${") != NULL ||
        !g_utf8_validate(written, -1, NULL)) {
        fail(error, ERROR_USAGE,
             "--from or --to is empty, or holds what a configuration file would read otherwise (a "
             "line break, ${, or a space before ; or #); write it as a URI, with such characters "
             "percent-encoded");
        return NULL;
    }
    *text = g_steal_pointer(&written);
    return g_steal_pointer(&config);
}

bool pair_write(const char *text, struct error *error)
{
    if (g_file_test(PAIR_CONFIG_PATH, G_FILE_TEST_EXISTS))
        return fail(error, ERROR_USAGE,
                    "./" PAIR_CONFIG_PATH
                    " is already here, for other databases; use it with plain "
                    "`tailrace run`, or run this in another folder");
    return write_private_file(PAIR_CONFIG_PATH, text, error);
}
