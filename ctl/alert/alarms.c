#include "ctl/alert/alarms.h"

#include "ctl/node/report.h"

void alarms_update(json_t *alarms, const json_t *conditions, uint64_t hold, uint64_t now,
                   int64_t time)
{
    const char *key = NULL;
    json_t *condition = NULL;
    json_t *earlier = NULL;
    json_object_foreach(alarms, key, earlier)
    {
        if (json_object_get(conditions, key) == NULL)
            json_object_del(earlier, "holds");
    }
    json_object_foreach((json_t *)conditions, key, condition)
    {
        if (json_object_get(alarms, key) == NULL)
            json_object_set_new(alarms, key, json_object());
        json_t *alarm = json_object_get(alarms, key);
        json_t *holds = json_object_get(condition, "holds");
        if (json_object_get(alarm, "holds") != holds)
            json_object_update_new(alarm, json_pack("{sI so}", "changed_at", (json_int_t)now,
                                                    "changed", report_time(time)));
        json_object_update(alarm, condition);
        if (now - member_count(alarm, "changed_at") >= hold &&
            json_object_get(alarm, "firing") != holds)
            json_object_update_new(alarm, json_pack("{sO sO}", "firing", holds, "since",
                                                    json_object_get(alarm, "changed")));
    }
}

json_t *alarms_report(const json_t *alarms)
{
    json_t *report = json_array();
    const char *key = NULL;
    json_t *alarm = NULL;
    json_object_foreach((json_t *)alarms, key, alarm)
    {
        if (member_flag(alarm, "firing"))
            json_array_append_new(report,
                                  json_pack("{ss ss ss ss}", "name", member_text(alarm, "name"),
                                            "subject", member_text(alarm, "subject"), "message",
                                            member_text(alarm, "message"), "since",
                                            member_text(alarm, "since")));
    }
    return report;
}
