/* The commands that ask a running node: status and wait. Each has a half on either side of the
 * command socket. */
#include "ctl/cli/scope.h"
#include "ctl/monitor/status.h"
#include "ctl/monitor/wait.h"
#include "dataplane/base/clock.h"

#define RECONNECT_PAUSE (20 * MILLISECOND)
/* `run --from --to`, started just before, may not have written its file yet. */
#define CONFIG_PATIENCE (2 * SECOND)

bool run_status(const struct invocation *invocation, struct outcome *outcome)
{
    g_auto(scope_handle) scope;
    if (!scope_load(invocation, &scope, &outcome->error))
        return false;
    json_auto_t *answer =
        scope_ask(&scope, "status", clock_now() + SCOPE_ANSWER_PATIENCE, &outcome->error);
    if (answer == NULL)
        return false;
    g_autofree char *text = status_render(answer);
    g_string_append(outcome->text, text);
    json_object_update(outcome->report, answer);
    return true;
}

bool serve_status(struct node *node, const struct invocation *invocation, int client,
                  struct outcome *outcome)
{
    (void)invocation;
    (void)client;
    json_object_update_new(outcome->report, status_gather(node));
    return true;
}

static uint64_t deadline_of(const struct invocation *invocation)
{
    return invocation->timeout < 0 ? NEVER
                                   : clock_now() + (uint64_t)(invocation->timeout * (double)SECOND);
}

static bool wait_once(const struct scope *scope, uint64_t deadline, struct error *error)
{
    uint64_t now = clock_now();
    g_autofree char *line =
        deadline == NEVER ? g_strdup("wait")
                          : g_strdup_printf("wait --timeout %.3f",
                                            (double)(MAX(deadline, now) - now) / (double)SECOND);
    json_auto_t *answer =
        scope_ask(scope, line, deadline == NEVER ? NEVER : deadline + 5 * SECOND, error);
    return answer != NULL;
}

bool run_wait(const struct invocation *invocation, struct outcome *outcome)
{
    uint64_t deadline = deadline_of(invocation);
    uint64_t config_deadline = MIN(deadline, clock_now() + CONFIG_PATIENCE);
    while (config_find(invocation->config_path) == NULL && clock_now() < config_deadline)
        halt_pause(NULL, RECONNECT_PAUSE);
    g_auto(scope_handle) scope;
    if (!scope_load(invocation, &scope, &outcome->error))
        return false;
    while (!wait_once(&scope, deadline, &outcome->error)) {
        if (outcome->error.kind != ERROR_UNAVAILABLE)
            return false;
        if (clock_now() + RECONNECT_PAUSE >= deadline)
            return fail_within(&outcome->error, "timed out");
        halt_pause(NULL, RECONNECT_PAUSE);
    }
    return true;
}

bool serve_wait(struct node *node, const struct invocation *invocation, int client,
                struct outcome *outcome)
{
    return wait_for_cluster(node, deadline_of(invocation), client, &outcome->error);
}
