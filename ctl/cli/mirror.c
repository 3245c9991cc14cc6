/* `run`, for an instance that is not the active one. */
#include "ctl/cli/process.h"
#include "ctl/cli/succession.h"
#include "ctl/socket/socket.h"
#include "dataplane/base/log.h"
#include "store/mirror/adoption.h"

static json_t *serve_mirror_line(void *context, const char *line, int client)
{
    (void)client;
    const struct process *process = context;
    return succession_serve(process->instance, process->scope.sites->pdata[0], line);
}

static bool listen_as_mirror(struct process *process, const struct site *site, struct error *error)
{
    g_autofree char *folder = mirror_socket_folder(site->node->data_dir);
    g_mkdir_with_parents(folder, 0700);
    struct socket_server *server = socket_serve(
        folder, process->halt, (struct socket_service){serve_mirror_line, NULL, process}, error);
    if (server != NULL)
        g_ptr_array_add(process->sockets, server);
    return server != NULL;
}

/* It starts again when its files are deleted under it, since the copy is then not what its tenure
 * says, and when the active instance's configuration has changed. */
bool process_mirror(struct process *process, struct error *error)
{
    const struct site *site = process->scope.sites->pdata[0];
    const char *name = node_instance(site->node, site->node->instance)->name;
    const char *own_file = scope_own_file(&process->scope);
    g_autofree char *adopted = adoption_read(site->node->data_dir, own_file);
    process->runner = runner_new(name, RUNNER_UNPINNED);
    if (!network_attach_passively(process->network, process->runner, error) ||
        !instance_attach(process->instance, process->network, NULL, error) ||
        !runner_start(process->runner, error) || !listen_as_mirror(process, site, error))
        return false;
    instance_start(process->instance);
    supervisor_start(&process->supervisor, process->nodes, process->halt);
    log_info("mirroring", name, "is a mirror of node %s, with its copy in %s", site->node->name,
             site->node->data_dir);
    while (!halt_raised(process->halt) && !process->restarts) {
        waker_arm(process->waker);
        if (!instance_wants_restart(process->instance))
            halt_sleep(process->halt, process->waker, clock_now() + SECOND);
        bool is_mended = false;
        if (!state_tend(site->database.state, &is_mended, error) &&
            state_is_taken(site->database.state))
            return false;
        g_autofree char *latest = adoption_read(site->node->data_dir, own_file);
        process->restarts = is_mended || g_strcmp0(latest, adopted) != 0 ||
                            instance_wants_restart(process->instance);
    }
    return true;
}
