/* A link keeps one connection to its peer in use.
 *
 * Both ends dial while the link is down or doubtful, so several handshakes can finish. The end
 * whose name sorts first chooses among them, and starts its streams on the one that it chose. The
 * other follows: it uses the connection on which streams last began. The chooser gives up a
 * connection for a newer one only if the peer says on its card that it lost that connection.
 * Anything else is a duplicate, and is closed before a lane sees it. At either end, a connection
 * from another process than the one in use must win a contest (contest.h). */
#include "dataplane/quic/link.h"

#include <assert.h>

#include "dataplane/base/log.h"
#include "dataplane/port/resolver.h"
#include "dataplane/quic/allowance.h"
#include "dataplane/quic/contest.h"

#define DIAL_INTERVAL (200 * MILLISECOND)
#define RESOLVE_INTERVAL (20 * MILLISECOND)
/* After this much silence the peer may have died, and dialling finds its successor sooner than
 * QUIC's retransmissions, which back off. */
#define DOUBT_SPAN (2 * CONNECTION_KEEP_ALIVE)
/* The loss of a connection as young as this is not followed by a dial at once. A peer that
 * closes each new one would otherwise be called as fast as it can answer. */
#define BRIEF_LIFE SECOND
/* A link that comes up this soon after the start is never reported as down. */
#define START_GRACE (500 * MILLISECOND)
/* A refusal stands for this long after the last like it. */
#define COMPLAINT_SPAN (3 * SECOND)
/* With certificates anybody's card costs a signature, which for RSA takes milliseconds. */
#define SIGNING_PERIOD (100 * MILLISECOND)

enum {
    SIGNING_LIMIT = 4,
    CANDIDATE_LIMIT = 48
};

struct candidate {
    struct connection *connection;
    uint64_t id;
    uint64_t began;
    struct key key; /* The cluster's, that it is made with. */
    bool is_call;   /* From the peer, so the next two are from its card. */
    uint64_t peer_lost;
    uint32_t epoch;
    bool is_proved; /* The handshake is over, and the epoch has been taken up. */
    struct contest contest;
};

struct link {
    struct link_host *host;
    char *self;
    char *peer;
    char *peer_node; /* The same, but for a sibling, whose name adds its instance. */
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
    uint64_t heard_at; /* On the current connection. */
    uint64_t rival;    /* As in struct holder. */
    bool is_up;        /* It can have a connection, and wait to hear that the peer accepts it. */
    bool was_refused;  /* Since it was last up. */
    struct key key;    /* To dial with. */
    uint64_t key_edition;
    struct allowance signatures;
    struct refusals refusals;

    uint64_t next_dial;
    uint64_t quiet_until; /* No report that the peer is absent before this. 0 before any poll. */
    uint64_t complained_until;
    struct error complaint;
};

static struct slice link_card(struct link *link)
{
    return link_host_card(link->host,
                          (struct card){.from = link->self,
                                        .to = link->peer,
                                        .lost = link->lost,
                                        .epoch = link->epoch,
                                        .peer_epoch = link->peer_epoch},
                          &link->key);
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
    if (!card_check_name("node", peer, error))
        return NULL;
    GPtrArray *resolvers =
        make_resolvers(address, port_family(host->connections.outbox.port), error);
    if (resolvers == NULL) {
        fail_within(error, "node %s", peer);
        return NULL;
    }
    g_autofree char *subject = g_strdup_printf("%s link to %s", self, peer);
    struct link *link = g_new0(struct link, 1);
    link->host = host;
    link->self = g_strdup(self);
    link->peer = g_strdup(peer);
    link->peer_node = g_strndup(peer, strcspn(peer, "/"));
    link->address = g_strdup(address);
    link->resolvers = resolvers;
    link->epoch = strcmp(self, host->node) == 0 ? host->epoch : 0;
    link->chooses = strcmp(self, peer) < 0;
    link->key = host->keys.keys[0];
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
    g_free(link->peer_node);
    g_free(link->address);
    explicit_bzero(link, sizeof *link);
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
    if (link->is_up ||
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
             "node %s does not answer at %s; start it, or if it runs, `tailrace check` tells what "
             "blocks the link",
             link->peer, link->address);
    health_set(link->health, &error);
}

