/* A link keeps one connection to its peer in use.
 *
 * Both ends dial while the link is down or doubtful, so several handshakes can finish. The end
 * whose name sorts first chooses among them, and starts its streams on the one that it chose. The
 * other follows: it uses the connection on which streams last began. The chooser gives up a
 * connection for a newer one only if the peer has restarted, or says on its card that it lost that
 * connection. Anything else is a duplicate, and is closed before a lane sees it. */
#include "dataplane/quic/link.h"

#include <assert.h>

#include "dataplane/base/log.h"
#include "dataplane/port/resolver.h"

#define DIAL_INTERVAL (200 * MILLISECOND)
#define RESOLVE_INTERVAL (20 * MILLISECOND)
/* After this much silence the peer may have died, and dialling finds its successor sooner than
 * QUIC's retransmissions, which back off. */
#define DOUBT_SPAN (2 * CONNECTION_KEEP_ALIVE)
/* The loss of a connection as young as this is not followed by a dial at once. Two processes that
 * run as one node would otherwise displace each other faster than either can receive. */
#define BRIEF_LIFE SECOND
/* A link that comes up this soon after the start is never reported as down. */
#define START_GRACE (500 * MILLISECOND)
/* A refusal stands for this long after the last like it. */
#define COMPLAINT_SPAN (3 * SECOND)

/* A connection's id is: 31 bits that are new with each endpoint, ID_ALONE, and a serial number. */
#define ID_ALONE (UINT64_C(1) << 32U) /* The port `needs_single_datagrams`. */
#define ID_SERIAL UINT64_C(0xFFFFFFFF)

enum {
    CANDIDATE_LIMIT = 48
};

struct candidate {
    struct connection *connection;
    uint64_t id;
    uint64_t peer_lost; /* From the caller's card. */
    uint64_t began;
};

struct link {
    struct link_host *host;
    char *self;
    char *peer;
    char *address;
    GPtrArray *resolvers; /* Empty if this end never dials. */
    uint32_t epoch;
    uint32_t peer_epoch;
    bool chooses;
    GPtrArray *lanes;
    struct packer *packer;
    struct health *health;
    struct link_counters counters;

    struct candidate current; /* With no connection while the link is down. */
    struct candidate candidates[CANDIDATE_LIMIT];
    unsigned candidate_count;
    uint64_t lost; /* The peer's id for the last connection that was in use. */
    uint64_t earlier_bytes_sent;

    uint64_t next_dial;
    uint64_t quiet_until; /* No report that the peer is absent before this. 0 before any poll. */
    uint64_t complained_until;
    struct error complaint;
};

static bool check_name(const char *kind, const char *name, struct error *error)
{
    return strlen(name) <= CARD_NAME_LIMIT ||
           fail(error, ERROR_USAGE, "the %s name \"%s\" is longer than %d bytes; shorten it", kind,
                name, CARD_NAME_LIMIT);
}

bool link_host_start(struct link_host *host, const struct endpoint_options *options,
                     struct error *error)
{
    if (!check_name("cluster", options->cluster, error) ||
        !check_name("node", options->node, error))
        return false;
    host->protocols = options->protocols.newest != 0 ? options->protocols : PROTOCOL_RANGE;
    host->connections.tls = tls_new(host->protocols, error);
    if (host->connections.tls == NULL)
        return false;
    host->cluster = g_strdup(options->cluster);
    host->node = g_strdup(options->node);
    host->epoch = options->epoch;
    host->key = *options->key;
    host->waker = options->waker;
    host->connections.outbox.port = options->port;
    tls_random(&host->last_id, sizeof host->last_id);
    host->last_id &= ~(ID_ALONE | ID_SERIAL);
    host->last_id |= options->port->needs_single_datagrams ? ID_ALONE : 0;
    /* Each node's own, or one could be asked for the token that resets another's connection. */
    put_string(&host->card, host->cluster);
    put_string(&host->card, host->node);
    host->connections.reset_secret = key_derive(&host->key, "reset", buffer_slice(&host->card));
    return true;
}

void link_host_finish(struct link_host *host)
{
    tls_free(host->connections.tls);
    buffer_free(&host->card);
    g_free(host->cluster);
    g_free(host->node);
    explicit_bzero(&host->key, sizeof host->key);
}

