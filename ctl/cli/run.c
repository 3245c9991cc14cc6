/* `run`. The nodes listen first, so that `status` answers even while a database is away. Those that
 * were set up earlier then start at once, and the rest after an inspection and the user's consent.
 */
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <unistd.h>

#include "capture/changeover.h"
#include "ctl/cli/gate.h"
#include "ctl/cli/plan.h"
#include "ctl/cli/process.h"
#include "ctl/cli/restart.h"
#include "ctl/config/pair.h"
#include "ctl/ha/standby.h"
#include "ctl/monitor/logbook.h"
#include "ctl/monitor/wait.h"
#include "ctl/node/move/steward.h"
#include "ctl/node/source.h"
#include "ctl/setup/epoch.h"
#include "ctl/setup/removal.h"
#include "ctl/setup/setup.h"
#include "ctl/socket/socket.h"
#include "ctl/web/server.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/runtime/memory.h"
#include "dataplane/runtime/secret.h"
#include "dataplane/runtime/thread.h"
#include "store/control/moves.h"

#define RETRY_PAUSE (250 * MILLISECOND)

static sigset_t stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGUSR1);
    return signals;
}

/* SIGUSR1 only ends the wait. A stop that comes later stays pending, even through a restart. */
static void *await_signal(void *argument)
{
    struct process *process = argument;
    sigset_t signals = stop_signals();
    int received = 0;
    sigwait(&signals, &received);
    atomic_store(&process->terminated, received != SIGUSR1);
    halt_raise(process->halt);
    return NULL;
}

static bool check_invocation(const struct scope *scope, const struct invocation *invocation,
                             struct error *error)
{
    if (invocation->standby &&
        (invocation->cold || invocation->from_lsn != NULL || invocation->from != NULL))
        return fail(error, ERROR_USAGE,
                    "a standby goes on where the other process was; leave out --cold, --from-lsn "
                    "and --from");
    for (unsigned index = 0; scope->whole && index < scope->nodes->len; index++) {
        const struct node_config *node = scope->nodes->pdata[index];
        if (node_has_mirrors(node))
            return fail(error, ERROR_USAGE,
                        "node %s has mirrors, so each needs a process of its own; start every node "
                        "and mirror by its name, as in: tailrace run %s",
                        node->name, node->name);
    }
    return true;
}

static bool open_instance(struct process *process, const struct invocation *invocation,
                          struct error *error)
{
    struct scope *scope = &process->scope;
    struct site *site = scope->sites->pdata[0];
    for (unsigned index = 0; !node_has_mirrors(site->node) && index < scope->sites->len; index++) {
        if (!site_keep_epoch(scope->sites->pdata[index], error))
            return false;
    }
    if (!node_has_mirrors(site->node))
        return true;
    process->instance = instance_open(site, scope_own_file(scope), process->waker, error);
    return process->instance != NULL && (instance_is_active(process->instance) ||
                                         !(invocation->cold || invocation->from_lsn != NULL) ||
                                         fail(error, ERROR_USAGE,
                                              "%s is not the active instance; give --cold and "
                                              "--from-lsn to the one that was last",
                                              scope->name));
}

static bool open_process(struct process *process, const struct invocation *invocation,
                         struct error *error)
{
    struct scope *scope = &process->scope;
    for (unsigned index = 0; index < scope->nodes->len; index++)
        standby_note_return(((const struct node_config *)scope->nodes->pdata[index])->data_dir);
    if (!open_instance(process, invocation, error))
        return false;
    bool is_mirror = process->instance != NULL && !instance_is_active(process->instance);
    if (!is_mirror && !restart_as_ordered(invocation, scope, process->halt, error))
        return false;
    process->network = scope->whole ? network_new_local()
                                    : network_open(scope->config, scope->nodes->pdata[0], error);
    return process->network != NULL;
}

static bool open_nodes(struct process *process, struct error *error)
{
    const struct scope *scope = &process->scope;
    bool opened = true;
    for (unsigned index = 0; opened && index < scope->sites->len; index++) {
        struct node *node = NULL;
        opened =
            node_new(scope->sites->pdata[index], process->network, process->waker, &node, error);
        g_ptr_array_add(process->nodes, node);
    }
    return opened && (process->instance == NULL ||
                      node_attach_instance(process->nodes->pdata[0], process->instance, error));
}

