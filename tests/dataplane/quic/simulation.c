#include "tests/dataplane/quic/simulation.h"

struct arrival {
    uint64_t time;
    union address from;
    size_t size;
    uint8_t bytes[];
};

static void schedule(struct node *node, const struct node *from, struct slice bytes, uint64_t time)
{
    struct arrival *arrival = g_malloc(sizeof *arrival + bytes.size);
    *arrival = (struct arrival){time, from->port.address, bytes.size};
    memcpy(arrival->bytes, bytes.bytes, bytes.size);
    GList *before = node->arrivals.tail;
    while (before != NULL && ((struct arrival *)before->data)->time > time)
        before = before->prev;
    g_queue_insert_after(&node->arrivals, before, arrival);
}

void simulation_inject_garbage(struct simulation *simulation, const GPtrArray *recording)
{
    GRand *random = simulation->random;
    size_t size;
    const uint8_t *real =
        g_bytes_get_data(recording->pdata[g_rand_int_range(random, 0, (int)recording->len)], &size);
    uint8_t bytes[DATAGRAM_SIZE_LIMIT];
    memcpy(bytes, real, size);
    size_t place = g_rand_int(random) % (g_rand_boolean(random) ? MIN(size, 90) : size);
    int kind = g_rand_int_range(random, 0, 4);
    size_t end = kind == 0 ? size : kind == 1 ? place + 1 : 0;
    for (size_t index = place; index < end; index++)
        bytes[index] = (uint8_t)g_rand_int(random);
    int target = g_rand_int_range(random, 0, 2);
    schedule(&simulation->nodes[target], &simulation->nodes[g_rand_boolean(random) ? 2 : !target],
             (struct slice){bytes, kind == 2 ? place : size}, simulation->now);
}

static void carry(struct node *from, struct node *to, struct slice bytes)
{
    struct simulation *simulation = from->simulation;
    GRand *random = simulation->random;
    if (from->mute || to->endpoint == NULL || bytes.size > simulation->size_limit ||
        g_rand_double(random) < simulation->loss)
        return;
    uint64_t leaves = MAX(from->line_free_at, simulation->now);
    if (simulation->rate != 0) {
        if (leaves - simulation->now > simulation->backlog_limit)
            return;
        leaves += bytes.size * SECOND / simulation->rate;
        from->line_free_at = leaves;
    }
    do {
        uint64_t jitter = (uint64_t)(g_rand_double(random) * (double)simulation->jitter);
        schedule(to, from, bytes, leaves + simulation->delay + jitter);
    } while (g_rand_double(random) < simulation->duplication);
}

static void simulated_send(struct port *port, uint64_t now, const struct datagram *datagrams,
                           unsigned count)
{
    (void)now;
    struct node *node = (struct node *)port;
    struct simulation *simulation = node->simulation;
    simulation->packets += count;
    for (const struct datagram *datagram = datagrams; datagram < datagrams + count; datagram++) {
        if (simulation->recording != NULL)
            g_ptr_array_add(simulation->recording, g_bytes_new(datagram->bytes, datagram->size));
        for (unsigned index = 0; index < SIMULATED_NODES; index++) {
            struct node *to = &simulation->nodes[index];
            if (address_equal(&to->port.address, &datagram->peer))
                carry(node, to, (struct slice){datagram->bytes, datagram->size});
        }
    }
}

static unsigned simulated_receive(struct port *port, uint64_t now,
                                  const struct datagram **datagrams)
{
    struct node *node = (struct node *)port;
    const struct arrival *next = g_queue_peek_head(&node->arrivals);
    if (next == NULL || next->time > now)
        return 0;
    g_free(node->held);
    node->held = g_queue_pop_head(&node->arrivals);
    node->datagram = (struct datagram){next->bytes, next->size, next->from, false};
    *datagrams = &node->datagram;
    return 1;
}

static void simulated_rest(struct port *port, uint64_t now, struct rest *rest)
{
    (void)port, (void)now, (void)rest; /* simulation_step looks at the arrivals itself. */
}