static bool check_card(const struct link *link, const struct card *card, struct error *error)
{
    struct card expected = {.protocols = link->host->protocols,
                            .cluster = link->host->cluster,
                            .from = link->peer,
                            .to = link->self};
    return card_check(card, &expected, link_host_keys(link->host), error);
}

/* The one of this node's keys that passes the test on the card, or NULL. */
static const struct key *find_key(const struct link *link, const struct card *card,
                                  bool (*test)(const struct card *, const struct key *))
{
    const struct keyring *ring = &link->host->keys;
    for (unsigned index = 0; index < ring->count; index++) {
        if (test(card, &ring->keys[index]))
            return &ring->keys[index];
    }
    return NULL;
}

static void hear_refusal(struct link *link, const struct candidate *refused, uint64_t now)
{
    struct card card;
    struct error error;
    if (!card_read(connection_state(refused->connection)->refusal, &card))
        return;
    bool fits = check_card(link, &card, &error);
    if (fits && !link->host->has_certificates && !card_shows_key(&card, &refused->key)) {
        link->key = *find_key(link, &card, card_shows_key);
        link->quiet_until = MAX(link->quiet_until, now + START_GRACE);
        return;
    }
    if (fits)
        fail(&error, ERROR_OPERATOR,
             "node %s expects no link from this node; give both the same configuration file, and "
             "restart the node whose file changed",
             link->peer);
    complain(link, &error, now);
}

static void refuse(struct link *link, const union address *peer, const struct error *cause,
                   uint64_t now)
{
    refusals_log(&link->refusals, health_subject(link->health), peer, cause, now);
    complain(link, cause, now);
}

static bool is_complaint(enum objection objection)
{
    return objection != OBJECTION_NONE && objection != OBJECTION_LAPSED;
}

/* Of a connection that is about to be closed. Returns whether either end has refused it. */
static bool report_objection(struct link *link, const struct connection_state *state, uint64_t now)
{
    struct error cause;
    if (is_complaint(state->objection)) {
        objection_made(state->objection, link->peer, &cause);
        refuse(link, &state->peer, &cause, now);
    } else if (is_complaint(state->peer_objection)) {
        objection_heard(state->peer_objection, link->peer, &cause);
        complain(link, &cause, now);
        link->was_refused |= state->authenticated && !link->is_up;
        if (state->is_private && state->peer_objection == OBJECTION_SECOND_PROCESS)
            counter_set(&link->counters.is_second, 1);
    }
    return is_complaint(state->objection) || is_complaint(state->peer_objection);
}

/* ---- Making connections ---- */

static struct connection_options next_options(struct link *link, struct slice card,
                                              const struct key *key)
{
    struct link_host *host = link->host;
    struct tls_terms terms = {
        .card_digest = card_digest(card), .peer = link->peer_node, .epoch = link->epoch};
    if (!host->has_certificates)
        terms.key = card_handshake_key(card, key);
    return (struct connection_options){&host->connections, link->lanes, link->packer,
                                       link_host_next_id(host), terms};
}

static void add_candidate(struct link *link, struct candidate candidate)
{
    if (candidate.connection == NULL)
        return;
    if (link->candidate_count == CANDIDATE_LIMIT)
        connection_close(take_candidate(link, 0).connection, candidate.began);
    link->candidates[link->candidate_count++] = candidate;
}

