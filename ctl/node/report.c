#include "ctl/node/report.h"

#include <math.h>

#include "ctl/config/values.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"
#include "dataplane/value/text.h"

json_t *report_text(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string(valid);
}

json_t *report_texts(const GPtrArray *texts)
{
    json_t *list = json_array();
    for (unsigned index = 0; texts != NULL && index < texts->len; index++)
        json_array_append_new(list, report_text(texts->pdata[index]));
    return list;
}

json_t *report_position(uint64_t position)
{
    return position != 0 ? json_string(lsn_text(position).text) : json_null();
}

json_t *report_count(const struct counter *counter)
{
    return json_integer((json_int_t)counter_read(counter));
}

json_t *report_span(uint64_t span)
{
    return json_real((double)span / (double)SECOND);
}

json_t *report_time(int64_t time)
{
    g_autofree char *text = log_time_text(time);
    return time != 0 ? json_string(text) : json_null();
}

json_t *report_number(double number)
{
    return isfinite(number) ? json_real(number) : json_null();
}

json_t *report_transaction(const struct transaction *transaction)
{
    g_autofree char *time = value_time_text(transaction->commit_time);
    return json_pack("{so sI ss so}", "position", report_position(transaction->position), "xid",
                     (json_int_t)transaction->xid, "time", time, "origin",
                     transaction->origin[0] != '\0' ? report_text(transaction->origin)
                                                    : json_null());
}

json_t *report_queue(const struct queue *queue)
{
    struct queue_report report = queue_report(queue);
    return json_pack(
        "{sI sI sI sI sI sf so so so sI sb}", "messages", (json_int_t)report.messages, "bytes",
        (json_int_t)report.bytes, "retained_bytes", (json_int_t)report.retained_bytes, "file_bytes",
        (json_int_t)report.file_bytes, "limit", (json_int_t)report.quota, "retain_seconds",
        (double)report.retain / (double)SECOND, "start", report_position(report.start), "released",
        report_position(report.released), "position", report_position(report.position), "damages",
        (json_int_t)report.damages, "full", report.full);
}

void report_log_plan(json_t *report, const struct log_plan *plan)
{
    json_t *limits = json_array();
    for (const char *const *limit = log_source_limits(plan->source); *limit != NULL; limit++)
        json_array_append_new(limits, json_string(*limit));
    json_object_set_new(report, "log", json_string(log_source_name(plan->source)));
    json_object_set_new(report, "log_reason", report_text(plan->reason));
    json_object_set_new(report, "log_limits", limits);
}

void render_log_plan(const char *node, const json_t *report, GString *text)
{
    const json_t *limits = json_object_get(report, "log_limits");
    if (limits == NULL)
        return;
    g_string_append_printf(text, "Node %s has the log source %s, because %s\n", node,
                           member_text(report, "log"), member_text(report, "log_reason"));
    for (size_t index = 0; index < json_array_size(limits); index++)
        g_string_append_printf(text, "  - It %s.\n",
                               json_string_value(json_array_get(limits, index)));
}

void report_problem(json_t *problems, struct health *health)
{
    struct error problem;
    if (health_read(health, &problem))
        json_array_append_new(
            problems, json_pack("{so ss ss ss}", "part", report_text(health_subject(health)),
                                "code", health_code(health, problem.kind), "kind",
                                problem.kind == ERROR_UNAVAILABLE ? "retrying" : "needs_operator",
                                "message", problem.text));
}

json_t *member_at(const json_t *object, const char *path)
{
    size_t length = strcspn(path, "/");
    json_t *member = json_object_getn(object, path, length);
    return path[length] != '\0' ? member_at(member, path + length + 1) : member;
}

double member_number(const json_t *object, const char *name)
{
    const json_t *member = member_at(object, name);
    return json_is_number(member) ? json_number_value(member) : NAN;
}

const char *member_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text != NULL ? text : "";
}

bool member_flag(const json_t *object, const char *name)
{
    return json_is_true(json_object_get(object, name));
}

uint64_t member_count(const json_t *object, const char *name)
{
    return (uint64_t)json_integer_value(json_object_get(object, name));
}

uint64_t member_position(const json_t *object, const char *name)
{
    return lsn_parse(member_text(object, name));
}

json_t *find_by_member(const json_t *array, const char *name, const char *value)
{
    for (size_t index = 0; index < json_array_size(array); index++) {
        if (strcmp(member_text(json_array_get(array, index), name), value) == 0)
            return json_array_get(array, index);
    }
    return NULL;
}

json_t *find_by_members(const json_t *array, const char *name, const char *value,
                        const char *other_name, const char *other_value)
{
    for (size_t index = 0; index < json_array_size(array); index++) {
        json_t *element = json_array_get(array, index);
        if (strcmp(member_text(element, name), value) == 0 &&
            strcmp(member_text(element, other_name), other_value) == 0)
            return element;
    }
    return NULL;
}

bool list_has_text(const json_t *array, const char *text)
{
    for (size_t index = 0; index < json_array_size(array); index++) {
        if (g_strcmp0(json_string_value(json_array_get(array, index)), text) == 0)
            return true;
    }
    return false;
}

const json_t *find_sending(const json_t *capture, const char *subscription, const char *target)
{
    return find_by_members(json_object_get(capture, "sending"), "subscription", subscription,
                           "target", target);
}

char *report_delay_text(const json_t *subscription)
{
    double delay = json_number_value(json_object_get(subscription, "delay_seconds"));
    return delay > 0 ? span_text(((uint64_t)(delay * 1e6) + 500) / 1000 * MILLISECOND) : NULL;
}
