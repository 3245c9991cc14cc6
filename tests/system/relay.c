#include "tests/system/relay.h"

#include "tests/support/test.h"
#include "tests/system/instances.h"

static struct relay start(const char *protocol, const char *host, unsigned port)
{
    unsigned own_port = free_port();
    const char *const arguments[] = {
        "socat", text_of("%s-LISTEN:%u,bind=" SERVICE_HOST ",reuseaddr,fork", protocol, own_port),
        text_of("%s:%s:%u", protocol, host, port), NULL};
    struct relay relay = {text_of(SERVICE_HOST ":%u", own_port),
                          scratch_keep(g_memdup2((const void *)arguments, sizeof arguments)), NULL};
    relay_mend(&relay);
    return relay;
}

struct relay relay_for_udp(const char *host, unsigned port)
{
    return start("UDP4", host, port);
}

struct relay relay_for_tcp(const char *host, unsigned port)
{
    return start("TCP4", host, port);
}

void relay_cut(struct relay *relay)
{
    child_kill(relay->process);
}

void relay_mend(struct relay *relay)
{
    relay->process = child_start(.arguments = relay->arguments);
}
