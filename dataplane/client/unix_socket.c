#include "dataplane/client/unix_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdbool.h>
#include <sys/un.h>
#include <unistd.h>

/* A socket's address holds only 107 bytes of path, so it goes by way of the open folder. */
int socket_at(const char *data_dir, const char *file, socket_call call)
{
    int folder = open(data_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return -1;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", folder, file);
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool done =
        descriptor >= 0 && call(descriptor, (struct sockaddr *)&address, sizeof address) == 0;
    int code = errno;
    close(folder);
    if (!done && descriptor >= 0)
        close(descriptor);
    errno = code;
    return done ? descriptor : -1;
}
