/* `alerts`. */
#include "ctl/alert/channels.h"
#include "ctl/cli/scope.h"
#include "ctl/monitor/status.h"
#include "ctl/node/report.h"

static bool list_alerts(const struct scope *scope, struct outcome *outcome)
{
    json_auto_t *status = scope_ask_status(scope, &outcome->error);
    if (status == NULL)
        return false;
    json_object_set(outcome->report, "alerts", json_object_get(status, "alerts"));
    json_object_set(outcome->report, "muted", json_object_get(status, "muted"));
    g_string_append_printf(outcome->text, "Alerts that are firing: %zu\n",
                           json_array_size(json_object_get(status, "alerts")));
    status_render_troubles(outcome->report, outcome->text);
    return true;
}

static bool try_channels(const struct scope *scope, struct outcome *outcome)
{
    const struct config *config = scope->config;
    const char *node = ((const struct node_config *)scope->nodes->pdata[0])->name;
    json_auto_t *alarm = json_pack("{ss ss ss so}", "name", "test", "subject", node, "message",
                                   "this is only a test", "since", report_time(clock_wall()));
    json_auto_t *notification = notification_new(config->cluster, node, alarm, "testing");
    json_t *sent = json_array();
    json_object_set_new(outcome->report, "sent", sent);
    for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++) {
        struct error error;
        if (!channel_is_set(&config->alerts, channel))
            continue;
        if (channel_send(&config->alerts, channel, notification, NULL, &error)) {
            json_array_append_new(sent, json_string(channel_names[channel]));
            g_string_append_printf(outcome->text, "Sent by %s.\n", channel_names[channel]);
        } else {
            fail(&outcome->error, ERROR_OPERATOR, "%s%s%s", outcome->error.text,
                 outcome->error.kind != ERROR_NONE ? ". " : "", error.text);
        }
    }
    return outcome->error.kind == ERROR_NONE &&
           (json_array_size(sent) > 0 ||
            fail(&outcome->error, ERROR_USAGE,
                 "%s has no channel; add `command`, `webhook` or `email` under [alerts]",
                 config->path));
}

bool run_alerts(const struct invocation *invocation, struct outcome *outcome)
{
    if (invocation->argument != NULL && strcmp(invocation->argument, "test") != 0)
        return fail(&outcome->error, ERROR_USAGE, "the usage is: tailrace alerts [test]");
    g_auto(scope_handle) scope;
    return scope_load(invocation, &scope, &outcome->error) &&
           (invocation->argument != NULL ? try_channels : list_alerts)(&scope, outcome);
}
