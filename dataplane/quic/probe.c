#include "dataplane/quic/probe.h"

#include <errno.h>
#include <glib.h>
#include <poll.h>
#include <unistd.h>

#include "dataplane/base/clock.h"
#include "dataplane/port/port.h"

/* It outlasts the first repeat of a SYN. */
#define PATIENCE (1500 * MILLISECOND)

enum {
    LARGE_SIZE = 1200, /* The least that QUIC needs of a path. */
    REPEAT_MILLISECONDS = 300,
    FOREIGN = EPROTO, /* Something that is not Tailrace has answered, or has hung up. */
};

/* One question and its answer. */
struct exchange {
    enum transport transport;
    int code;          /* 0 if a card has come, else an errno. */
    bool is_connected; /* Over TCP. */
    uint64_t round_trip;
    struct card card;
    size_t size;
    uint8_t bytes[TCP_HEADING_SIZE + DATAGRAM_SIZE_LIMIT];
};

static void write_question(const struct probe *probe, size_t size, struct buffer *question)
{
    struct buffer card = {0};
    card_write(&(struct card){PROTOCOL_RANGE, probe->cluster, "", "", .least_size = size},
               probe->keys, &card);
    put_be16(question, (uint16_t)card.size);
    put_slice(question, buffer_slice(&card));
    buffer_free(&card);
}

/* Returns EAGAIN until the exchange is over. */
static int hear(int descriptor, struct exchange *exchange)
{
    ssize_t count =
        read(descriptor, exchange->bytes + exchange->size, sizeof exchange->bytes - exchange->size);
    if (count <= 0)
        return count == 0 || errno == ECONNRESET ? FOREIGN : errno;
    exchange->size += (size_t)count;
    struct reader reader = reader_of((struct slice){exchange->bytes, exchange->size});
    size_t size = exchange->transport == TRANSPORT_TCP ? read_be16(&reader) : reader.left;
    struct slice answer = read_slice(&reader, size);
    if (reader.failed && size <= DATAGRAM_SIZE_LIMIT)
        return EAGAIN;
    return card_read(answer, &exchange->card) && exchange->card.from[0] != '\0' ? 0 : FOREIGN;
}

/* Over UDP it is asked again and again, and over TCP once that is connected. */
static int converse(int descriptor, struct slice question, struct exchange *exchange)
{
    uint64_t asked_at = 0;
    int code = EAGAIN;
    for (uint64_t end = clock_now() + PATIENCE; code == EAGAIN && clock_now() < end;) {
        bool asks = !exchange->is_connected;
        if (asks && poll(&(struct pollfd){descriptor, POLLOUT, 0}, 1, REPEAT_MILLISECONDS) <= 0)
            continue;
        asked_at = asks ? clock_now() : asked_at;
        if (asks && send(descriptor, question.bytes, question.size, MSG_NOSIGNAL) < 0)
            return errno;
        exchange->is_connected = exchange->transport == TRANSPORT_TCP;
        if (poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, REPEAT_MILLISECONDS) > 0)
            code = hear(descriptor, exchange);
    }
    exchange->round_trip = clock_now() - asked_at;
    return code == EAGAIN ? ETIMEDOUT : code;
}

static void ask(const struct probe *probe, const union address *peer, enum transport transport,
                size_t size, struct exchange *exchange)
{
    *exchange = (struct exchange){.transport = transport};
    int descriptor = kernel_dial(transport, &probe->own, peer);
    if (descriptor < 0) {
        exchange->code = errno;
        return;
    }
    /* Or a UDP socket would keep quiet about a router's word that there is no way. */
    if (peer->any.sa_family == AF_INET6)
        kernel_set_option(descriptor, IPPROTO_IPV6, IPV6_RECVERR, transport == TRANSPORT_UDP);
    else
        kernel_set_option(descriptor, IPPROTO_IP, IP_RECVERR, transport == TRANSPORT_UDP);
    struct buffer question = {0};
    write_question(probe, size, &question);
    size_t start = transport == TRANSPORT_TCP ? 0 : TCP_HEADING_SIZE;
    exchange->code = converse(
        descriptor, (struct slice){question.bytes + start, question.size - start}, exchange);
    buffer_free(&question);
    close(descriptor);
}

/* ---- What the answers mean ---- */

#define conclude(result, finding, ...) \
    ((result)->outcome = (finding), (void)fail(&(result)->cause, ERROR_OPERATOR, __VA_ARGS__))