/* Completes the card. Valid until the next call. */
static struct slice own_card(struct link_host *host, struct card card)
{
    card.protocols = host->protocols;
    card.cluster = host->cluster;
    card_write(&card, &host->key, &host->card);
    return buffer_slice(&host->card);
}

static struct slice link_card(struct link *link)
{
    return own_card(link->host, (struct card){.from = link->self,
                                              .to = link->peer,
                                              .lost = link->lost,
                                              .epoch = link->epoch,
                                              .peer_epoch = link->peer_epoch});
}

void link_host_refuse(struct link_host *host, const struct packet *call, const char *caller,
                      uint64_t now)
{
    packet_refuse(&host->connections, call,
                  own_card(host, (struct card){.from = host->node, .to = caller}), now);
}

static void free_resolver(void *resolver)
{
    resolver_free(resolver);
}

static GPtrArray *make_resolvers(const char *addresses, int family, struct error *error)
{
    g_autoptr(GPtrArray) resolvers = g_ptr_array_new_with_free_func(free_resolver);
    g_auto(GStrv) texts = g_strsplit(addresses != NULL ? addresses : "", ",", -1);
    for (char **text = texts; *text != NULL; text++) {
        struct resolver *resolver = resolver_new(g_strstrip(*text), family, error);
        if (resolver == NULL)
            return NULL;
        g_ptr_array_add(resolvers, resolver);
    }
    return g_steal_pointer(&resolvers);
}

struct link *link_new(struct link_host *host, const char *self, const char *peer,
                      const char *address, struct error *error)
{
    if (!check_name("node", peer, error))
        return NULL;
    GPtrArray *resolvers =
        make_resolvers(address, host->connections.outbox.port->address.any.sa_family, error);
    if (resolvers == NULL) {
        fail_within(error, "node %s", peer);
        return NULL;
    }
    g_autofree char *subject = g_strdup_printf("%s link to %s", self, peer);
    struct link *link = g_new0(struct link, 1);
    link->host = host;
    link->self = g_strdup(self);
    link->peer = g_strdup(peer);
    link->address = g_strdup(address);
    link->resolvers = resolvers;
    link->epoch = strcmp(self, host->node) == 0 ? host->epoch : 0;
    link->chooses = strcmp(self, peer) < 0;
    link->lanes = g_ptr_array_new();
    link->packer = packer_new();
    link->health = health_new("link", subject);
    return link;
}

/* Keeps the order, so that the oldest is first. */
static struct candidate take_candidate(struct link *link, unsigned index)
{
    struct candidate *place = &link->candidates[index];
    struct candidate taken = *place;
    memmove(place, place + 1, (--link->candidate_count - index) * sizeof *place);
    return taken;
}

static void close_current(struct link *link, uint64_t now)
{
    if (link->current.connection == NULL)
        return;
    const struct connection_state *state = connection_state(link->current.connection);
    link->lost = state->peer_id;
    link->earlier_bytes_sent += state->bytes_sent;
    connection_close(g_steal_pointer(&link->current.connection), now);
}

void link_free(struct link *link, uint64_t now)
{
    close_current(link, now);
    while (link->candidate_count > 0)
        connection_close(take_candidate(link, 0).connection, now);
    g_ptr_array_unref(link->resolvers);
    health_free(link->health);
    g_ptr_array_unref(link->lanes);
    packer_free(link->packer);
    g_free(link->self);
    g_free(link->peer);
    g_free(link->address);
    g_free(link);
}

void link_add_lane(struct link *link, struct lane *lane)
{
    assert(link->lanes->len + 1 < STREAM_LIMIT);
    g_ptr_array_add(link->lanes, lane);
    lane_set_carrier(lane, link->host->waker);
}

void link_compress(struct link *link, enum compression compression)
{
    packer_choose(link->packer, compression);
}

const char *link_self(const struct link *link)
{
    return link->self;
}

const char *link_peer(const struct link *link)
{
    return link->peer;
}

struct health *link_health(struct link *link)
{
    return link->health;
}

const struct link_counters *link_counters(const struct link *link)
{
    return &link->counters;
}

/* ---- Saying why it is down ---- */

/* Anybody can send a bad card, so none counts against a link that works. One cause stands at a
 * time, so that the report is steady. */
static void complain(struct link *link, const struct error *cause, uint64_t now)
{
    if (link->current.connection != NULL ||
        (now < link->complained_until && strcmp(cause->text, link->complaint.text) != 0))
        return;
    link->complaint = *cause;
    link->complained_until = now + COMPLAINT_SPAN;
    health_set(link->health, cause);
}

