#include "tests/support/ports.h"

#include <errno.h>
#include <glib.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/support/settings.h"

enum {
    FIRST_PORT = 10000,
    END_PORT = 32000,
    HOST_COUNT = 9,
    ATTEMPT_LIMIT = 1000
};

static bool can_bind(int kind, in_addr_t host, uint16_t port)
{
    const struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(host)}};
    int descriptor = socket(AF_INET, kind | SOCK_CLOEXEC, 0);
    bool is_bound = bind(descriptor, (const struct sockaddr *)&address, sizeof address) == 0;
    close(descriptor);
    return is_bound;
}

static bool is_unused(uint16_t port)
{
    for (in_addr_t host = INADDR_LOOPBACK; host < INADDR_LOOPBACK + HOST_COUNT; host++)
        if (!can_bind(SOCK_STREAM, host, port) || !can_bind(SOCK_DGRAM, host, port))
            return false;
    return true;
}

/* The claim is an abstract socket that is never closed, so it ends with the process. */
static bool claim(uint16_t port)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "tailrace-test-port-%u", port);
    int descriptor = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (bind(descriptor, (const struct sockaddr *)&name, sizeof name) == 0)
        return true;
    close(descriptor);
    return false;
}

unsigned free_port(void)
{
    for (unsigned attempt = 0; attempt < ATTEMPT_LIMIT; attempt++) {
        uint16_t port = (uint16_t)g_random_int_range(FIRST_PORT, END_PORT);
        /* In this order, since looking at a port takes it for a moment. */
        if (claim(port) && is_unused(port))
            return port;
    }
    test_abort("cannot find a free port: %s", g_strerror(errno));
}