static void judge_card(const struct probe *probe, const struct exchange *answer,
                       struct probe_result *result)
{
    const struct card expected = {PROTOCOL_RANGE, probe->cluster, probe->peer, .to = ""};
    bool fits = card_check(&answer->card, &expected, probe->keys, &result->cause);
    result->outcome = fits ? PROBE_ANSWERED : PROBE_MISMATCH;
    result->round_trip = answer->round_trip;
    for (unsigned index = 0; probe->keys != NULL && index < probe->keys->count; index++)
        result->shared_keys += card_shows_key(&answer->card, &probe->keys->keys[index]);
}

static void explain_block(const struct probe *probe, const struct exchange *own,
                          const struct exchange *other, struct probe_result *result)
{
    const char *name = transport_name(own->transport);
    bool other_passes = other->code == 0 || other->code == ECONNREFUSED || other->is_connected;
    if (own->transport == TRANSPORT_UDP && other_passes)
        conclude(result, PROBE_BLOCKED,
                 "UDP to %s is blocked, though TCP reaches that machine; open the UDP port in the "
                 "firewall, or set `transport = tcp` under [cluster]",
                 probe->address);
    else if (other_passes)
        conclude(result, PROBE_BLOCKED,
                 "TCP to %s is blocked, though UDP reaches that machine; open the TCP port in the "
                 "firewall",
                 probe->address);
    else if (own->code == ETIMEDOUT)
        conclude(result, PROBE_BLOCKED,
                 "nothing comes back from %s, by UDP or TCP; start that machine and its node, and "
                 "open the %s port in the firewall",
                 probe->address, name);
    else
        conclude(result, PROBE_BLOCKED,
                 "%s cannot reach %s: %s; check that machine, the routes and the firewall", name,
                 probe->address, strerror(own->code));
}

/* A smaller question, and then the other transport, tell what the first one met. */
static void explain_failure(const struct probe *probe, const union address *peer,
                            const struct exchange *own, struct probe_result *result)
{
    const char *name = transport_name(probe->transport);
    struct exchange second;
    if (own->code == EMSGSIZE ||
        (own->code == ETIMEDOUT &&
         (ask(probe, peer, probe->transport, PROBE_SMALL_SIZE, &second), second.code == 0))) {
        conclude(result, PROBE_BLOCKED,
                 "the path to %s does not pass packets of 1280 bytes; raise its MTU to that",
                 probe->address);
        result->is_too_narrow = true;
        return;
    }
    if (own->code == FOREIGN || own->is_connected) {
        conclude(result, PROBE_BLOCKED,
                 "something has %s %s, and does not answer as a node; correct `address`, or if a "
                 "proxy is there, start the node behind it",
                 name, probe->address);
        return;
    }
    ask(probe, peer, probe->transport == TRANSPORT_TCP ? TRANSPORT_UDP : TRANSPORT_TCP,
        PROBE_SMALL_SIZE, &second);
    if (second.code == 0)
        conclude(result, PROBE_MISMATCH,
                 "the node at %s uses %s, and this file says %s; give every node the same "
                 "`transport`",
                 probe->address, transport_name(second.transport), name);
    else if (own->code == ECONNREFUSED)
        conclude(result, PROBE_ABSENT,
                 "nothing listens on %s %s; start the node, or if it runs, check its `listen` and "
                 "the firewall",
                 name, probe->address);
    else if (address_is_loopback(&probe->own) && !address_is_loopback(peer))
        conclude(result, PROBE_BLOCKED,
                 "this node listens on a loopback address, from which %s cannot be reached; "
                 "/etc/hosts often gives a machine's own name such an address, so set `listen = "
                 "0.0.0.0`",
                 probe->address);
    else
        explain_block(probe, own, &second, result);
}

struct probe_result probe_run(const struct probe *probe)
{
    struct probe_result best = {.outcome = PROBE_BLOCKED};
    struct address_list peers;
    int family = kernel_family(probe->transport, &probe->own);
    if (!address_resolve_all(probe->address, family, &peers, &best.cause))
        return best;
    for (unsigned index = 0; index < peers.count && best.outcome != PROBE_ANSWERED; index++) {
        struct probe_result result = {0};
        struct exchange exchange;
        ask(probe, &peers.items[index], probe->transport, LARGE_SIZE, &exchange);
        if (exchange.code == 0)
            judge_card(probe, &exchange, &result);
        else
            explain_failure(probe, &peers.items[index], &exchange, &result);
        bool is_from_node = result.outcome == PROBE_ANSWERED || result.outcome == PROBE_MISMATCH;
        best = index == 0 || is_from_node ? result : best;
    }
    return best;
}
