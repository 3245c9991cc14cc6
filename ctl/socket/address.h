/* For the files of ctl/socket. */
#pragma once

#include <sys/socket.h>

#define SOCKET_FILE "ctl.sock"

typedef int (*socket_call)(int descriptor, __CONST_SOCKADDR_ARG address, socklen_t size);

/* A new socket on which `call`, which is bind or connect, has succeeded for the data_dir's socket
 * file; or -1, with errno set. */
int socket_at(const char *data_dir, socket_call call);
