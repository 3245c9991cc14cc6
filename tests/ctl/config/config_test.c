#include <sys/sysinfo.h>

#include "ctl/config/config.h"
#include "tests/support/test.h"

static const char clean[] = "[cluster]\n"
                            "name = shop\n"
                            "key_file = key\n"
                            "[node east]\n"
                            "database = host=/run/postgresql dbname=shop\n"
                            "data_dir = /var/lib/tailrace/east\n"
                            "cores = 2-4,7\n"
                            "queue_limit = 10GB\n"
                            "[node west]\n"
                            "database = postgresql://tailrace@db2/shop\n"
                            "data_dir = west\n"
                            "[subscription orders]\n"
                            "source = east\n"
                            "target = west\n"
                            "tables = public.*\n"
                            "exclude = public.scratch_*\n"
                            "mode = one-way\n";

static const char *edited(const char *old, const char *new)
{
    GString *text = g_string_new(clean);
    cr_assert_gt(g_string_replace(text, old, new, 0), 0, "no %s", old);
    return scratch_keep(g_string_free(text, FALSE));
}

static const char *summary(const char *text)
{
    struct error error;
    g_autoptr(config_handle) config = config_parse("/etc/tailrace/t.conf", text, &error);
    cr_assert_not_null(config, "%s in:\n%s", error.text, text);
    const struct node_config *east = config->nodes->pdata[0];
    const struct subscription_config *orders = config->subscriptions->pdata[0];
    const struct node_config *target = orders->targets->pdata[0];
    return text_of("%s|%s|%s|%s|%u cores to %d|%lu|%s>%s|%s|%s|%s", config->cluster,
                   config->key_file, east->database, east->data_dir, east->cores->len,
                   g_array_index(east->cores, int, east->cores->len - 1), east->queue_limit >> 30,
                   orders->source->name, target->name, target->database, target->data_dir,
                   selection_text(orders->selection));
}

static const char *complaint(const char *text)
{
    struct error error;
    cr_assert_null(config_parse("t.conf", text, &error), "accepted:\n%s", text);
    cr_assert_eq(error.kind, ERROR_USAGE);
    return scratch_keep(g_strdup(error.text));
}

Test(config, reads_every_value_and_places_relative_paths_beside_the_file)
{
    assert_contains(
        summary(clean),
        "shop|/etc/tailrace/key|host=/run/postgresql dbname=shop|/var/lib/tailrace/east|"
        "4 cores to 7|10|east>west|postgresql://tailrace@db2/shop|/etc/tailrace/west|");
}

static const char *limits(const char *text)
{
    struct error error;
    g_autoptr(config_handle) config = config_parse("t.conf", text, &error);
    cr_assert_not_null(config, "%s", error.text);
    const struct subscription_config *orders = config->subscriptions->pdata[0];
    return text_of("%u %lu %lu", orders->agents, orders->apply_memory >> 20,
                   orders->source->capture_memory >> 20);
}

Test(config, reads_the_limits_on_agents_and_memory)
{
    const char *by_cores = get_nprocs() >= 4   ? "4 256 32"
                           : get_nprocs() == 3 ? "3 256 32"
                                               : "2 256 32";
    cr_assert_str_eq(limits(clean), by_cores);
    cr_assert_str_eq(limits(edited("mode = one-way", "agents = 32\napply_memory = 16MB")),
                     "32 16 32");
    cr_assert(g_str_has_suffix(limits(edited("queue_limit = 10GB", "capture_memory = 1GB")),
                               " 256 1024"));
}

