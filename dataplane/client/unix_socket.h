/* The sockets in a data_dir. */
#pragma once

#include <sys/socket.h>

#define COMMAND_SOCKET_FILE "ctl.sock"
#define QUEUE_SOCKET_FILE "queue.sock"

typedef int (*socket_call)(int descriptor, __CONST_SOCKADDR_ARG address, socklen_t size);

/* A new socket that never blocks, on which `call`, which is bind or connect, has succeeded for that
 * file of the data_dir; or -1, with errno set. */
int socket_at(const char *data_dir, const char *file, socket_call call);
