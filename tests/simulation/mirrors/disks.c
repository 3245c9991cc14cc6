/* The linker sends the product's commits and file writes here. Each is whole or has no effect, and
 * none has any once its process has died. The other simulation tears LMDB's pages. */
#include "store/lmdb/environment.h"
#include "store/state/file.h"
#include "tests/simulation/mirrors/scene.h"

__typeof__(environment_write) __real_environment_write, __wrap_environment_write;
__typeof__(environment_renew) __real_environment_renew, __wrap_environment_renew;
__typeof__(file_replace) __real_file_replace, __wrap_file_replace;

/* A process that is starting is spared, since the model does not retry its opening. */
static bool may_write(struct error *error)
{
    if (scene.current == NULL || !scene.current->process.is_running)
        return true;
    struct process *process = &scene.current->process;
    if (process->writes_left != 0 && --process->writes_left == 0)
        process->is_dead = true;
    bool is_full = world_now() < scene.current->disk_full_until;
    world.events.refused_writes += is_full;
    return (!process->is_dead && !is_full) || fail(error, ERROR_OPERATOR, "cannot write");
}

bool __wrap_environment_write(struct environment *environment, store_work work, void *context,
                              struct error *error)
{
    return may_write(error) && __real_environment_write(environment, work, context, error);
}

/* It frees space, so a full disk does not stop it. */
bool __wrap_environment_renew(struct environment *environment, struct error *error)
{
    return (may_write(error) || !scene.current->process.is_dead) &&
           __real_environment_renew(environment, error);
}

bool __wrap_file_replace(const char *path, const char *text, struct error *error)
{
    return may_write(error) && __real_file_replace(path, text, error);
}