static void place_call(struct link *link, const union address *address, uint64_t now)
{
    struct port *port = link->host->connections.outbox.port;
    if (port->operations->dial != NULL)
        port->operations->dial(port, now, address);
    struct slice card = link_card(link);
    struct connection_options options = next_options(link, card, &link->key);
    add_candidate(link, (struct candidate){connection_dial(&options, address, card, now),
                                           options.id, now, .key = link->key});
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
            place_call(link, &address, now);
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
    bool fits = check_card(link, card, &error);
    const struct key *key =
        link->host->has_certificates ? &link->key : find_key(link, card, card_uses_key);
    if (!fits)
        refuse(link, &call->datagram->peer, &error, now);
    /* If only its spare key is ours, the caller sees that by this card, and changes over. */
    if (!fits || key == NULL) {
        packet_refuse(&link->host->connections, call, link_card(link), now);
        return;
    }
    if (is_outdated(card->epoch, link->peer_epoch) || is_outdated(link->epoch, card->peer_epoch))
        return;
    if (!link->host->has_certificates)
        link->peer_epoch = card->epoch; /* The key has proved it. */
    else if (!allowance_spend(&link->signatures, SIGNING_LIMIT, SIGNING_PERIOD, now))
        return;
    struct connection_options options = next_options(link, card->bytes, key);
    struct connection *connection = connection_answer(&options, call, now);
    if (connection != NULL)
        connection_receive(connection, call->datagram, now);
    add_candidate(link, (struct candidate){.connection = connection,
                                           .id = options.id,
                                           .began = now,
                                           .key = *key,
                                           .is_call = true,
                                           .peer_lost = card->lost,
                                           .epoch = card->epoch});
}

/* ---- Choosing one ---- */

/* Once the handshake has proved it. Returns false for an instance that has been replaced. */
static bool take_epoch(struct link *link, struct candidate *candidate)
{
    if (!candidate->is_proved && !candidate->is_call)
        candidate->epoch = connection_state(candidate->connection)->peer_epoch;
    if (is_outdated(candidate->epoch, link->peer_epoch))
        return false;
    /* An answer without one may be from a release that sends none. */
    if (!candidate->is_proved && (candidate->is_call || candidate->epoch != 0))
        link->peer_epoch = candidate->epoch;
    candidate->is_proved = true;
    return true;
}

/* Between the current connection and a candidate that is ready. */
static enum contest_outcome weigh(struct link *link, struct candidate *candidate, uint64_t now)
{
    const struct candidate *current = &link->current;
    if (current->connection == NULL || connection_state(current->connection)->ended)
        return CONTEST_NEWCOMER;
    if (process_of(candidate->connection) == process_of(current->connection))
        return !link->chooses || candidate->peer_lost == current->id ? CONTEST_NEWCOMER
                                                                     : CONTEST_HOLDER;
    struct holder holder = {
        {current->connection, current->epoch}, now - link->heard_at >= DOUBT_SPAN, link->rival};
    enum contest_outcome outcome =
        contest_decide(&candidate->contest, &holder,
                       &(struct contender){candidate->connection, candidate->epoch}, now);
    if (outcome == CONTEST_HOLDER)
        connection_object(candidate->connection, OBJECTION_SECOND_PROCESS);
    if (outcome != CONTEST_OPEN)
        link->rival = process_of((outcome == CONTEST_HOLDER ? candidate : current)->connection);
    return outcome;
}

static void set_up(struct link *link, bool is_up)
{
    link->is_up = is_up;
    counter_set(&link->counters.up, is_up ? 1 : 0);
}

static void announce(struct link *link, uint64_t now)
{
    link->quiet_until = now;
    link->complained_until = 0;
    link->was_refused = false;
    health_clear(link->health);
    counter_add(&link->counters.connections, 1);
    set_up(link, true);
}

/* A caller's handshake is over before the peer has judged it. Where a refusal is to be expected,
 * the link is up only once the peer has taken the connection too, or its health would flicker. */
static void adopt(struct link *link, struct candidate candidate, uint64_t now)
{
    const struct connection_state *state = connection_state(candidate.connection);
    close_current(link, now);
    link->current = candidate;
    link->heard_at = now;
    link->next_dial = now + DOUBT_SPAN;
    /* Before any lane is in session, so that its user finds the version. */
    counter_set(&link->counters.protocol, state->protocol);
    streams_start(state->streams);
    if (streams_heard(state->streams) || !(link->host->has_certificates || link->was_refused))
        announce(link, now);
    else
        set_up(link, false);
}

