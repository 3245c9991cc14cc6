#include "dataplane/port/dpdk/memif.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <rte_ethdev.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "dataplane/base/clock.h"
#include "dataplane/port/dpdk/guard.h"
#include "dataplane/runtime/halt.h"
#include "dataplane/runtime/thread.h"

#define CALL_INTERVAL (20 * MILLISECOND)
/* The first intervals are shorter, for a server that was started together with its client. */
#define FIRST_CALL_INTERVAL MILLISECOND
/* For a handshake. It doubles with each one that fails, in case the machine is only slow. */
#define LEAST_PATIENCE (100 * MILLISECOND)
#define MOST_PATIENCE (800 * MILLISECOND)

struct memif {
    bool server;
    char *arguments;
    int lock; /* A server's hold on its socket's path, or -1. */
    uint16_t device;
    bool started; /* Changed under the guard, by the one thread that starts the device. */
    struct halt *halt;
    struct thread caller;
};

static const char *argument_value(char **arguments, const char *prefix, const char *otherwise)
{
    for (; *arguments != NULL; arguments++) {
        if (g_str_has_prefix(*arguments, prefix))
            return *arguments + strlen(prefix);
    }
    return otherwise;
}

/* A killed server leaves its socket behind, and calling it to see if it lives could upset a live
 * one. So servers hold a lock beside it. The lock's file stays, since removing it would race. */
static bool claim_path(struct memif *memif, const char *path, struct error *error)
{
    g_autofree char *lock_path = g_strconcat(path, ".lock", NULL);
    memif->lock = open(lock_path, O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (memif->lock < 0)
        return fail(error, ERROR_OPERATOR,
                    "cannot create %s: %s; put the socket in a folder that exists and that this "
                    "user can write to",
                    lock_path, strerror(errno));
    if (flock(memif->lock, LOCK_EX | LOCK_NB) != 0)
        return fail(error, ERROR_OPERATOR,
                    "another process is the server of %s; stop it, or give one end role=client",
                    path);
    struct stat status;
    if (lstat(path, &status) != 0)
        return true;
    if (!S_ISSOCK(status.st_mode))
        return fail(error, ERROR_OPERATOR, "%s exists and is not a socket; choose another path",
                    path);
    return unlink(path) == 0 ||
           fail(error, ERROR_OPERATOR, "cannot remove the old socket %s: %s; remove it by hand",
                path, strerror(errno));
}

/* The driver keeps one record for each path, and a server that finds a client's there never
 * listens. Spelling a client's path differently lets both be in one process, in either order. */
static char *respell_path(const char *arguments, const char *path)
{
    GString *text = g_string_new(arguments);
    g_string_replace(text, ",socket=", g_path_is_absolute(path) ? ",socket=/." : ",socket=./", 1);
    return g_string_free(text, FALSE);
}

const char *memif_arguments(const struct memif *memif)
{
    return memif->arguments;
}

struct memif *memif_prepare(const char *arguments, struct error *error)
{
    g_auto(GStrv) list = g_strsplit(arguments, ",", -1);
    const char *path = argument_value(list, "socket=", "/run/memif.sock");
    bool is_file = strcmp(argument_value(list, "socket-abstract=", "yes"), "no") == 0;
    const char *role = argument_value(list, "role=", "client");
    struct memif *memif = g_new0(struct memif, 1);
    memif->server = strcmp(role, "server") == 0;
    memif->arguments =
        is_file && !memif->server ? respell_path(arguments, path) : g_strdup(arguments);
    memif->lock = -1;
    memif->halt = halt_new();
    size_t path_limit = sizeof((struct sockaddr_un){0}.sun_path) - sizeof "./" - 1;
    if (!memif->server && strcmp(role, "client") != 0)
        fail(error, ERROR_USAGE, "role=%s is unknown; write role=server or role=client", role);
    else if (strlen(path) > path_limit)
        fail(error, ERROR_USAGE, "the socket's path is longer than %zu bytes; choose a shorter one",
             path_limit);
    else if (!memif->server || !is_file || claim_path(memif, path, error))
        return memif;
    memif_free(memif);
    return NULL;
}

bool memif_enter(const struct memif *memif)
{
    if (!guard_try_share())
        return false;
    if (memif->started)
        return true;
    guard_release();
    return false;
}

void memif_leave(void)
{
    guard_release();
}

static bool is_connected(const struct memif *memif)
{
    struct rte_eth_link link = {0};
    return memif->started && rte_eth_link_get_nowait(memif->device, &link) == 0 &&
           link.link_status == RTE_ETH_LINK_UP;
}

/* The guard is let go while the driver waits for the server, and `started` keeps bursts away. */
static bool restart(struct memif *memif)
{
    guard_take();
    if (memif->started)
        rte_eth_dev_stop(memif->device);
    memif->started = false;
    bool started = rte_eth_dev_start(memif->device) == 0;
    memif->started = started;
    guard_release();
    return started;
}

/* The driver calls the server once, when the device starts, and never again. */
static void *keep_calling(void *argument)
{
    struct memif *memif = argument;
    guard_mark_thread();
    uint64_t patience = LEAST_PATIENCE;
    uint64_t next_call = 0;
    uint64_t interval = 0;
    do {
        interval = MIN(interval + FIRST_CALL_INTERVAL, CALL_INTERVAL);
        if (is_connected(memif)) {
            patience = LEAST_PATIENCE;
            next_call = 0;
        } else if (clock_now() >= next_call) {
            bool called = restart(memif);
            next_call = called ? clock_now() + patience : 0;
            patience = called ? MIN(2 * patience, MOST_PATIENCE) : LEAST_PATIENCE;
        }
    } while (halt_pause(memif->halt, interval));
    return NULL;
}

bool memif_start(struct memif *memif, uint16_t device)
{
    memif->device = device;
    if (memif->server)
        memif->started = rte_eth_dev_start(device) == 0;
    else
        thread_start(&memif->caller, "memif", keep_calling, memif);
    return !memif->server || memif->started;
}

void memif_stop_calling(struct memif *memif)
{
    if (memif == NULL)
        return;
    halt_raise(memif->halt);
    thread_join(&memif->caller);
}

void memif_free(struct memif *memif)
{
    if (memif == NULL)
        return;
    if (memif->lock >= 0)
        close(memif->lock);
    halt_free(memif->halt);
    g_free(memif->arguments);
    g_free(memif);
}
