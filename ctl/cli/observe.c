/* The commands that ask a running node: status and wait. Each has a half on either side of the
 * command socket. */
#include <unistd.h>

#include "ctl/cli/succession.h"
#include "ctl/monitor/status.h"
#include "ctl/monitor/wait.h"
#include "dataplane/base/clock.h"
#include "dataplane/runtime/thread.h"

#define RECONNECT_PAUSE (20 * MILLISECOND)
/* `run --from --to`, started just before, may not have written its file yet. */
#define CONFIG_PATIENCE (2 * SECOND)
#define PROGRESS_PAUSE (500 * MILLISECOND)

bool run_status(const struct invocation *invocation, struct outcome *outcome)
{
    g_auto(scope_handle) scope;
    if (!scope_load(invocation, &scope, &outcome->error))
        return false;
    json_auto_t *answer = scope_ask_status(&scope, &outcome->error);
    if (answer == NULL)
        return succession_show_mirror(&scope, outcome);
    status_compare_file(answer, scope.config);
    succession_warn(scope.config, answer);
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
    json_object_update_new(outcome->report, status_gather(node, NODE_FULL_REPORT));
    watch_annotate(node_watch(node), outcome->report, false);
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

static bool keep_waiting(const struct scope *scope, uint64_t deadline, struct error *error)
{
    while (!wait_once(scope, deadline, error)) {
        if (error->kind != ERROR_UNAVAILABLE)
            return false;
        if (clock_now() + RECONNECT_PAUSE >= deadline)
            return fail_within(error, "timed out");
        halt_pause(NULL, RECONNECT_PAUSE);
    }
    return true;
}

struct progress_display {
    const struct scope *scope;
    struct halt *halt;
};

/* One line of the terminal, with the first load that is on. */
static void *show_progress(void *argument)
{
    const struct progress_display *display = argument;
    bool shown = false;
    while (halt_pause(display->halt, PROGRESS_PAUSE)) {
        struct error ignored;
        json_auto_t *status =
            scope_ask(display->scope, "status", clock_now() + 2 * SECOND, &ignored);
        g_autoptr(GString) text = g_string_new(NULL);
        status_render_loads(status, text);
        shown |= text->len > 0;
        if (shown)
            fprintf(stderr, "\r\033[K%.*s", (int)strcspn(text->str, "\n"), text->str);
    }
    fputs(shown ? "\r\033[K" : "", stderr);
    return NULL;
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
    struct progress_display display = {&scope, halt_new()};
    struct thread thread = {0};
    if (isatty(STDERR_FILENO))
        thread_start(&thread, "progress", show_progress, &display);
    bool arrived = keep_waiting(&scope, deadline, &outcome->error);
    halt_raise(display.halt);
    thread_join(&thread);
    halt_free(display.halt);
    return arrived;
}

bool serve_wait(struct node *node, const struct invocation *invocation, int client,
                struct outcome *outcome)
{
    return wait_for_cluster(node, deadline_of(invocation), client, &outcome->error);
}
