#include "ctl/socket/listener.h"

#include <errno.h>
#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dataplane/base/clock.h"
#include "dataplane/client/unix_socket.h"
#include "dataplane/runtime/thread.h"

/* How often it looks whether somebody has deleted the socket. */
enum {
    LOOK_MILLISECONDS = 1000
};

struct listener {
    struct listener_options options;
    char *data_dir;
    char *path;
    int descriptor;
    struct thread thread;
};

/* Others may pass through the folder, but not list it, and all else in it is the owner's alone. */
static bool open_to_all(const struct listener *listener)
{
    struct stat folder;
    return chmod(listener->path, 0666) == 0 && stat(listener->data_dir, &folder) == 0 &&
           ((folder.st_mode & 0011) == 0011 ||
            chmod(listener->data_dir, (folder.st_mode & 07777) | 0011) == 0);
}

static int listen_at(const struct listener *listener, struct error *error)
{
    int descriptor = socket_at(listener->data_dir, listener->options.file, bind);
    if (descriptor >= 0 &&
        (listener->options.is_shared ? open_to_all(listener) : chmod(listener->path, 0600) == 0) &&
        listen(descriptor, SOMAXCONN) == 0)
        return descriptor;
    fail(error, ERROR_OPERATOR, "cannot listen on %s: %s; check the data_dir's permissions",
         listener->path, strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    return -1;
}

static void await_client(struct listener *listener)
{
    struct pollfd watched[] = {{.fd = listener->descriptor, .events = POLLIN},
                               {.fd = halt_descriptor(listener->options.halt), .events = POLLIN}};
    if (poll(watched, G_N_ELEMENTS(watched), LOOK_MILLISECONDS) != 0 ||
        access(listener->path, F_OK) == 0)
        return;
    struct error ignored; /* The node makes the folder again. */
    int descriptor = listen_at(listener, &ignored);
    if (descriptor < 0)
        return;
    close(listener->descriptor);
    listener->descriptor = descriptor;
}

static void *accept_clients(void *argument)
{
    struct listener *listener = argument;
    while (!halt_raised(listener->options.halt)) {
        int descriptor = accept4(listener->descriptor, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (descriptor >= 0)
            listener->options.admit(listener->options.context, descriptor);
        else if (errno == EAGAIN)
            await_client(listener);
        else
            halt_pause(listener->options.halt, 100 * MILLISECOND);
    }
    return NULL;
}

struct listener *listener_start(const struct listener_options *options, struct error *error)
{
    struct listener *listener = g_new0(struct listener, 1);
    listener->options = *options;
    listener->data_dir = g_strdup(options->data_dir);
    listener->path = g_build_filename(options->data_dir, options->file, NULL);
    unlink(listener->path);
    listener->descriptor = listen_at(listener, error);
    if (listener->descriptor < 0) {
        listener_close(listener);
        return NULL;
    }
    thread_start(&listener->thread, "socket", accept_clients, listener);
    return listener;
}

void listener_close(struct listener *listener)
{
    if (listener == NULL)
        return;
    thread_join(&listener->thread);
    if (listener->descriptor >= 0) {
        unlink(listener->path);
        close(listener->descriptor);
    }
    g_free(listener->data_dir);
    g_free(listener->path);
    g_free(listener);
}
