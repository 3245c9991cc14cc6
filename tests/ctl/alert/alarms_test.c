#include "ctl/alert/alarms.h"

#include "ctl/alert/conditions.h"
#include "ctl/config/config.h"
#include "ctl/node/report.h"
#include "dataplane/base/clock.h"
#include "tests/support/test.h"

static struct config *config_with(const char *lines, struct error *error)
{
    g_autofree char *text =
        g_strconcat("[node a]\ndatabase = a\ndata_dir = a\n[node b]\ndatabase = b\ndata_dir = b\n"
                    "[subscription s]\nsource = a\ntarget = b\ntables = *\n[Alerts]\n",
                    lines, NULL);
    return config_parse("t.conf", text, error);
}

static const char status_text[] =
    "{\"nodes\": ["
    "  {\"name\": \"a\", \"recent_errors\": 2,"
    "   \"capture\": {\"queue\": {\"bytes\": 79, \"limit\": 100},"
    "                 \"retained_wal\": {\"bytes\": 2097152, \"limit\": null}}},"
    "  {\"name\": \"c\", \"state\": \"unreachable\"}],"
    " \"subscriptions\": ["
    "  {\"name\": \"s\", \"source\": \"a\", \"target\": \"b\","
    "   \"lag_seconds\": 3659, \"delay_seconds\": 3600, \"open_exceptions\": 3,"
    "   \"queue\": {\"bytes\": 80, \"limit\": 100}, \"tables\": {\"outdated\": 1}}]}";

static const char *holding(const char *lines)
{
    struct error error;
    g_autoptr(config_handle) config = config_with(lines, &error);
    cr_assert_not_null(config, "%s", error.text);
    json_auto_t *status = json_loads(status_text, 0, NULL);
    json_auto_t *conditions = conditions_judge(&config->alerts, status);
    GString *keys = g_string_new(NULL);
    const char *key = NULL;
    json_t *condition = NULL;
    json_object_foreach(conditions, key, condition)
    {
        if (json_is_true(json_object_get(condition, "holds")))
            g_string_append_printf(keys, "%s;", key);
    }
    return scratch_keep(g_string_free(keys, FALSE));
}

Test(alarms, each_threshold_is_reached_at_its_value)
{
    cr_assert_str_eq(
        holding(""),
        "errors a;silent_node c;queue_depth s to b;exceptions s to b;stopped_table s to b;");
    cr_assert_str_eq(holding("latency = 59s\nqueue_depth = 79 %\nretained_wal = 2MB\nerrors = "
                             "3\nexceptions = OFF\nsilent_node = off\nstopped_table = off"),
                     "queue_depth a;retained_wal a;latency s to b;queue_depth s to b;");
}

Test(alarms, one_fires_and_clears_only_after_the_hold)
{
    /* For each second: the condition, and the alarm with a hold of two. */
    static const char conditions[] = "110111?01000";
    static const char expected[] = "?????1111110";
    json_auto_t *alarms = json_object();
    for (size_t second = 0; conditions[second] != '\0'; second++) {
        json_auto_t *now = json_pack(conditions[second] != '?' ? "{s{sb}}" : "{}", "key", "holds",
                                     conditions[second] == '1');
        alarms_update(alarms, now, 2 * SECOND, second * SECOND, 1);
        const json_t *firing = member_at(alarms, "key/firing");
        cr_assert_eq(firing == NULL ? '?' : '0' + json_is_true(firing), expected[second], "at %zu",
                     second);
    }
}

Test(alarms, windows_wrap_around_midnight_and_the_week)
{
    static const struct {
        const char *time;
        bool is_inside;
    } times[] = {{"2030-01-06T22:59:59Z", false}, {"2030-01-06T23:00:00Z", true},
                 {"2030-01-07T00:59:00Z", true},  {"2030-01-07T01:00:00Z", false},
                 {"2030-01-07T23:30:00Z", false}, {"2030-01-09T09:10:00Z", true}};
    struct error error;
    g_autoptr(config_handle) config =
        config_with("maintenance = sunday 23:00 - 1:00, 9:00-9:15 UTC", &error);
    for (size_t index = 0; index < G_N_ELEMENTS(times); index++) {
        g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(times[index].time, NULL);
        cr_assert_eq(
            alerts_are_in_maintenance(&config->alerts, g_date_time_to_unix(time) * G_USEC_PER_SEC),
            times[index].is_inside, "%s", times[index].time);
    }
}

Test(alarms, a_wrong_key_is_named_with_its_line)
{
    static const char *const lines[] = {"latency = 60",
                                        "queue_depth = 101%",
                                        "exceptions = 0",
                                        "maintenance = Su 1:00-2:00",
                                        "maintenance = 25:00-26:00",
                                        "webhook = example.org/SECRET",
                                        "email = dba@example.org",
                                        "smtp = SECRET@localhost",
                                        "email_from = <a@b>"};
    for (size_t index = 0; index < G_N_ELEMENTS(lines); index++) {
        struct error error;
        g_autofree char *start =
            g_strdup_printf("t.conf:12: `%.*s`", (int)strcspn(lines[index], " "), lines[index]);
        cr_assert_null(config_with(lines[index], &error), "%s", lines[index]);
        cr_assert(g_str_has_prefix(error.text, start) && strstr(error.text, "SECRET") == NULL, "%s",
                  error.text);
    }
}

Test(alarms, one_whose_subject_is_gone_stops_holding)
{
    json_auto_t *status = json_loads(status_text, 0, NULL);
    json_auto_t *keys =
        json_pack("[ssss]", "errors a", "errors z", "latency s to b", "latency s to z");
    json_auto_t *conditions = json_object();
    conditions_add_departed(conditions, status, keys);
    cr_assert_eq(json_object_size(conditions), 2);
    cr_assert(json_is_false(member_at(conditions, "errors z/holds")));
    cr_assert_str_eq(member_text(json_object_get(conditions, "latency s to z"), "subject"),
                     "s to z");
}
