/* Two sites, joined by a thread that carries IP packets between a TUN device in each, and can delay
 * and drop them. So TCP suffers as UDP does, and the kernel needs no netem. It sets no limit to the
 * bandwidth. Nothing is changed outside the two namespaces. */
#pragma once

#include "perf/harness/site.h"

struct route;

/* NULL, with errno set, if this process may not make namespaces and TUN devices. */
struct route *route_new(void);
void route_free(struct route *route);

/* `end` is 0 or 1. */
const struct site *route_site(const struct route *route, unsigned end);

/* From now on, in each direction. */
void route_impair(struct route *route, unsigned delay_microseconds, double loss);

struct route_tally {
    unsigned long packets;
    unsigned long dropped;
};

/* Since it was impaired. */
struct route_tally route_tally(struct route *route);