struct simulation *simulation_new(uint32_t seed)
{
    static const struct port_operations operations = {simulated_receive, simulated_send,
                                                      simulated_rest, NULL, NULL};
    struct simulation *simulation = g_new0(struct simulation, 1);
    simulation->now = 1000 * SECOND;
    simulation->random = g_rand_new_with_seed(seed);
    simulation->delay = MILLISECOND;
    simulation->size_limit = DATAGRAM_SIZE_LIMIT;
    for (unsigned index = 0; index < SIMULATED_NODES; index++) {
        struct node *node = &simulation->nodes[index];
        g_autofree char *address = g_strdup_printf("192.0.2.%u:7400", index + 1);
        node->simulation = simulation;
        node->port.operations = &operations;
        if (!address_parse(address, &node->port.address))
            test_abort("%s is no address", address);
    }
    return simulation;
}

void simulation_free(struct simulation *simulation)
{
    for (unsigned index = 0; index < SIMULATED_NODES; index++)
        node_kill(&simulation->nodes[index]);
    g_rand_free(simulation->random);
    g_free(simulation);
}

struct node *simulation_start(struct simulation *simulation, unsigned index,
                              struct node_options options)
{
    struct node *node = &simulation->nodes[index];
    struct error error;
    struct key key = {{options.key}};
    const char *cluster = options.cluster != NULL ? options.cluster : "shop";
    node->endpoint = endpoint_new(&(struct endpoint_options){.cluster = cluster,
                                                             .node = options.name,
                                                             .key = &key,
                                                             .key_watch = options.key_watch,
                                                             .credentials = options.credentials,
                                                             .port = &node->port,
                                                             .protocols = options.protocols,
                                                             .epoch = options.epoch},
                                  &error);
    if (node->endpoint == NULL)
        test_abort("%s", error.text);
    node->link =
        options.sibling_name != NULL
            ? endpoint_add_sibling(node->endpoint, options.sibling_name, options.peer,
                                   options.peer_address, &error)
            : endpoint_add_link(node->endpoint, options.peer, options.peer_address, &error);
    if (node->link == NULL)
        test_abort("%s", error.text);
    for (unsigned lane = 0; lane < SIMULATED_LANES && options.lanes[lane] != NULL; lane++) {
        node->lanes[lane] = lane_new(options.lanes[lane]);
        link_add_lane(node->link, node->lanes[lane]);
    }
    return node;
}

void node_stop(struct node *node)
{
    endpoint_free(node->endpoint);
    for (unsigned lane = 0; lane < SIMULATED_LANES; lane++)
        lane_free(node->lanes[lane]);
    g_queue_clear_full(&node->arrivals, g_free);
    g_free(node->held);
    *node = (struct node){.port = node->port, .simulation = node->simulation};
}

void node_kill(struct node *node)
{
    node->mute = true;
    node_stop(node);
}

/* As a runner does: polls until there is nothing to do, and then asks how long to sleep. */
static void run_node(struct node *node, uint64_t now, struct rest *rest)
{
    struct stage stage = endpoint_stage(node->endpoint);
    unsigned work;
    do {
        work = node->user.poll != NULL ? node->user.poll(node->user.self, now) : 0;
        work += stage.poll(stage.self, now);
    } while (work > 0);
    stage.rest(stage.self, now, rest);
    if (node->user.rest != NULL)
        node->user.rest(node->user.self, now, rest);
}

static bool is_running(const struct node *node)
{
    return node->endpoint != NULL && !node->frozen;
}

void simulation_step(struct simulation *simulation, uint64_t limit)
{
    struct node *end = simulation->nodes + SIMULATED_NODES;
    struct rest rest;
    rest_start(&rest, limit);
    for (struct node *node = simulation->nodes; node < end; node++) {
        if (is_running(node))
            run_node(node, simulation->now, &rest);
    }
    for (struct node *node = simulation->nodes; node < end; node++) {
        const struct arrival *next = g_queue_peek_head(&node->arrivals);
        if (is_running(node) && next != NULL)
            rest_no_later_than(&rest, next->time);
    }
    simulation->wakes++;
    simulation->now = MAX(rest.deadline, simulation->now + MICROSECOND);
}

void simulation_run(struct simulation *simulation, uint64_t span)
{
    for (uint64_t limit = simulation->now + span; simulation->now < limit;)
        simulation_step(simulation, limit);
}