static bool listen_nodes(struct process *process, struct error *error)
{
    for (unsigned index = 0; index < process->nodes->len; index++) {
        if (!node_listen(process->nodes->pdata[index], gate_serve_node, error))
            return false;
    }
    for (unsigned index = 0; index < process->nodes->len; index++) {
        struct node *node = process->nodes->pdata[index];
        bool is_shared = process->scope.config->access->len > 0;
        struct socket_server *server = socket_serve(
            node_site(node)->node->data_dir, process->halt,
            (struct socket_service){gate_serve_line, is_shared ? gate_admit : NULL, node}, error);
        if (server == NULL)
            return false;
        g_ptr_array_add(process->sockets, server);
        if (node_site(node)->node->http.host != NULL)
            g_ptr_array_add(process->web_servers, web_serve(node, command_serve));
    }
    if (process->instance != NULL)
        instance_start(process->instance);
    supervisor_start(&process->supervisor, process->nodes, process->halt);
    return true;
}

/* Shows in `status` which databases are away. Returns whether that is all that is wrong. */
static bool note_absences(struct process *process, const struct inspection *plan)
{
    unsigned absent = 0;
    for (unsigned index = 0; index < plan->sites->len; index++) {
        const struct inspected_site *at = plan->sites->pdata[index];
        struct health *health = node_health(process->nodes->pdata[index]);
        bool away = at->pg == NULL && at->absence.kind == ERROR_UNAVAILABLE;
        if (away && !halt_raised(process->halt))
            health_set(health, &at->absence);
        else if (!away)
            health_clear(health);
        absent += away;
    }
    return absent > 0 && absent == inspection_count(plan, FINDING_PROBLEM);
}

/* A node that has lost its data_dir must not be set up for the direction in the file. */
static bool learn_courses(struct process *process, const struct inspection *plan)
{
    for (unsigned index = 0; index < plan->sites->len; index++) {
        const struct inspected_site *at = plan->sites->pdata[index];
        struct steward *steward = node_steward(process->nodes->pdata[index]);
        json_auto_t *courses = json_object();
        struct error reported;
        if (at->pg != NULL)
            moves_read_courses(at->pg, at->site->config->cluster, courses, &reported);
        steward_hear(steward, courses);
        process->restarts |=
            !steward_is_current(steward) ||
            (process->instance != NULL && instance_wants_restart(process->instance));
    }
    if (process->restarts)
        halt_raise(process->halt);
    return process->restarts;
}

static bool set_up(struct process *process, bool yes, struct error *error)
{
    for (; !halt_raised(process->halt); halt_pause(process->halt, RETRY_PAUSE)) {
        g_autoptr(inspection_handle) plan = inspect(process->scope.sites);
        if (learn_courses(process, plan) || note_absences(process, plan) ||
            halt_raised(process->halt))
            continue;
        if (!plan_check_problems(plan, error) ||
            !plan_confirm(plan, plan_setup_footnote(plan), yes, process->halt, error))
            return false;
        if (!yes)
            plan_offer_wal_limit(plan, process->halt);
        yes = true;
        process->only_ours = false;
        if (setup_perform(plan, error))
            return true;
        if (error->kind != ERROR_UNAVAILABLE)
            return false;
        health_set(node_health(process->nodes->pdata[0]), error);
    }
    return true;
}

/* The parts would say the same through `status`, but a wrong `database` is better met at the start.
 * One that is merely away is left to them, as is one whose password may be in rotation. */
static bool check_databases(const struct process *process, struct error *error)
{
    for (unsigned index = 0; index < process->scope.sites->len; index++) {
        const struct site *site = process->scope.sites->pdata[index];
        if (site->node->database != NULL && secret_varies(site->node->database))
            continue;
        g_autoptr(pg_handle) pg = pg_connect(&site->database, PG_MODE_SQL, "check", error);
        if (pg == NULL && error->kind != ERROR_UNAVAILABLE)
            return false;
    }
    return true;
}

static bool conclude_changeover(const struct process *process, struct node *node, struct site *site,
                                struct error *error)
{
    const struct source *source = node_source(node);
    const struct capture_options *options =
        source != NULL ? capture_own_options(source_capture(source)) : NULL;
    while (!changeover_conclude(&site->database, options, &site->plan, error)) {
        if (error->kind != ERROR_UNAVAILABLE)
            return false;
        health_set(node_health(node), error);
        if (!halt_pause(process->halt, RETRY_PAUSE))
            break;
    }
    health_clear(node_health(node));
    return true;
}

static bool keep_plans(const struct process *process, struct error *error)
{
    for (unsigned index = 0; index < process->scope.sites->len; index++) {
        struct site *site = process->scope.sites->pdata[index];
        struct error warning;
        if (!conclude_changeover(process, process->nodes->pdata[index], site, error))
            return false;
        if (!site_check_log(site, &warning))
            log_warning("log_kept", site->node->name, "%s", warning.text);
        enum log_source stored = site->plan.source;
        if (site->has_chosen && !site_follow_config(site, error))
            return false;
        if (site->plan.source != stored && !log_plan_save(site->database.state, &site->plan, error))
            return false;
    }
    return true;
}

