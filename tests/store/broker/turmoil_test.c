/* Three brokers and their clients in one thread, under a seeded mix of crashes, cuts, drains and
 * slow disks. Every committed message must be got once, and each group in its order. */
#include "dataplane/base/clock.h"
#include "dataplane/client/wire.h"
#include "store/broker/broker.h"
#include "tests/support/test.h"

enum {
    NODES = 3,
    PRODUCERS = NODES,
    CLIENTS = PRODUCERS + 4,
    GROUPS = 6, /* Of each producer. The last stands for none. */
    UNIT_LIMIT = 4,
};

static const char *const names[NODES] = {"east", "west", "north"};

struct machine {
    struct queue *queue;
    struct broker *broker;
    struct lane *lanes[NODES];
};

struct piece {
    unsigned group;
    unsigned number;
    uint64_t got_at;
};

struct client {
    unsigned node;
    struct visit *visit;
    bool is_waiting;
    enum request asked;
    bool is_greeted;
    char home[8];
    uint64_t unit_number;
    bool is_in_doubt;
    struct piece unit[UNIT_LIMIT];
    unsigned count;
    uint64_t away_until;
};

struct world {
    const char *folder;
    GRand *random;
    unsigned number;
    uint64_t now;
    uint64_t step;
    bool is_calm;
    bool garbles; /* Then nothing is promised, but that every journal still opens. */
    struct broker_rules rules;
    struct grants all;
    struct health *health;
    struct machine machines[NODES];
    bool is_linked[NODES][NODES];
    struct client clients[CLIENTS];
    unsigned put[PRODUCERS * GROUPS];
    GArray *got;
};

static bool chance(struct world *world, int in)
{
    return g_rand_int_range(world->random, 0, in) == 0;
}

static unsigned pick(struct world *world, unsigned count)
{
    return (unsigned)g_rand_int_range(world->random, 0, (int)count);
}

static struct message *garble(struct world *world, struct message *message, size_t start)
{
    if (!world->garbles || !chance(world, 5))
        return message;
    size_t size =
        message->size - (chance(world, 4) ? pick(world, (unsigned)(message->size - start)) : 0);
    message = message_resize(message, size);
    message->bytes[start + pick(world, (unsigned)MIN(size - start, 100))] =
        (uint8_t)(chance(world, 2) ? pick(world, 256) : pick(world, 8));
    if (start > 0)
        message_frame(message, MESSAGE_BROKER);
    return message;
}

/* ---- Machines ---- */

static void set_link(struct world *world, unsigned one, unsigned other, bool is_up)
{
    if (one == other || world->is_linked[one][other] == is_up)
        return;
    world->is_linked[one][other] = world->is_linked[other][one] = is_up;
    (is_up ? lane_begin_session : lane_end_session)(world->machines[one].lanes[other]);
    (is_up ? lane_begin_session : lane_end_session)(world->machines[other].lanes[one]);
}

static void boot(struct world *world, unsigned index)
{
    struct machine *machine = &world->machines[index];
    struct error error;
    g_autofree char *directory = g_strdup_printf("%s/%u-%u", world->folder, world->number, index);
    machine->queue =
        queue_open(&(struct queue_options){directory, names[index], UINT64_MAX, NULL}, &error);
    cr_assert_not_null(machine->queue, "%s", error.text);
    struct broker_node nodes[NODES];
    for (unsigned other = 0; other < NODES; other++) {
        machine->lanes[other] = other != index ? lane_new("broker") : NULL;
        nodes[other] = (struct broker_node){names[other], &world->all, machine->lanes[other]};
    }
    machine->broker = broker_new(&(struct broker_options){
        &world->rules, nodes, NODES, {.queue = machine->queue}, world->health});
    broker_set_time(machine->broker, world->now, (int64_t)(world->now / MICROSECOND));
    broker_open(machine->broker);
    cr_assert(!health_read(world->health, &error) || error.kind != ERROR_OPERATOR, "%s",
              error.text);
}

