#include "ctl/config/queues.h"

#include "dataplane/base/clock.h"
#include "tests/support/test.h"

static const char clean[] = "[topic Orders]\n"
                            "subscribers = JOBS, mail\n"
                            "publishers = EAST\n"
                            "[queue Jobs]\n"
                            "nodes = east,WEST\n"
                            "weights = West : 3\n"
                            "dead_letter = mail\n"
                            "[queue mail]\n"
                            "nodes = west\n"
                            "expiry = 1 h\n"
                            "[node east]\n"
                            "data_dir = east\n"
                            "[node west]\n"
                            "data_dir = west\n"
                            "get = none\n"
                            "[access shop]\n"
                            "groups = shop\n"
                            "put = Mail\n"
                            "commands = status, queue *\n";

Test(queue_config, reads_names_in_any_case_and_needs_no_database)
{
    struct error error;
    g_autoptr(config_handle) config = config_parse("t.conf", clean, &error);
    cr_assert_not_null(config, "%s", error.text);
    const struct queue_rules *jobs = config_queue(config, "jobs", &error);
    cr_assert(rules_find_host(jobs, "west")->weight == 3 &&
              rules_find_host(jobs, "east")->weight == 1);
    cr_assert_str_eq(jobs->dead_letter, "mail");
    cr_assert_null(config_queue(config, "jobs.dead", &error));
    cr_assert_eq(config_queue(config, "mail", &error)->expiry, 3600 * SECOND);
    cr_assert_null(config_queue(config, "mail.dead", &error)->dead_letter);
    const struct topic_rules *orders = rules_find_topic(&config->broker, "orders");
    cr_assert(strcmp(orders->subscribers[0], "jobs") == 0 &&
              strcmp(orders->publishers[0], "east") == 0);
    const struct grants *west = &config_node(config, "west", &error)->grants;
    cr_assert(grants_cover(west->puts, "jobs") && !grants_cover(west->gets, "jobs"));
    const struct grants *shop = &((struct access_config *)config->access->pdata[0])->grants;
    cr_assert(grants_cover(shop->puts, "mail.dead") && !grants_cover(shop->puts, "jobs") &&
              !grants_cover(shop->gets, "mail"));
    cr_assert(grants_cover(shop->commands, "queue drain") && !grants_cover(shop->commands, "set"));
}

Test(queue_config, refuses_with_the_line_and_the_fix)
{
    static const char *const cases[][3] = {
        {"east,WEST", "east, wset", "t.conf:5: there is no node wset; did you mean west?"},
        {"east,WEST", "east east", "t.conf:5: `nodes` has a name twice"},
        {"nodes = west\n", "", "t.conf:8: mail has no `nodes`"},
        {"West : 3", "west:0", "t.conf:6: `weights` takes some of the queue's `nodes`"},
        {"West : 3", "3, 1", "as in east:2, west:1"},
        {"weights = West : 3", "exclusive = yes",
         "t.conf:6: `exclusive` needs a queue on one node"},
        {"expiry = 1 h", "dead_letter = jobs", "leads back to this queue"},
        {"dead_letter = mail", "dead_letter = jobs", "leads back to this queue"},
        {"expiry = 1 h", "max_size = 16MB", "t.conf:10: `max_size` can be at most 15MB"},
        {"expiry = 1 h", "max_depth = 0", "write a number from 1 to 1000000000"},
        {"expiry = 1 h", "trigger_on = every", "add `trigger = COMMAND`"},
        {"expiry = 1 h", "trigger = true\ntrigger_on = depth", "add `trigger_depth = N`"},
        {"[queue mail]", "[queue send]\nnodes = east\n[queue mail]",
         "replication's own queues use"},
        {"[topic Orders]", "[topic mail]", "has the name of a queue"},
        {"publishers = EAST\n", "", "has no `publishers`"},
        {"put = Mail", "put = male", "t.conf:18: there is no queue male; did you mean mail?"},
        {"status, queue *", "status top", "Put commas between them"},
        {"queue *", "queue put", "write `put = NAMES` instead"},
        {"groups = shop\n", "", "add `users` or `groups`"},
        {"get = none", "certificate = west.pem", "needs `authority`"},
        {"[access", "[subscription s]\nsource = east\ntarget = west\ntables = *\n[access",
         "east has no `database`"},
        {"[access", "[publication p]\nsource = east\ntables = *\nsink = queue:jbos\n[access",
         "did you mean jobs?"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        g_autoptr(GString) text = g_string_new(clean);
        cr_assert_eq(g_string_replace(text, cases[index][0], cases[index][1], 0), 1);
        struct error error;
        cr_assert_null(config_parse("t.conf", text->str, &error), "accepted:\n%s", text->str);
        assert_contains(error.text, cases[index][2]);
    }
}
