#include "dataplane/port/port.h"

struct port *port_open_dpdk(const struct dpdk_options *options, struct error *error)
{
    fail(error, ERROR_USAGE, "this build has no DPDK port for %s; remove `device`",
         options->device);
    return NULL;
}