static void lose_line(struct client *client)
{
    client->is_in_doubt |= client->is_waiting && client->asked == REQUEST_COMMIT;
    client->count = client->is_in_doubt ? client->count : 0;
    client->visit = NULL;
    client->is_waiting = client->is_greeted = false;
}

/* A queue that was never started commits nothing as it closes. */
static void crash(struct world *world, unsigned index)
{
    struct machine *machine = &world->machines[index];
    for (unsigned other = 0; other < NODES; other++)
        set_link(world, index, other, false);
    for (struct client *client = world->clients; client < world->clients + CLIENTS; client++) {
        if (client->node == index)
            lose_line(client);
    }
    broker_free(machine->broker);
    queue_close(machine->queue);
    for (unsigned other = 0; other < NODES; other++)
        lane_free(machine->lanes[other]);
}

static void carry(struct world *world, unsigned from, unsigned to)
{
    struct lane *inbound = world->machines[to].lanes[from];
    struct message *message = NULL;
    while (from != to && world->is_linked[from][to] && !chance(world, 3) &&
           lane_can_deliver(inbound) &&
           (message = lane_collect(world->machines[from].lanes[to])) != NULL)
        lane_deliver(inbound, garble(world, message, MESSAGE_FRAME_SIZE));
}

/* ---- Clients ---- */

static bool is_producer(const struct world *world, const struct client *client)
{
    return client - world->clients < PRODUCERS;
}

static void count_unit(struct world *world, struct client *client)
{
    for (unsigned index = 0; index < client->count; index++) {
        if (is_producer(world, client))
            world->put[client->unit[index].group]++;
        else
            g_array_append_val(world->got, client->unit[index]);
    }
    client->count = 0;
}

static void hang_up(struct client *client)
{
    visit_end(client->visit);
    lose_line(client);
}

static void hear_hello(struct world *world, struct client *client, struct reader *answer)
{
    g_strlcpy(client->home, read_string(answer), sizeof client->home);
    read_u64(answer);
    client->is_greeted = true;
    if (!client->is_in_doubt)
        return;
    if (read_u64(answer) == client->unit_number)
        count_unit(world, client);
    client->is_in_doubt = false;
    hang_up(client);
}

static void hear(struct world *world, struct client *client, struct slice frame)
{
    struct reader answer = reader_of(frame);
    read_u32(&answer);
    enum tailrace_status status = read_u8(&answer);
    const char *reason = read_string(&answer);
    if (frame.size == 0 || status == TAILRACE_UNAVAILABLE ||
        (world->garbles && status != TAILRACE_OK)) {
        hang_up(client);
        return;
    }
    client->is_waiting = false;
    if (world->garbles && client->asked == REQUEST_GET) {
        client->count = 1;
        return;
    }
    cr_assert(status == TAILRACE_OK || status == TAILRACE_EMPTY || status == TAILRACE_FULL, "%s",
              reason);
    if (client->asked == REQUEST_HELLO)
        hear_hello(world, client, &answer);
    else if (client->asked == REQUEST_COMMIT)
        count_unit(world, client);
    else if (client->asked == REQUEST_ROLLBACK || status == TAILRACE_FULL)
        client->count = 0;
    for (; client->asked == REQUEST_GET && answer.left > 0; client->count++) {
        const uint8_t *body = read_letter(&answer).body;
        client->unit[client->count] = (struct piece){load_u32(body), load_u32(body + 4),
                                                     world->step * UNIT_LIMIT + client->count};
    }
}