Test(config, reads_policies_and_spans_as_people_write_them)
{
    static const char *const hours[] = {"1h", "1 Hour", "60min", "60 m", "3600s", "3600000 ms"};
    for (size_t index = 0; index < G_N_ELEMENTS(hours); index++) {
        struct error error;
        g_autofree char *lines =
            g_strdup_printf("delay = %s\non_error = Stop-Table\non_conflict = FORCE\nok_sqlstates "
                            "= 23p01,23503\nreload = Manual",
                            hours[index]);
        g_autoptr(config_handle) config =
            config_parse("t.conf", edited("mode = one-way", lines), &error);
        cr_assert_not_null(config, "%s", error.text);
        const struct subscription_config *subscription = config->subscriptions->pdata[0];
        cr_assert_eq(subscription->delay, UINT64_C(3600000000000));
        cr_assert(subscription->manual_reload);
        cr_assert_eq(subscription->policy.on_error, ON_ERROR_STOP_TABLE);
        cr_assert_eq(subscription->policy.on_conflict, ON_CONFLICT_FORCE);
        cr_assert(g_strv_equal((const char *const *)subscription->policy.ok_sqlstates,
                               STRINGS("23P01", "23503")));
    }
}

Test(config, reads_what_becomes_of_schema_changes)
{
    struct error error;
    g_autoptr(config_handle) config = config_parse(
        "t.conf",
        edited("mode = one-way", "ddl = Stop\nowners = Old : new,a b:new\n"
                                 "accept = public.f(integer, text) , public.\"a,b\",x.*"),
        &error);
    cr_assert_not_null(config, "%s", error.text);
    const struct subscription_config *subscription = config->subscriptions->pdata[0];
    cr_assert_eq(subscription->ddl, DDL_STOP);
    g_autofree char *owners = json_dumps(subscription->owners, JSON_COMPACT);
    cr_assert_str_eq(owners, "{\"Old\":\"new\",\"a b\":\"new\"}");
    cr_assert(g_strv_equal((const char *const *)subscription->accepted,
                           STRINGS("public.f(integer, text)", "public.\"a,b\"", "x.*")));
}

Test(config, compression_is_none_unless_a_node_names_a_method)
{
    struct error error;
    g_autoptr(config_handle) config =
        config_parse("t.conf", edited("queue_limit = 10GB", "compression = Zstd"), &error);
    cr_assert_not_null(config, "%s", error.text);
    cr_assert_eq(config_node(config, "east", &error)->compression, COMPRESSION_ZSTD);
    cr_assert_eq(config_node(config, "west", &error)->compression, COMPRESSION_NONE);
    assert_contains(complaint(edited("queue_limit = 10GB", "compression = gzip")),
                    "t.conf:8: there is no `compression = gzip`; choose from: none, lz4, zstd");
}

