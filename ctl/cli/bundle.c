/* `support-bundle`. A part that cannot be had is named in it, and fails nothing. */
#include "ctl/cli/files.h"
#include "ctl/cli/scope.h"
#include "ctl/config/differences.h"
#include "ctl/monitor/logbook.h"
#include "ctl/node/report.h"

/* Every text, so that no member that is added later can let a value through. */
static void withhold_values(json_t *value, bool is_retried)
{
    if (json_is_string(value)) {
        g_autofree char *text = text_without_values(json_string_value(value), is_retried);
        json_string_set(value, text);
    }
    size_t index = 0;
    const char *key = NULL;
    json_t *inner = NULL;
    json_array_foreach(value, index, inner) withhold_values(inner, false);
    json_object_foreach(value, key, inner)
        withhold_values(inner, strcmp(member_text(value, "kind"), "retrying") == 0 ||
                                   g_str_has_suffix(member_text(value, "code"), "_retrying"));
}

/* That command's report, with its "error" if it failed. */
static json_t *report_of(const struct invocation *invocation, const char *const *words)
{
    struct invocation inner;
    struct outcome outcome = outcome_new();
    bool succeeded = invocation_parse(words, &inner, &outcome.error);
    inner.config_path = g_strdup(invocation->config_path);
    inner.node = g_strdup(invocation->node);
    inner.overrides = g_strdupv(invocation->overrides);
    succeeded =
        succeeded &&
        (inner.command->serve == serve_errand ? run_errand : inner.command->run)(&inner, &outcome);
    json_t *report = outcome_report(&outcome, succeeded);
    outcome_clear(&outcome);
    invocation_clear(&inner);
    return report;
}

bool run_bundle(const struct invocation *invocation, struct outcome *outcome)
{
    g_auto(scope_handle) scope;
    if (!scope_load(invocation, &scope, &outcome->error))
        return false;
    json_auto_t *bundle = json_pack(
        "{ss so so so so}", "version", TAILRACE_VERSION, "time", report_time(clock_wall()),
        "status", report_of(invocation, (const char *const[]){"tailrace", "status", NULL}),
        "history",
        report_of(invocation,
                  (const char *const[]){"tailrace", "history", "--since=1d", "--limit=100", NULL}),
        "details",
        report_of(invocation, (const char *const[]){"tailrace", "support-bundle", NULL}));
    withhold_values(bundle, false);
    json_object_set_new(bundle, "configuration", config_masked(scope.config));
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *path = invocation->argument != NULL
                                ? g_strdup(invocation->argument)
                                : g_date_time_format(now, "tailrace-support-%Y%m%d-%H%M%S.json");
    g_autofree char *text = json_dumps(bundle, JSON_INDENT(1) | JSON_REAL_PRECISION(12));
    if (!write_private_file(path, text, &outcome->error))
        return false;
    size_t count = json_array_size(member_at(bundle, "details/nodes"));
    json_object_update_new(outcome->report, json_pack("{so sI}", "file", report_text(path), "nodes",
                                                      (json_int_t)count));
    g_string_printf(outcome->text,
                    "Wrote %s, with %zu of %u nodes. It has no password and no row, but it names "
                    "hosts, roles and tables.\n",
                    path, count, scope.nodes->len);
    return true;
}