static void write_puts(struct world *world, struct client *client, struct buffer *request)
{
    unsigned group = (unsigned)(client - world->clients) * GROUPS + pick(world, GROUPS);
    g_autofree char *name = group % GROUPS != GROUPS - 1 ? g_strdup_printf("g%u", group) : NULL;
    put_string(request, "work");
    for (unsigned count = 1 + pick(world, UNIT_LIMIT); client->count < count; client->count++) {
        uint8_t body[8];
        client->unit[client->count].group = group;
        store_u32(body, group);
        store_u32(body + 4, world->put[group] + client->count);
        put_letter(request, &(struct tailrace_message){body, sizeof body, .group = name,
                                                       .priority = pick(world, 3)});
    }
}

static enum request write_request(struct world *world, struct client *client,
                                  struct buffer *request)
{
    if (!client->is_greeted) {
        put_u32(request, WIRE_VERSION);
        put_u8(request, 0);
        put_u64(request, (uint64_t)(client - world->clients) + 1);
        put_string(request, "");
        put_string(request, is_producer(world, client) || client->is_in_doubt ? "" : "work");
        put_string(request, client->is_in_doubt ? client->home : "");
        return REQUEST_HELLO;
    }
    if (client->count > 0 && chance(world, 6))
        return REQUEST_ROLLBACK;
    if (client->count > 0) {
        put_u64(request, ++client->unit_number);
        put_string(request, "");
        return REQUEST_COMMIT;
    }
    if (is_producer(world, client)) {
        write_puts(world, client, request);
        return REQUEST_PUT;
    }
    put_u32(request, 100);
    put_u32(request, 1 + pick(world, UNIT_LIMIT));
    put_u16(request, 0);
    return REQUEST_GET;
}

static void act(struct world *world, struct client *client)
{
    bool is_done = world->is_calm && is_producer(world, client) && client->count == 0;
    if (client->is_waiting || is_done || (world->now < client->away_until && !world->is_calm))
        return;
    if (client->visit == NULL) {
        client->node = is_producer(world, client) ? client->node : pick(world, NODES);
        client->visit =
            visit_begin(world->machines[client->node].broker, "user", &world->all, client);
    }
    struct buffer request = {0};
    put_u8(&request, 0);
    client->asked = write_request(world, client, &request);
    request.bytes[0] = (uint8_t)client->asked;
    g_autoptr(message_handle) message = message_allocate(request.size);
    memcpy(message->bytes, request.bytes, request.size);
    buffer_free(&request);
    client->is_waiting = true;
    message = garble(world, message, 0);
    visit_hear(client->visit, message);
}

/* ---- The world ---- */

static void cause_trouble(struct world *world)
{
    unsigned node = pick(world, NODES);
    struct client *client = &world->clients[pick(world, CLIENTS)];
    struct error error;
    if (chance(world, 250)) {
        crash(world, node);
        boot(world, node);
    } else if (chance(world, 100)) {
        set_link(world, node, pick(world, NODES), false);
    } else if (chance(world, 100)) {
        cr_assert(broker_drain(world->machines[node].broker, "work", chance(world, 3), &error));
    } else if (chance(world, 25) && client->visit != NULL) {
        hang_up(client);
        client->away_until = world->now + pick(world, is_producer(world, client) ? 1 : 4) * SECOND;
    }
}

static void take_step(struct world *world)
{
    world->step++;
    world->now += 10 * MILLISECOND;
    if (!world->is_calm)
        cause_trouble(world);
    if (chance(world, world->is_calm ? 1 : 10))
        set_link(world, pick(world, NODES), pick(world, NODES), true);
    for (unsigned index = 0; index < NODES; index++) {
        struct machine *machine = &world->machines[index];
        broker_set_time(machine->broker, world->now, (int64_t)(world->now / MICROSECOND));
        broker_poll(machine->broker);
        for (bool writes = chance(world, 3);
             writes && queue_work(machine->queue, world->now) <= world->now;)
            continue;
        struct buffer frame;
        for (struct client *client;
             !chance(world, 4) && (client = broker_take_answer(machine->broker, &frame)) != NULL;) {
            hear(world, client, buffer_slice(&frame));
            buffer_free(&frame);
        }
        for (unsigned other = 0; other < NODES; other++)
            carry(world, index, other);
    }
    for (struct client *client = world->clients; client < world->clients + CLIENTS; client++) {
        if (chance(world, is_producer(world, client) ? 4 : 2))
            act(world, client);
    }
}