static bool start_nodes(struct process *process, bool yes, struct error *error)
{
    const GPtrArray *sites = process->scope.sites;
    bool approved = true;
    for (unsigned index = 0; index < sites->len; index++)
        approved &= site_is_approved(sites->pdata[index]);
    if (!keep_plans(process, error))
        return false;
    if (!approved && !set_up(process, yes, error))
        return false;
    for (unsigned index = 0; index < sites->len && !halt_raised(process->halt); index++) {
        const struct site *site = sites->pdata[index];
        if (!site_fix_directions(site, error))
            return false;
        log_info("running", site->node->name, "running, with its data in %s", site->node->data_dir);
        if (!node_start(process->nodes->pdata[index], error))
            return false;
    }
    return !approved || check_databases(process, error);
}

static bool write_generated(struct process *process, struct error *error)
{
    const struct scope *scope = &process->scope;
    if (scope->generated == NULL)
        return true;
    for (unsigned index = 0; index < scope->nodes->len; index++) {
        const char *data_dir = ((const struct node_config *)scope->nodes->pdata[index])->data_dir;
        if (g_file_test(data_dir, G_FILE_TEST_EXISTS) &&
            !g_file_test(PAIR_CONFIG_PATH, G_FILE_TEST_EXISTS))
            return fail(
                error, ERROR_USAGE,
                "%s is left from an earlier run, whose configuration file is gone; put that "
                "back, or run this in another folder",
                data_dir);
    }
    process->only_ours = pair_write(scope->generated, error);
    return process->only_ours;
}

/* Or a mistyped --from would stand in the way of the corrected command. */
static void delete_generated(const struct scope *scope)
{
    struct error ignored;
    for (unsigned index = 0; index < scope->nodes->len; index++) {
        const char *data_dir = ((const struct node_config *)scope->nodes->pdata[index])->data_dir;
        g_autofree char *parent = g_path_get_dirname(data_dir);
        removal_delete_files(data_dir, &ignored);
        rmdir(parent);
    }
    unlink(PAIR_CONFIG_PATH);
}

static bool tend_nodes(struct process *process, struct error *error)
{
    for (unsigned index = 0; index < process->nodes->len; index++) {
        if (!site_require_no_successor(process->scope.sites->pdata[index], error) ||
            !node_tend(process->nodes->pdata[index], error))
            return false;
    }
    return true;
}

/* From a heavy load to a light one, or from a light one to none. Both are processor time in a
 * second.
 */
static bool has_calmed(clock_t most, clock_t now)
{
    if (most > CLOCKS_PER_SEC / 10)
        return now <= CLOCKS_PER_SEC / 10;
    return most > CLOCKS_PER_SEC / 100 && now <= CLOCKS_PER_SEC / 200;
}

/* False on the halt, which a node that wants a restart raises. */
static bool rest(struct process *process)
{
    uint64_t deadline = clock_now() + SECOND;
    while (!halt_raised(process->halt) && clock_now() < deadline) {
        uint64_t grace = 0;
        waker_arm(process->waker);
        for (unsigned index = 0; index < process->nodes->len; index++) {
            grace = MAX(grace, node_wants_restart(process->nodes->pdata[index]));
            process->stands_by |= node_hands_over(process->nodes->pdata[index]);
        }
        process->restarts = grace != 0;
        if (grace == 0)
            halt_sleep(process->halt, process->waker, deadline);
        else if (halt_pause(process->halt, grace))
            halt_raise(process->halt);
    }
    return !halt_raised(process->halt);
}

/* malloc keeps what a backlog made it take. That is given back once the process has gone quiet, and
 * not before, since the stages would only fault it in again. */
static bool tend_until_halt(struct process *process, struct error *error)
{
    clock_t most = 0; /* Processor time in a second, since the last time. */
    for (clock_t before = clock(); rest(process); before = clock()) {
        clock_t used = clock() - before;
        bool calm = has_calmed(most, used);
        most = calm ? 0 : MAX(most, used);
        if (calm)
            malloc_trim(0);
        if (!tend_nodes(process, error))
            return false;
    }
    return tend_nodes(process, error);
}

/* A signal is a clean stop all the same. */
static void *stop_when_caught_up(void *argument)
{
    struct process *process = argument;
    if (wait_to_stop(process->nodes->pdata[0], !process->scope.whole, &process->autostop_failure))
        log_info("caught_up", "tailrace", "the targets have caught up");
    else
        process->autostop_failed = !halt_raised(process->halt);
    halt_raise(process->halt);
    return NULL;
}

