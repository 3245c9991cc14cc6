/* A path on the loopback interface that can be cut: Debian's socat, passing all on to one address.
 */
#pragma once

#include "tests/support/child.h"

struct relay {
    const char *address; /* Its own "host:port". */
    const char *const *arguments;
    struct child *process;
};

struct relay relay_for_udp(const char *host, unsigned port);
struct relay relay_for_tcp(const char *host, unsigned port);

void relay_cut(struct relay *relay);
void relay_mend(struct relay *relay);