static int by_time(const void *left, const void *right)
{
    uint64_t one = ((const struct piece *)left)->got_at;
    uint64_t other = ((const struct piece *)right)->got_at;
    return (one > other) - (one < other);
}

static unsigned total_put(const struct world *world)
{
    unsigned total = 0;
    for (size_t group = 0; group < G_N_ELEMENTS(world->put); group++)
        total += world->put[group];
    return total;
}

static void judge(struct world *world)
{
    unsigned next[PRODUCERS * GROUPS] = {0};
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_array_sort(world->got, by_time);
    for (unsigned index = 0; index < world->got->len; index++) {
        struct piece piece = g_array_index(world->got, struct piece, index);
        cr_assert(piece.number < world->put[piece.group] &&
                      g_hash_table_add(seen, GUINT_TO_POINTER(piece.number * 64 + piece.group + 1)),
                  "world %u: %u of group %u was never committed, or came twice", world->number,
                  piece.number, piece.group);
        cr_assert(piece.group % GROUPS == GROUPS - 1 || piece.number == next[piece.group]++,
                  "world %u: %u of group %u came out of turn", world->number, piece.number,
                  piece.group);
    }
    cr_assert_eq(world->got->len, total_put(world), "world %u: %u of %u came", world->number,
                 world->got->len, total_put(world));
    cr_assert_gt(world->got->len, 200);
}

/* In odd worlds east only passes messages and clients on. */
static void live(const char *folder, unsigned number, bool garbles)
{
    char *all[] = {"*", NULL};
    struct world world = {folder,
                          g_rand_new_with_seed(number),
                          number,
                          SECOND,
                          .garbles = garbles,
                          .rules = broker_rules_new(),
                          .all = {all, all, all},
                          .health = health_new("broker", "test"),
                          .got = g_array_new(FALSE, FALSE, sizeof(struct piece))};
    struct queue_rules *queue = rules_add_queue(&world.rules, "work");
    queue->max_depth = number % 3 == 0 ? 30 : 10000;
    queue->max_size = 8;
    for (unsigned index = number % 2; index < NODES; index++)
        g_array_append_val(queue->hosts,
                           ((struct host_rules){g_strdup(names[index]), index + 1, 0}));
    for (unsigned index = 0; index < NODES; index++) {
        boot(&world, index);
        world.clients[index].node = index;
    }
    while (world.step < 4000)
        take_step(&world);
    world.is_calm = true;
    struct error error;
    for (unsigned index = 0; index < NODES; index++)
        cr_assert(broker_drain(world.machines[index].broker, "work", false, &error));
    for (unsigned quiet = 0; quiet < 600 && !garbles; quiet++) {
        unsigned before = world.got->len;
        take_step(&world);
        quiet = world.got->len != before ? 0 : quiet;
    }
    if (!garbles)
        judge(&world);
    for (unsigned index = 0; index < NODES; index++)
        crash(&world, index);
    broker_rules_clear(&world.rules);
    health_free(world.health);
    g_array_unref(world.got);
    g_rand_free(world.random);
}

/* In memory, since they commit thousands of times. */
static void live_all(bool garbles)
{
    char folder[] = "/dev/shm/tailrace-test-XXXXXX";
    cr_assert_not_null(mkdtemp(folder));
    for (unsigned index = 0; index < (test_full() ? 300U : 12U); index++)
        live(folder, test_seed() * 1000 + index, garbles);
    child_discard_folder(folder);
}

Test(broker_turmoil, delivers_each_message_once_and_each_group_in_order)
{
    live_all(false);
}

Test(broker_turmoil, outlasts_garbled_requests_and_peers)
{
    live_all(true);
}