static bool keep_running(struct process *process, bool autostop, struct error *error)
{
    struct thread watcher = {0};
    if (autostop)
        thread_start(&watcher, "autostop", stop_when_caught_up, process);
    bool sound = tend_until_halt(process, error);
    halt_raise(process->halt);
    thread_join(&watcher);
    log_info("stopping", "tailrace", "stopping");
    if (sound && process->autostop_failed)
        *error = process->autostop_failure;
    return sound && !process->autostop_failed;
}

/* Fails if an instance cannot save its new role, and so must not start again. */
static bool shut_down(struct process *process, struct error *error)
{
    bool returns = process->restarts && !atomic_load(&process->terminated);
    halt_raise(process->halt);
    supervisor_stop(&process->supervisor, returns);
    for (unsigned index = 0; index < process->nodes->len; index++)
        node_stop(process->nodes->pdata[index]);
    if (process->runner != NULL)
        runner_stop(process->runner);
    g_ptr_array_unref(process->sockets);
    g_ptr_array_unref(process->web_servers);
    bool is_saved = instance_stop(process->instance, returns, error);
    network_free(process->network);
    for (unsigned index = 0; index < process->nodes->len; index++)
        node_free(process->nodes->pdata[index]);
    g_ptr_array_unref(process->nodes);
    instance_free(process->instance);
    g_clear_pointer(&process->runner, runner_free);
    for (unsigned index = 0; returns && !process->stands_by && index < process->scope.nodes->len;
         index++)
        standby_announce_return(
            ((const struct node_config *)process->scope.nodes->pdata[index])->data_dir);
    if (process->only_ours)
        delete_generated(&process->scope);
    scope_clear(&process->scope);
    pthread_kill(process->signals.handle, SIGUSR1); /* In case it is still waiting. */
    thread_join(&process->signals);
    halt_free(process->halt);
    waker_free(process->waker);
    return is_saved;
}

/* As a new program under the same process id, since DPDK can be set up only once. */
static bool start_again(const struct invocation *invocation, bool yes, bool stands_by,
                        struct error *error)
{
    const char *node = invocation->argument != NULL ? invocation->argument : invocation->node;
    const char *path =
        invocation->from != NULL ? PAIR_CONFIG_PATH : config_find(invocation->config_path);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, program_invocation_name, "--config", path, "run", node, NULL);
    g_strv_builder_add_many(builder, yes ? "--yes" : NULL, NULL);
    g_strv_builder_add_many(builder, stands_by ? "--standby" : NULL, NULL);
    g_strv_builder_add_many(builder, invocation->autostop ? "--autostop" : NULL, NULL);
    g_strv_builder_add_many(builder, invocation->json ? "--json" : NULL, NULL);
    for (char **each = invocation->overrides; each != NULL && *each != NULL; each++)
        g_strv_builder_add_many(builder, "--set", *each, NULL);
    g_auto(GStrv) words = g_strv_builder_end(builder);
    close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
    execvp(words[0], words);
    return fail(error, ERROR_OPERATOR, "cannot start %s again: %s; start it yourself", words[0],
                strerror(errno));
}

static bool serve(struct process *process, const struct invocation *invocation, struct error *error)
{
    if (!scope_load(invocation, &process->scope, error) ||
        !check_invocation(&process->scope, invocation, error) || !write_generated(process, error))
        return false;
    logbook_open(&process->scope.config->monitoring);
    if (!process_take_sites(process, invocation, error))
        return false;
    if (process->scope.sites->len == 0)
        return true;
    if (!check_invocation(&process->scope, invocation, error) ||
        !open_process(process, invocation, error))
        return false;
    if (process->instance != NULL && !instance_is_active(process->instance))
        return process_mirror(process, error);
    return open_nodes(process, error) && listen_nodes(process, error) &&
           start_nodes(process, invocation->yes, error) &&
           keep_running(process, invocation->autostop, error);
}

bool run_nodes(const struct invocation *invocation, struct outcome *outcome)
{
    memory_keep_freed();
    struct error *error = &outcome->error;
    struct process process = {.halt = halt_new(),
                              .waker = waker_new(),
                              .nodes = g_ptr_array_new(),
                              .sockets = g_ptr_array_new_with_free_func(socket_server_close),
                              .web_servers = g_ptr_array_new_with_free_func(web_server_close)};
    sigset_t signals = stop_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    thread_start(&process.signals, "signals", await_signal, &process);

    bool ran = serve(&process, invocation, error);
    if (!ran)
        logbook_note_failure(error);
    /* Whoever has let a node run has agreed to what set-up may have to do after its restart. */
    bool yes = invocation->yes || process.nodes->len > 0;
    return shut_down(&process, error) && ran &&
           (!process.restarts || atomic_load(&process.terminated) ||
            start_again(invocation, yes, process.stands_by, error));
}