/* `cause` may be NULL, or have no kind, if silence is all that is known. */
static void report_absence(struct link *link, const struct error *cause, uint64_t now)
{
    if (link->current.connection != NULL || now < MAX(link->quiet_until, link->complained_until))
        return;
    struct error error;
    if (cause != NULL && cause->kind != ERROR_NONE)
        error = *cause;
    else if (link->address == NULL)
        fail(&error, ERROR_UNAVAILABLE, "node %s has not called; check that it is running",
             link->peer);
    else
        fail(&error, ERROR_UNAVAILABLE,
             "node %s does not answer at %s; check that it is running, and that UDP can reach it",
             link->peer, link->address);
    health_set(link->health, &error);
}

static bool check_card(const struct link *link, const struct card *card, struct error *error)
{
    struct card expected = {.protocols = link->host->protocols,
                            .cluster = link->host->cluster,
                            .from = link->peer,
                            .to = link->self};
    return card_check(card, &expected, &link->host->key, error);
}

static void hear_refusal(struct link *link, struct slice refusal, uint64_t now)
{
    struct card card;
    struct error error;
    if (!card_read(refusal, &card))
        return;
    if (check_card(link, &card, &error))
        fail(&error, ERROR_OPERATOR,
             "node %s expects no link from this node; give both the same configuration file, and "
             "restart the node whose file changed",
             link->peer);
    complain(link, &error, now);
}

/* ---- Making connections ---- */

static struct connection_options next_options(struct link *link, struct slice card)
{
    struct link_host *host = link->host;
    host->last_id = (host->last_id & ~ID_SERIAL) | ((host->last_id + 1) & ID_SERIAL);
    return (struct connection_options){&host->connections, link->lanes, link->packer, host->last_id,
                                       card_handshake_key(card, &host->key)};
}

static void add_candidate(struct link *link, struct candidate candidate)
{
    if (candidate.connection == NULL)
        return;
    if (link->candidate_count == CANDIDATE_LIMIT)
        connection_close(take_candidate(link, 0).connection, candidate.began);
    link->candidates[link->candidate_count++] = candidate;
}

/* Each dial is a new connection, and earlier ones live on, since the path may just be slow. */
static void dial(struct link *link, uint64_t now)
{
    struct error cause = {0};
    link->next_dial = now + DIAL_INTERVAL;
    unsigned unresolved = 0;
    for (unsigned index = 0; index < link->resolvers->len; index++) {
        union address address;
        struct error error = {0};
        if (resolver_read(link->resolvers->pdata[index], &address, &error)) {
            struct slice card = link_card(link);
            struct connection_options options = next_options(link, card);
            struct connection *connection = connection_dial(&options, &address, card, now);
            add_candidate(link, (struct candidate){connection, options.id, 0, now});
        } else if (++unresolved == link->resolvers->len) {
            cause = error;
            link->next_dial = error.kind == ERROR_NONE ? now + RESOLVE_INTERVAL : link->next_dial;
        }
    }
    report_absence(link, &cause, now);
}

static bool is_outdated(uint32_t epoch, uint32_t latest)
{
    return epoch != 0 && epoch < latest;
}

/* An instance that has been replaced, and does not know it yet, must not displace its successor. */
void link_answer(struct link *link, const struct packet *call, const struct card *card,
                 uint64_t now)
{
    struct error error;
    if (!check_card(link, card, &error)) {
        complain(link, &error, now);
        packet_refuse(&link->host->connections, call, link_card(link), now);
        return;
    }
    if (is_outdated(card->epoch, link->peer_epoch) || is_outdated(link->epoch, card->peer_epoch))
        return;
    link->peer_epoch = card->epoch;
    struct connection_options options = next_options(link, card->bytes);
    struct connection *connection = connection_answer(&options, call, now);
    if (connection != NULL)
        connection_receive(connection, call->datagram, now);
    add_candidate(link, (struct candidate){connection, options.id, card->lost, now});
}

/* ---- Choosing one ---- */

static bool supersedes(const struct link *link, const struct candidate *candidate)
{
    if (!link->chooses || link->current.connection == NULL)
        return true;
    const struct connection_state *current = connection_state(link->current.connection);
    uint64_t difference = connection_state(candidate->connection)->peer_id ^ current->peer_id;
    return current->ended || (difference & ~ID_SERIAL) != 0 ||
           candidate->peer_lost == link->current.id;
}

