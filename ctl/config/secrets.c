#include "ctl/config/secrets.h"

#include <glib.h>
#include <libpq-fe.h>

#include "apply/sink/kafka.h"
#include "ctl/config/keys.h"
#include "dataplane/runtime/secret.h"

#define MASK "********"

static bool key_is_secret(const char *key)
{
    static const char *const keys[] = {"database", "http_token", "webhook", "smtp",    "command",
                                       "pause",    "point",      "resume",  "trigger", NULL};
    return g_strv_contains(keys, key) || (g_str_has_prefix(key, KAFKA_KEY_PREFIX) &&
                                          kafka_is_secret(key + strlen(KAFKA_KEY_PREFIX)));
}

bool setting_is_secret(const char *key, const char *value)
{
    return key_is_secret(key) || (value != NULL && secret_has_command(value));
}

/* Only what is known to be harmless is kept. */
static char *mask_database(const char *value)
{
    static const char *const shown[] = {"host", "hostaddr", "port", "dbname",
                                        "user", "sslmode",  NULL};
    PQconninfoOption *options = PQconninfoParse(value, NULL);
    GString *text = g_string_new(options == NULL ? MASK : NULL);
    for (const PQconninfoOption *option = options; option != NULL && option->keyword != NULL;
         option++) {
        if (option->val != NULL)
            g_string_append_printf(text, "%s%s=%s", text->len > 0 ? " " : "", option->keyword,
                                   g_strv_contains(shown, option->keyword) ? option->val : MASK);
    }
    PQconninfoFree(options);
    return g_string_free(text, FALSE);
}

char *secret_mask(const char *key, const char *value)
{
    if (strcmp(key, "database") == 0 && !secret_has_command(value))
        return mask_database(value);
    return g_strdup(setting_is_secret(key, value) ? MASK : value);
}

/* As [--set=][SECTION.]KEY=VALUE. A `database` stays in sight unless it has a password. */
static bool sets_secret(const char *word)
{
    g_autofree char *name = g_ascii_strdown(word + (g_str_has_prefix(word, "--set=") ? 6 : 0), -1);
    char *equals = strchr(name, '=');
    if (equals == NULL)
        return false;
    *equals = '\0';
    const char *dot = strchr(g_strstrip(name), '.');
    const char *key = dot != NULL && !g_str_has_prefix(name, KAFKA_KEY_PREFIX) ? dot + 1 : name;
    return key_is_secret(key) && strcmp(key, "database") != 0;
}

void secrets_hide_arguments(char **words)
{
    for (char **word = words + 1; *word != NULL; word++) {
        bool has_password = g_regex_match_simple("password *=|://[^/]*:.*@", *word,
                                                 G_REGEX_RAW | G_REGEX_CASELESS, 0);
        if (has_password || sets_secret(*word) || secret_has_command(*word))
            memset(*word, '*', strlen(*word));
    }
}
