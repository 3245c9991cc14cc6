#include "ctl/config/secrets.h"
#include "tests/support/test.h"

static bool is_hidden(const char *argument)
{
    g_autofree char *word = g_strdup(argument);
    secrets_hide_arguments((char *[]){"tailrace", word, NULL});
    return strcmp(word, argument) != 0;
}

Test(secrets, no_secret_key_stays_among_the_arguments)
{
    static const char *const hidden[] = {"http_token=x",
                                         "West.HTTP_TOKEN = x",
                                         "--set=jobs.trigger=x",
                                         "hooks.pause=x",
                                         "kafka.ssl.key.pem=x",
                                         "--set=feed.kafka.sasl.oauthbearer.client.secret=x",
                                         "database=host=a password=x",
                                         "--set=east.database=${command:fetch --token x}",
                                         "postgresql://me:x@a/shop"};
    static const char *const shown[] = {"pause", "east.database=host=a", "--set=queue_limit=1GB",
                                        "kafka.linger.ms=5", "host=a dbname=shop"};
    for (size_t index = 0; index < G_N_ELEMENTS(hidden); index++)
        cr_expect(is_hidden(hidden[index]), "%s is shown", hidden[index]);
    for (size_t index = 0; index < G_N_ELEMENTS(shown); index++)
        cr_expect_not(is_hidden(shown[index]), "%s is hidden", shown[index]);
}

Test(secrets, a_command_is_masked_under_any_key)
{
    static const char *const settings[][2] = {
        {"kafka.sasl.username", "${command:fetch --token swordfish}"},
        {"database", "host=${command:fetch-swordfish} dbname=shop"},
        {"database", "postgresql://me:${command:/bin/fetch swordfish}@a/shop"}};
    for (size_t index = 0; index < G_N_ELEMENTS(settings); index++) {
        g_autofree char *masked = secret_mask(settings[index][0], settings[index][1]);
        cr_expect_str_eq(masked, "********");
        cr_expect(setting_is_secret(settings[index][0], settings[index][1]));
    }
    g_autofree char *shown = secret_mask("kafka.sasl.username", "${file:/run/user}");
    cr_expect_str_eq(shown, "${file:/run/user}");
}