static void adopt(struct link *link, struct candidate candidate, uint64_t now)
{
    close_current(link, now);
    link->current = candidate;
    link->next_dial = now + DOUBT_SPAN;
    link->quiet_until = now;
    link->complained_until = 0;
    /* Before any lane is in session, so that its user finds the version. */
    counter_set(&link->counters.protocol, connection_state(candidate.connection)->protocol);
    streams_start(connection_state(candidate.connection)->streams);
    health_clear(link->health);
    counter_add(&link->counters.connections, 1);
    counter_set(&link->counters.up, 1);
}

/* Returns whether the candidate has left the list. */
static bool judge(struct link *link, unsigned index, uint64_t now)
{
    const struct candidate *candidate = &link->candidates[index];
    const struct connection_state *state = connection_state(candidate->connection);
    bool ready = link->chooses ? state->authenticated : streams_heard(state->streams);
    if (!ready && !state->ended && now - candidate->began < 2 * CONNECTION_TIMEOUT)
        return false;
    hear_refusal(link, state->refusal, now);
    if (ready && !state->ended && supersedes(link, candidate))
        adopt(link, take_candidate(link, index), now);
    else
        connection_close(take_candidate(link, index).connection, now);
    return true;
}

static void lose_current(struct link *link, uint64_t now)
{
    struct error cause = connection_state(link->current.connection)->cause;
    close_current(link, now);
    if (cause.kind == ERROR_OPERATOR) {
        complain(link, &cause, now);
        link->next_dial = now + DIAL_INTERVAL;
    } else {
        log_info("link_lost", health_subject(link->health), "connection lost: %s", cause.text);
        report_absence(link, NULL, now);
        link->next_dial = now - link->current.began < BRIEF_LIFE ? now + DIAL_INTERVAL : now;
    }
    counter_set(&link->counters.up, 0);
    counter_set(&link->counters.protocol, 0);
}

/* ---- Running ---- */

bool link_receive(struct link *link, const struct packet *packet, uint64_t now)
{
    struct connection *current = link->current.connection;
    if (current != NULL && connection_owns(current, packet)) {
        connection_receive(current, packet->datagram, now);
        counter_add(&link->counters.bytes_received, packet->datagram->size);
        link->next_dial = now + DOUBT_SPAN;
        return true;
    }
    for (unsigned index = 0; index < link->candidate_count; index++) {
        if (connection_owns(link->candidates[index].connection, packet)) {
            connection_receive(link->candidates[index].connection, packet->datagram, now);
            return true;
        }
    }
    return false;
}

void link_receive_stray(struct link *link, const struct packet *packet, uint64_t now)
{
    struct connection *current = link->current.connection;
    if (current != NULL && address_equal(&connection_state(current)->peer, &packet->datagram->peer))
        connection_receive(current, packet->datagram, now);
}

static unsigned poll_current(struct link *link, uint64_t now)
{
    const struct connection_state *state = connection_state(link->current.connection);
    unsigned work = connection_poll(link->current.connection, state->peer_id & ID_ALONE, now);
    counter_set(&link->counters.bytes_sent, link->earlier_bytes_sent + state->bytes_sent);
    counter_set(&link->counters.round_trip, state->round_trip);
    counter_set(&link->counters.packet_size, state->packet_size);
    if (!state->ended)
        return work;
    lose_current(link, now);
    return work + 1;
}

unsigned link_poll(struct link *link, uint64_t now)
{
    if (link->quiet_until == 0)
        link->quiet_until = now + START_GRACE;
    unsigned work = 0;
    for (unsigned index = 0; index < link->candidate_count;) {
        work += connection_poll(link->candidates[index].connection, true, now);
        if (judge(link, index, now))
            work++;
        else
            index++;
    }
    if (link->current.connection != NULL)
        work += poll_current(link, now);
    if (now >= link->next_dial) {
        dial(link, now);
        work++;
    }
    return work;
}

uint64_t link_deadline(const struct link *link)
{
    uint64_t deadline = link->next_dial;
    if (link->current.connection != NULL)
        deadline = MIN(deadline, connection_deadline(link->current.connection));
    for (unsigned index = 0; index < link->candidate_count; index++)
        deadline = MIN(deadline, connection_deadline(link->candidates[index].connection));
    return deadline;
}
