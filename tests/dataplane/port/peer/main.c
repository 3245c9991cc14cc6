/* One end of a channel, as a process, for the tests of real ports.
 *
 *     channel_peer send|receive POSITION-FILE ADDRESS PEER-ADDRESS [DEVICE [GATEWAY [NETMASK]]]
 *
 * It carries the synthetic log until SIGTERM, and prints "flowing" once a message that this very
 * process handled has been taken. The receiver keeps its position in the file, which outlasts a
 * kill. A PEER-ADDRESS of "-" never dials, and a DEVICE of "tcp" is that port. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "dataplane/channel/receiver.h"
#include "dataplane/channel/sender.h"
#include "dataplane/quic/endpoint.h"
#include "tests/dataplane/channel/synthetic.h"
#include "tests/support/settings.h"

struct peer {
    bool sends;
    struct runner *runner;
    struct lane *lane;
    struct health *health;
    struct sender *sender;
    struct receiver *receiver;
    struct synthetic_source source;
    struct synthetic_sink sink;
    uint64_t released;
    bool flowing;
};

static unsigned watch(void *self, uint64_t now)
{
    (void)now;
    struct peer *peer = self;
    struct error problem;
    if (health_read(peer->health, &problem))
        test_abort("%s", problem.text);
    bool moved = peer->sends ? peer->source.released > peer->source.sought
                             : *peer->sink.position > peer->released;
    if (moved && !peer->sends) {
        peer->released = *peer->sink.position;
        receiver_release(peer->receiver, peer->released);
    }
    if (moved && !peer->flowing) {
        peer->flowing = true;
        puts("flowing");
    }
    return 0;
}

static uint64_t *map_position(const char *path)
{
    int descriptor = open(path, O_RDWR | O_CREAT, 0600);
    if (descriptor < 0 || ftruncate(descriptor, sizeof(uint64_t)) != 0)
        test_abort("cannot make %s", path);
    void *map = mmap(NULL, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (map == MAP_FAILED)
        test_abort("cannot map %s", path);
    close(descriptor);
    return map;
}

static void add_channel(struct peer *peer, const char *position_path)
{
    struct waker *waker = runner_waker(peer->runner);
    lane_set_user(peer->lane, waker);
    if (peer->sends) {
        peer->source = synthetic_source(UINT64_MAX);
        peer->sender = sender_new(&(struct sender_options){
            .cursor = &peer->source.cursor, .lane = peer->lane, .health = peer->health});
        runner_add(peer->runner, sender_stage(peer->sender));
    } else {
        peer->sink = synthetic_sink(map_position(position_path));
        peer->released = *peer->sink.position;
        peer->receiver = receiver_new(&(struct receiver_options){.queue = &peer->sink.appender,
                                                                 .lane = peer->lane,
                                                                 .health = peer->health,
                                                                 .waker = waker});
        receiver_start(peer->receiver,
                       &(struct receiver_order){.incarnation = SYNTHETIC_INCARNATION});
        runner_add(peer->runner, receiver_stage(peer->receiver));
    }
    runner_add(peer->runner, (struct stage){.self = peer, .poll = watch});
}

static void run_until_terminated(struct peer *peer, struct port *port, const char *peer_address)
{
    const char *names[] = {"west", "east"};
    struct error error;
    struct endpoint *endpoint =
        endpoint_new(&(struct endpoint_options){.cluster = "shop",
                                                .node = names[peer->sends],
                                                .key = &(struct key){{1}},
                                                .port = port,
                                                .waker = runner_waker(peer->runner)},
                     &error);
    struct link *link =
        endpoint == NULL ? NULL
                         : endpoint_add_link(endpoint, names[!peer->sends], peer_address, &error);
    if (link == NULL)
        test_abort("%s", error.text);
    link_add_lane(link, peer->lane);
    runner_add(peer->runner, endpoint_stage(endpoint));

    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    if (!runner_start(peer->runner, &error))
        test_abort("%s", error.text);
    puts("started");
    sigwait(&signals, &(int){0});
    runner_stop(peer->runner);
    endpoint_free(endpoint);
}

int main(int count, char **arguments)
{
    if (count < 5)
        test_abort("too few arguments");
    setlinebuf(stdout);
    struct error error;
    struct dpdk_options options = {arguments[5], arguments[3], count > 6 ? arguments[6] : NULL,
                                   count > 7 ? arguments[7] : NULL};
    struct port *port = options.device == NULL ? port_open_udp(options.address, &error)
                        : strcmp(options.device, "tcp") == 0
                            ? port_open_tcp(options.address, &error)
                            : port_open_dpdk(&options, &error);
    if (port == NULL) {
        puts(error.text);
        return 1;
    }
    struct peer peer = {.sends = strcmp(arguments[1], "send") == 0,
                        .runner = runner_new("peer", RUNNER_UNPINNED),
                        .lane = lane_new("log"),
                        .health = health_new("test", "channel")};
    add_channel(&peer, arguments[2]);
    run_until_terminated(&peer, port, strcmp(arguments[4], "-") == 0 ? NULL : arguments[4]);
    port_close(port);
    sender_free(peer.sender);
    receiver_free(peer.receiver);
    lane_free(peer.lane);
    health_free(peer.health);
    runner_free(peer.runner);
    return 0;
}
