/* What stands in for port/dpdk/ in a build without DPDK. */
#include "dataplane/port/port.h"

#ifdef TAILRACE_WITHOUT_DPDK
bool port_check_dpdk(struct error *error)
{
    return fail(error, ERROR_USAGE,
                "this build has no DPDK; take `device` out of the file to use a kernel socket, or "
                "build with -DTAILRACE_DPDK=ON");
}

struct port *port_open_dpdk(const struct dpdk_options *options, struct error *error)
{
    (void)options;
    port_check_dpdk(error);
    return NULL;
}
#endif
