#include "perf/harness/route.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tests/support/child.h"
#include "tests/support/settings.h"

#define DEVICE "route0"

enum {
    ENDS = 2,
    PACKET_BYTES = 1500,
    BURST = 64,
    LONGEST_SLEEP_MICROSECONDS = 50000
};

/* Set aside for documentation, and seen only inside the sites. */
static const char *const hosts[ENDS] = {"192.0.2.1", "192.0.2.2"};

struct packet {
    gint64 due;
    int device;
    size_t size;
    char bytes[PACKET_BYTES];
};

struct route {
    struct site sites[ENDS];
    int devices[ENDS];
    unsigned opened;
    GThread *thread;
    GRand *random;
    GQueue in_flight;

    GMutex lock; /* For all below. */
    bool stopping;
    unsigned delay_microseconds;
    double loss;
    struct route_tally tally;
};

/* The queue is long, so that the kernel drops nothing while the thread waits for a core. */
static int open_device(const struct site *site)
{
    site_enter(site);
    int device = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    struct ifreq request = {.ifr_name = DEVICE, .ifr_flags = IFF_TUN | IFF_NO_PI};
    if (device >= 0 && ioctl(device, TUNSETIFF, &request) != 0)
        test_abort("cannot make a TUN device: %s", g_strerror(errno));
    int reason = errno;
    g_autofree char *commands = g_strdup_printf("address add %s/24 dev " DEVICE "\n"
                                                "link set " DEVICE " mtu %d txqueuelen 20000 up\n",
                                                site->host, PACKET_BYTES);
    if (device >= 0)
        child_check(.arguments = STRINGS("ip", "-batch", "-"), .input = commands);
    site_leave(site);
    errno = reason;
    return device;
}

static void take_in(struct route *route, unsigned end)
{
    for (unsigned count = 0; count < BURST; count++) {
        struct packet packet;
        ssize_t size = read(route->devices[end], packet.bytes, sizeof packet.bytes);
        if (size <= 0)
            return;
        route->tally.packets++;
        if (g_rand_double(route->random) < route->loss) {
            route->tally.dropped++;
            continue;
        }
        packet.due = g_get_monotonic_time() + route->delay_microseconds;
        packet.device = route->devices[1 - end];
        packet.size = (size_t)size;
        g_queue_push_tail(&route->in_flight, g_memdup2(&packet, sizeof packet));
    }
}

/* Returns the microseconds until there is more to do. */
static gint64 deliver(struct route *route)
{
    for (struct packet *packet; (packet = g_queue_peek_head(&route->in_flight)) != NULL;) {
        gint64 early = packet->due - g_get_monotonic_time();
        if (early > 0)
            return MIN(early, LONGEST_SLEEP_MICROSECONDS);
        if (write(packet->device, packet->bytes, packet->size) < 0)
            route->tally.dropped++;
        g_free(g_queue_pop_head(&route->in_flight));
    }
    return LONGEST_SLEEP_MICROSECONDS;
}

static void *carry(void *argument)
{
    struct route *route = argument;
    struct pollfd devices[ENDS] = {{route->devices[0], POLLIN, 0}, {route->devices[1], POLLIN, 0}};
    g_mutex_lock(&route->lock);
    while (!route->stopping) {
        struct timespec span = {0, 1000 * deliver(route)};
        g_mutex_unlock(&route->lock);
        ppoll(devices, ENDS, &span, NULL);
        g_mutex_lock(&route->lock);
        for (unsigned end = 0; end < ENDS; end++) {
            if (devices[end].revents != 0)
                take_in(route, end);
        }
    }
    g_mutex_unlock(&route->lock);
    return NULL;
}

static bool open_end(struct route *route, unsigned end)
{
    if (!site_open(&route->sites[end], hosts[end]))
        return false;
    route->opened++;
    route->devices[end] = open_device(&route->sites[end]);
    return route->devices[end] >= 0;
}

struct route *route_new(void)
{
    struct route *route = g_new0(struct route, 1);
    g_mutex_init(&route->lock);
    route->random = g_rand_new_with_seed(test_seed());
    if (!open_end(route, 0) || !open_end(route, 1)) {
        int reason = errno;
        route_free(route);
        errno = reason;
        return NULL;
    }
    route->thread = g_thread_new("route", carry, route);
    return route;
}

void route_free(struct route *route)
{
    g_mutex_lock(&route->lock);
    route->stopping = true;
    g_mutex_unlock(&route->lock);
    if (route->thread != NULL)
        g_thread_join(route->thread);
    for (unsigned end = 0; end < route->opened; end++) {
        if (route->devices[end] >= 0)
            close(route->devices[end]);
        site_close(&route->sites[end]);
    }
    g_queue_clear_full(&route->in_flight, g_free);
    g_rand_free(route->random);
    g_mutex_clear(&route->lock);
    g_free(route);
}

const struct site *route_site(const struct route *route, unsigned end)
{
    return &route->sites[end];
}

void route_impair(struct route *route, unsigned delay_microseconds, double loss)
{
    g_mutex_lock(&route->lock);
    route->delay_microseconds = delay_microseconds;
    route->loss = loss;
    route->tally = (struct route_tally){0};
    g_mutex_unlock(&route->lock);
}

struct route_tally route_tally(struct route *route)
{
    g_mutex_lock(&route->lock);
    struct route_tally tally = route->tally;
    g_mutex_unlock(&route->lock);
    return tally;
}