/* Returns whether the candidate has left the list. */
static bool judge(struct link *link, unsigned index, uint64_t now)
{
    struct candidate *candidate = &link->candidates[index];
    const struct connection_state *state = connection_state(candidate->connection);
    enum contest_outcome outcome = CONTEST_OPEN;
    if (state->ended || (state->authenticated && !take_epoch(link, candidate)))
        outcome = CONTEST_HOLDER;
    else if (state->authenticated && (link->chooses || streams_heard(state->streams)))
        outcome = weigh(link, candidate, now);
    if (outcome == CONTEST_OPEN && now - candidate->began < 2 * CONNECTION_TIMEOUT)
        return false;
    hear_refusal(link, candidate, now);
    report_objection(link, state, now);
    if (outcome == CONTEST_NEWCOMER)
        adopt(link, take_candidate(link, index), now);
    else
        connection_close(take_candidate(link, index).connection, now);
    return true;
}

static void lose_current(struct link *link, uint64_t now)
{
    const struct connection_state *state = connection_state(link->current.connection);
    struct error cause = state->cause;
    bool was_up = link->is_up;
    link->is_up = false;
    bool is_refused = report_objection(link, state, now);
    if (state->objection == OBJECTION_LAPSED || state->peer_objection == OBJECTION_LAPSED) {
        fail(&cause, ERROR_UNAVAILABLE, "%s",
             !link->host->has_certificates ? "its key has left a `key_file`"
             : state->objection == OBJECTION_LAPSED
                 ? "the certificate that the peer showed for it is no longer good"
                 : "the certificate that this node showed for it is no longer good");
        link->quiet_until = now + START_GRACE;
    }
    close_current(link, now);
    if (is_refused || cause.kind == ERROR_OPERATOR) {
        if (!is_refused)
            complain(link, &cause, now);
        link->next_dial = now + DIAL_INTERVAL;
    } else {
        if (was_up)
            log_info("link_lost", health_subject(link->health), "connection lost: %s", cause.text);
        report_absence(link, NULL, now);
        link->next_dial = now - link->current.began < BRIEF_LIFE ? now + DIAL_INTERVAL : now;
    }
    set_up(link, false);
    counter_set(&link->counters.protocol, 0);
}

/* ---- Running ---- */

bool link_receive(struct link *link, const struct packet *packet, uint64_t now)
{
    struct connection *current = link->current.connection;
    if (current != NULL && connection_owns(current, packet)) {
        connection_receive(current, packet->datagram, now);
        counter_add(&link->counters.bytes_received, packet->datagram->size);
        link->heard_at = now;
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
    if (streams_heard(state->streams))
        counter_set(&link->counters.was_taken, 1);
    if (!link->is_up && !state->ended && streams_heard(state->streams))
        announce(link, now);
    unsigned work = connection_poll(link->current.connection, state->peer_id & ID_ALONE, now);
    counter_set(&link->counters.bytes_sent, link->earlier_bytes_sent + state->bytes_sent);
    counter_set(&link->counters.round_trip, state->round_trip);
    counter_set(&link->counters.packet_size, state->packet_size);
    if (!state->ended)
        return work;
    lose_current(link, now);
    return work + 1;
}

/* A key is taken out because somebody else may have it, so nothing that rests on it goes on. */
static void review_keys(struct link *link)
{
    const struct keyring *ring = &link->host->keys;
    link->key_edition = link->host->key_edition;
    link->key = ring->keys[0];
    for (unsigned index = 0; index <= link->candidate_count; index++) {
        struct candidate *each =
            index < link->candidate_count ? &link->candidates[index] : &link->current;
        if (each->connection != NULL && !keyring_has(ring, &each->key))
            connection_object(each->connection, OBJECTION_LAPSED);
    }
}

unsigned link_poll(struct link *link, uint64_t now)
{
    if (link->key_edition != link->host->key_edition)
        review_keys(link);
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
    for (unsigned index = 0; index < link->candidate_count; index++) {
        const struct candidate *candidate = &link->candidates[index];
        deadline = MIN(deadline, connection_deadline(candidate->connection));
        if (candidate->contest.deadline != 0)
            deadline = MIN(deadline, candidate->contest.deadline);
    }
    return deadline;
}