Test(config, reads_the_same_as_people_save_and_type_it)
{
    g_autofree char *padding = g_strnfill(5000, ' ');
    g_autofree char *long_line = g_strconcat("name =", padding, NULL);
    const char *const variants[][2] = {
        {"\n", "\r\n"},
        {"\n", "\r"},
        {"[cluster]", "\xEF\xBB\xBF[cluster]"},
        {"\n", "\n    "},
        {" = ", "\t=\t"},
        {" = ", "="},
        {" = ", ": "},
        {"\n", "   ; a comment\n\n"},
        {"\n", " # a comment\n# another\n"},
        {"[node east]", "[ Node   east ]"},
        {"data_dir", "DATA_DIR"},
        {"source = east", "source = East"},
        {"one-way\n", "One-Way"},
        {"10GB", "10 GiB"},
        {"2-4,7", "2 - 4, 7"},
        {"name =", long_line},
        {"name = shop", "name = \"shop\""},
        {"= west\n", "= 'west'\n"},
        {"= /var/lib/tailrace/east", "= \"/var/lib/tailrace/east/\""},
        {"host=/run/postgresql dbname=shop", "\"host=/run/postgresql dbname=shop\""},
        {"= public.*", "= 'public.*'"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(variants); index++)
        cr_assert_str_eq(summary(edited(variants[index][0], variants[index][1])), summary(clean));
}

Test(config, names_the_file_the_line_and_the_fix)
{
    const char *const mistakes[][3] = {
        {"data_dir = west", "datadir = west",
         "t.conf:11: unknown key `datadir` in [node]; did you mean `data_dir`?"},
        {"[node west]", "[nod west]", "t.conf:9: unknown section [nod]; did you mean [node]?"},
        {"[node west]", "[node]", "t.conf:9: write this heading as [node NAME]"},
        {"[node west]", "[node east]", "t.conf:9: [node east] is already on line 4"},
        {"[node west]", "[node we.st]", "t.conf:9: \"we.st\" cannot be a name"},
        {"[node west]", "[node west", "t.conf:9: this is neither"},
        {"[cluster]\n", "", "t.conf:1: `name` comes before any section"},
        {"target = west", "target = wets", "t.conf:14: there is no node wets; did you mean west?"},
        {"target = west", "target = west, west",
         "t.conf:14: node west is in subscription orders twice"},
        {"data_dir = west", "data_dir = west\nslot = mine", "t.conf:12: a slot decodes only with"},
        {"data_dir = west", "data_dir = west\nslot = o'k\npublication = p",
         "t.conf:12: a slot's name"},
        {"data_dir = west", "data_dir = west\npublication = p\nlog = stream",
         "t.conf:12: `publication` is only for `log = pgoutput`"},
        {"data_dir = west\n", "", "t.conf:9: west has no `data_dir`"},
        {"mode = one-way", "mode = oneway",
         "t.conf:17: there is no `mode = oneway`; choose from: one-way"},
        {"key_file = key", "transport = sctp", "t.conf:3: there is no `transport = sctp`"},
        {"mode = one-way", "cores = 1", "t.conf:17: `cores` belongs in a [node] section"},
        {"mode = one-way", "source = west", "t.conf:17: `source` is already set on line 13"},
        {"mode = one-way", "agents = 0",
         "t.conf:17: there is no `agents = 0`; write a number from 1 to 32"},
        {"mode = one-way", "agents = 33", "t.conf:17: there is no `agents = 33`"},
        {"mode = one-way", "agents = two", "t.conf:17: there is no `agents = two`"},
        {"mode = one-way", "apply_memory = 15MB",
         "t.conf:17: `apply_memory` is too small; give it at least 16MB"},
        {"mode = one-way", "apply_memory = lots",
         "t.conf:17: `apply_memory`: \"lots\" is not a size"},
        {"mode = one-way", "delay = 60", "t.conf:17: `delay`: \"60\" is not a span of time"},
        {"mode = one-way", "delay = 1.5h", "write a whole number of ms, s, min, h or d"},
        {"mode = one-way", "delay = 99999999999999999999d", "the most is 366d"},
        {"mode = one-way", "ok_sqlstates = 23503, 235", "t.conf:17: 235 is not an SQLSTATE"},
        {"mode = one-way", "owners = old", "t.conf:17: "},
        {"mode = one-way", "ddl = ask", "ignore"},
        {"mode = one-way", "on_error = skip", "stop-table"},
        {"queue_limit = 10GB", "capture_memory = 0MB",
         "t.conf:8: `capture_memory`: \"0MB\" is not a size"},
        {"2-4,7", "4-2", "t.conf:7: `cores = 4-2` is not a list"},
        {"10GB", "10", "t.conf:8: `queue_limit`: \"10\" is not a size"},
        {"public.scratch_*", "\"open", "t.conf:16: the pattern"},
        {"= public.*", "= \"public.*\"", "t.conf:15: in \"public.*\""},
        {"= public.*", "= ,", "t.conf:15: `tables` has no pattern"},
        {"= west\n[sub", "= ~/west\n[sub", "t.conf:11: ~ is not expanded"},
        {"dbname=shop", "dbnme=shop", "t.conf:5: libpq cannot read this connection string"},
        {"name = shop", "name = ${TAILRACE_UNSET}",
         "t.conf:2: `name` uses ${TAILRACE_UNSET}, which is not set"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(mistakes); index++)
        assert_contains(complaint(edited(mistakes[index][0], mistakes[index][1])),
                        mistakes[index][2]);
    g_autoptr(GString) many = g_string_new(clean);
    for (int index = 0; index < 200; index++)
        g_string_append_printf(many, "[subscription s%d]\nsource=east\ntarget=west\ntables=t\n",
                               index);
    assert_contains(complaint(many->str), "more than 200 subscriptions");
    assert_contains(complaint(""), "has nothing to replicate");
    cr_assert_null(strstr(complaint(edited("dbname=shop", "password=open sesame")), "sesame"));
}

Test(config, takes_variables_and_needs_a_password_only_where_it_is_used)
{
    g_setenv("TAILRACE_TEST_NAME", "sh", TRUE);
    cr_assert_str_eq(summary(edited("= shop", "= ${TAILRACE_TEST_NAME}op")), summary(clean));
    g_setenv("TAILRACE_TEST_NAME", "sh\r\n", TRUE);
    cr_assert_str_eq(summary(edited("= shop", "= ${TAILRACE_TEST_NAME}op")), summary(clean));

    struct error error;
    g_autoptr(config_handle) config =
        config_parse("t.conf", edited("tailrace@", "tailrace:${TAILRACE_UNSET}@"), &error);
    const struct node_config *west = config->nodes->pdata[1];
    cr_assert_null(west->database);
    assert_contains(west->database_problem.text, "t.conf:10: `database` uses ${TAILRACE_UNSET}");
}

Test(config, refuses_what_is_not_a_text_file)
{
    struct error error;
    const char *path = scratch_path("wide.conf");
    cr_assert(g_file_set_contents(path, "\xFF\xFE[\0c\0", 6, NULL));
    cr_assert_null(config_load(path, &error));
    assert_contains(error.text, "save it as UTF-8");
    cr_assert_null(config_load("/dev/zero", &error));
    assert_contains(error.text, "larger than 1 MB");
    cr_assert_null(config_load(scratch_folder(), &error));
    assert_contains(error.text, "Is a directory");
}

Test(config, refuses_what_does_not_go_with_the_mode)
{
    static const char *const cases[][2] = {
        {"winner = west", "t.conf:17: `winner` is only for `mode = two-way`"},
        {"stripes = 4", "t.conf:17: `stripes` is only for where several nodes write"},
        {"mode = two-way\nwinner = wets", "t.conf:18: there is no node wets; did you mean west?"},
        {"mode = two-way\nwinner = north\n[node north]\ndatabase = dbname=n\ndata_dir = n",
         "t.conf:18: `winner` must be the subscription's"},
        {"[node north]\ndatabase = dbname=n\ndata_dir = n\naddress = n:1\nlisten = 7400",
         "t.conf:21: `listen` needs a host before the port"},
        {"[node north]\ndata_dir = n\ndatabase = password=${env:WORD}",
         "t.conf:19: `database` has a ${ that begins none of"},
        {"[node north]\ndata_dir = n\ndatabase = password=${file:pw", "or lacks its }"},
        {"[node north]\ndata_dir = n\ndatabase = password=${command:cat ${HOME}", "or lacks its }"},
        {"[node north]\ndatabase = dbname=n\ndata_dir = n\nlisten = 0.0.0.0",
         "t.conf:20: `listen` needs a port"},
        {"[node north]\ndatabase = dbname=n\ndata_dir = n\nlisten = [::]",
         "t.conf:20: `listen` needs a port"},
        {"[node north]\ndatabase = dbname=n\ndata_dir = n\naddress = n:1\nlisten = ::",
         "t.conf:21: `listen` needs brackets"},
        {"mode = two-way\non_conflict = force",
         "t.conf:18: `on_conflict` is only for `mode = one-way`; remove it, and name a `winner`"},
        {"mode = two-way\non_error = stop-table", "t.conf:18: `on_error` cannot be stop-table"},
        {"mode = two-way\nreload = auto", "t.conf:18: `reload` must be manual"},
        {"mode = two-way\n[table t]\ncounters = n",
         "t.conf:19: `counters` is only for `mode = peer-to-peer`"},
        {"mode = two-way\n[table t]\nfilter = n > 1",
         "t.conf:18: where several nodes write, each has whole tables"},
        {"mode = peer-to-peer\nconflict_rule = all", "t.conf:18: `conflict_rule` is not for peers"},
        {"mode = peer-to-peer\n[table t]\ncounters =", "`counters` is empty"},
        {"mode = peer-to-peer\nstripes = 1001", "write a number from 1 to 1000"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++)
        assert_contains(complaint(edited("mode = one-way", cases[index][0])), cases[index][1]);
}

Test(config, gives_each_target_that_writes_a_return)
{
    static const char north[] = "[node north]\ndatabase = dbname=n\ndata_dir = n\n[subscription "
                                "all]\nsource = east\ntarget = west, north\ntables = t\n";
    struct error error;
    g_autofree char *pair = g_strconcat(clean, north, "mode = two-way", NULL);
    g_autofree char *crowded = g_strconcat(clean, north, "mode = peer-to-peer\nstripes = 2", NULL);
    g_autofree char *peers = g_strconcat(clean, north, "mode = Peer-to-Peer", NULL);
    assert_contains(complaint(pair), "`target` takes one node under `mode = two-way`");
    assert_contains(complaint(crowded), "`stripes` must be at least the number of nodes");
    g_autoptr(config_handle) config = config_parse("t.conf", peers, &error);
    cr_assert_not_null(config, "%s", error.text);
    g_autoptr(GString) flows = g_string_new(NULL);
    for (unsigned index = 1; index < config->subscriptions->len; index++) {
        const struct subscription_config *flow = config->subscriptions->pdata[index];
        const struct node_config *const *targets = (void *)flow->targets->pdata;
        g_string_append_printf(flows, "%s: %s to %s and %s; ", flow->name, flow->source->name,
                               targets[0]->name, targets[1]->name);
    }
    cr_assert_str_eq(flows->str, "all: east to west and north; all@west: west to east and north; "
                                 "all@north: north to west and east; ");
}

static const char *with_mirror(const char *lines)
{
    return edited("[node west]",
                  text_of("address = a:1\ndevice = net_null0\n%s[node west]", lines));
}

#define MIRROR(name) "[mirror " name "]\nnode = east\naddress = " name ":1\n"

Test(config, a_mirror_has_the_settings_of_its_node_but_for_its_own)
{
    struct error error;
    g_autoptr(config_handle) config = config_parse(
        "t.conf", with_mirror(MIRROR("b") "cores = 1\ndevice =\nMode = Asynchronous\n"), &error);
    cr_assert_not_null(config, "%s", error.text);
    const struct node_config *east = config_node(config, "B", &error);
    config_take_instance(config, east, node_find_instance(east, "B"));
    g_autoptr(config_handle) copy = config_copy(config, &error);
    east = ((struct subscription_config *)copy->subscriptions->pdata[0])->source;
    g_autofree char *addresses = node_addresses(east);
    cr_assert_str_eq(addresses, "a:1, b:1");
    cr_assert_str_eq(east->name, "east");
    cr_assert_str_eq(east->address, "b:1");
    cr_assert_str_eq(east->data_dir, "/var/lib/tailrace/east");
    cr_assert(east->cores->len == 1 && east->device == NULL && east->queue_limit >> 30 == 10);
    cr_assert(node_instance(east, 0)->is_synchronous && !node_instance(east, 1)->is_synchronous);
}

Test(config, a_mirror_that_cannot_work_is_refused)
{
    static const char *const cases[][2] = {
        {"[mirror b]\naddress = b:1\n", "has no `node`"},
        {"[mirror b]\nnode = est\n", "did you mean east"},
        {"[mirror b]\nnode = east\n", "has no `address`"},
        {"[mirror b]\nnode = west\naddress = b:1\n", "has no `address`; give it one"},
        {"[mirror b]\nnode = east\naddress = A:1\n", "have the same `address`"},
        {MIRROR("west"), "rename it"},
        {MIRROR("b") MIRROR("c") MIRROR("d") MIRROR("e"), "three mirrors already"},
        {MIRROR("b") "mode = sync\n", "synchronous, asynchronous"},
        {"slot = mine\npublication = mine\n" MIRROR("b"), "a slot of its own"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++)
        assert_contains(complaint(with_mirror(cases[index][0])), cases[index][1]);
    assert_contains(complaint(edited("name = shop", "etcd = etcd1:2379")), "takes URLs");
}
