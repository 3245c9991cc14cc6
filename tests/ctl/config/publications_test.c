#include "ctl/config/publications.h"
#include "tests/support/test.h"

static struct config *parse(const char *lines, struct error *error)
{
    g_autofree char *text =
        g_strconcat("[node east]\ndatabase = dbname=a\ndata_dir = east\n"
                    "[node west]\ndatabase = dbname=b\ndata_dir = west\n"
                    "[subscription orders]\nsource = east\ntarget = west\ntables = public.*\n"
                    "[publication feed]\nsource = east\ntables = public.*\n",
                    lines, NULL);
    return config_parse("/etc/t.conf", text, error);
}

Test(publications, a_sink_reads_as_people_write_it)
{
    static const char *const cases[][2] = {
        {"sink = file:/var/log/a b", "file:/var/log/a b"},
        {"sink = FILE: events", "file:/etc/events"},
        {"sink = file:///var/e", "file:/var/e"},
        {"sink = \"stdout\"", "stdout"},
        {"sink = file:/e\nkeep_files = all\nrotate_age = off\nheartbeat_messages = off", "file:/e"},
        {"sink = kafka:[::1], SSL://a, [::1]:1", "kafka:[::1], SSL://a, [::1]:1"},
        {"sink = kafka://a:9092,b:9092", "kafka:a:9092,b:9092"}};
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        struct error error;
        g_autoptr(config_handle) config = parse(cases[index][0], &error);
        cr_assert_not_null(config, "%s", error.text);
        cr_assert_str_eq(config_publication(config, "Feed", &error)->sink.text, cases[index][1]);
    }
}

Test(publications, a_kafka_secret_need_not_be_known_on_every_machine)
{
    struct error error;
    g_autoptr(config_handle) config = parse(
        "sink = kafka:a\nKafka.Linger.MS = 7\nkafka.sasl.password = ${TAILRACE_NO_SUCH}", &error);
    cr_assert_not_null(config, "%s", error.text);
    const struct sink_config *sink = &config_publication(config, "feed", &error)->sink;
    cr_assert(g_strv_equal((const char *const *)sink->settings, STRINGS("linger.ms", "7")));
    assert_contains(sink->problem.text, "${TAILRACE_NO_SUCH}");
}

Test(publications, each_mistake_is_named_with_its_line)
{
    static const char *const cases[][2] = {
        {"", "t.conf:11: feed has no `sink`"},
        {"sink = /var/log/events", "t.conf:14: `sink` must be file:PATH"},
        {"sink = kafka:a:9092,b:99999", "no number from 1 to 65535"},
        {"sink = kafka:a\ntopic.prefix = x", "it is `prefix` here"},
        {"sink = file:a\nrotate_size = 0", "or write unlimited"},
        {"sink = file:", "must be file:PATH"},
        {"sink = stdout\nrotate_size = 1GB", "t.conf:15: `rotate_size` is only for `sink = file:`"},
        {"sink = stdout\nkafka.acks = all", "is only for `sink = kafka:`"},
        {"sink = kafka:a\nkafka.acks = 1", "t.conf:15: "},
        {"sink = kafka:a\nlinger.ms = 1", "as `kafka.linger.ms`"},
        {"sink = stdout\nwrapper = yes\nchanged_only = yes", "for nulls"},
        {"sink = stdout\nwrapper = yes\nformat = xml", "only for `format = json`"},
        {"sink = stdout\nmessage_limit = 1MB", "only for `messages = transaction`"},
        {"sink = stdout\nprefix = a b", "`prefix` begins topics' names"},
        {"sink = stdout\nfollows = order", "did you mean orders?"},
        {"sink = stdout\ntake_over = dbz\nsnapshot = initial", "leave out `snapshot = initial`"},
        {"sink = stdout\n[table a]\nkind = history",
         "`kind` is not for the tables of a [publication]"},
        {"sink = file:a\n[publication b]\nsource = east\ntables = a\nsink = file:./a",
         "give each its own"},
        {"sink = file:a\n[publication Orders]\nsource = east\ntables = a\nsink = stdout",
         "the name of a subscription"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        struct error error;
        cr_assert_null(parse(cases[index][0], &error), "accepted: %s", cases[index][0]);
        cr_assert_eq(error.kind, ERROR_USAGE);
        assert_contains(error.text, cases[index][1]);
    }
}
