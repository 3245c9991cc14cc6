#include "dataplane/quic/connection.h"

#include "dataplane/quic/heap.h"
#include "dataplane/quic/library.h"

/* A path whose packet size has shrunk still passes the small packets that keep a connection alive.
 * Ending one whose data stands still lets the next start again from 1200 bytes. */
#define STALL_TIMEOUT (5 * SECOND)
/* Acknowledgements are not paced, so those of a quiet end must not run up a debt. */
#define PACING_SPAN_LIMIT (2 * MILLISECOND)
/* On a short path ngtcp2 acknowledges every packet at once. That costs each end a system call and a
 * wake, just when the message is on its way to the database. */
#define QUIET_SPAN (2 * MILLISECOND)
/* The Cubic of ngtcp2 0.12 lets its window grow only to what the shortest round trip holds, at the
 * best rate so far. Two ends that sleep in turns never show it a good one. So on a local port, a
 * sender that the window holds back soon looks for the answer, for a while. */
#define HELD_SLEEP (40 * MICROSECOND)
#define HELD_SPAN MILLISECOND

enum {
    QUIET_PACKETS = 3, /* Fewer than the smallest congestion window that BBR uses. */
    ID_SIZE = 12,      /* The id, and random bytes. */
    /* Smaller than any real packet, so that a reset is never answered by another. */
    RESET_SIZE = 29,
    PART_LIMIT = 32,
    LONG_HEADER = 0x80,
    PACKETS_AN_ACKNOWLEDGEMENT = 10,
    /* Far above what the windows' worth of packets, out of order or in flight, takes. */
    HEAP_LIMIT = 4 * STREAM_WINDOW_LIMIT,
    HEAP_LIMIT_PER_STREAM = 4 * STREAM_WINDOW,
};

struct connection {
    struct connection_state state;
    struct connection_host *host;
    ngtcp2_conn *quic;
    struct heap heap;
    ngtcp2_mem allocator;
    struct tls_session *tls;
    ngtcp2_crypto_conn_ref reference;
    uint64_t id;
    uint64_t call_id; /* What the caller uses until it has heard from us. */
    bool server;
    bool peer_knows_end;
    bool may_write;
    bool brought_data;   /* The packet that is being read. */
    unsigned unanswered; /* Packets that were taken quietly since the last write. */
    size_t opened_streams;
    size_t turn; /* The stream that is first in the next packet. */
    uint64_t deadline;
    uint64_t paced_until; /* When all that was written will have left, at the pacing rate. */
    uint64_t last_sent;
    uint64_t stalled_since; /* NEVER while no data is in flight, and after any progress. */
};

/* ---- Without a connection ---- */

bool packet_read(const struct datagram *datagram, struct packet *packet)
{
    *packet = (struct packet){.datagram = datagram};
    if (datagram->size <= ID_SIZE)
        return false;
    if ((datagram->bytes[0] & LONG_HEADER) == 0) {
        packet->established = true;
        packet->id = load_u64(datagram->bytes + 1);
        return true;
    }
    ngtcp2_pkt_hd header;
    if (ngtcp2_pkt_decode_hd_long(&header, datagram->bytes, datagram->size) < 0 ||
        header.version != NGTCP2_PROTO_VER_V1 || header.dcid.datalen != ID_SIZE ||
        header.scid.datalen != ID_SIZE)
        return false;
    packet->id = load_u64(header.dcid.data);
    if (header.type == NGTCP2_PKT_INITIAL && datagram->size >= NGTCP2_MAX_UDP_PAYLOAD_SIZE)
        packet->card = library_token(&header);
    return true;
}

static int make_reset_token(const struct connection_host *host, const ngtcp2_cid *cid,
                            uint8_t *token)
{
    return ngtcp2_crypto_generate_stateless_reset_token(token, host->reset_secret.bytes, KEY_SIZE,
                                                        cid);
}

void packet_reset(struct connection_host *host, const struct packet *packet, uint64_t now)
{
    if (packet->datagram->size <= RESET_SIZE)
        return;
    ngtcp2_cid cid;
    uint8_t token[NGTCP2_STATELESS_RESET_TOKENLEN];
    uint8_t noise[RESET_SIZE - sizeof token];
    ngtcp2_cid_init(&cid, packet->datagram->bytes + 1, ID_SIZE);
    tls_random(noise, sizeof noise);
    if (make_reset_token(host, &cid, token) == 0 &&
        ngtcp2_pkt_write_stateless_reset(outbox_space(&host->outbox), RESET_SIZE, token, noise,
                                         sizeof noise) == RESET_SIZE)
        outbox_post(&host->outbox, RESET_SIZE, &packet->datagram->peer, true, now);
}

static ngtcp2_pkt_hd header_of(const struct packet *call)
{
    ngtcp2_pkt_hd header;
    ngtcp2_pkt_decode_hd_long(&header, call->datagram->bytes, call->datagram->size);
    return header;
}

void packet_refuse(struct connection_host *host, const struct packet *call, struct slice card,
                   uint64_t now)
{
    ngtcp2_pkt_hd header = header_of(call);
    ngtcp2_ssize size = ngtcp2_crypto_write_connection_close(
        outbox_space(&host->outbox), NGTCP2_MAX_UDP_PAYLOAD_SIZE, header.version, &header.scid,
        &header.dcid, NGTCP2_CONNECTION_REFUSED, card.bytes, card.size);
    if (size > 0)
        outbox_post(&host->outbox, (size_t)size, &call->datagram->peer, true, now);
}

/* ---- ngtcp2's callbacks ---- */

/* The low two bits of a stream's ID say who opened it, and that it runs one way. */
static int64_t stream_id(size_t stream, bool from_server)
{
    return (int64_t)(stream << 2U | (from_server ? 3U : 2U));
}

/* NOLINTNEXTLINE(readability-function-size): the library sets the parameters. */
static int on_stream_data(ngtcp2_conn *quic, uint32_t flags, int64_t stream, uint64_t offset,
                          const uint8_t *bytes, size_t size, void *self, void *unused)
{
    (void)quic, (void)flags, (void)offset, (void)unused;
    struct connection *connection = self;
    struct connection_state *state = &connection->state;
    connection->brought_data = true;
    state->ended |= !streams_receive(state->streams, (size_t)stream >> 2U,
                                     (struct slice){bytes, size}, &state->cause);
    if (streams_is_routine(state->streams, (size_t)stream >> 2U))
        connection->host->heard_routine = true;
    else
        connection->host->heard_news = true;
    return state->ended ? NGTCP2_ERR_CALLBACK_FAILURE : 0;
}

static int on_acknowledged(ngtcp2_conn *quic, int64_t stream, uint64_t offset, uint64_t size,
                           void *self, void *unused)
{
    (void)quic, (void)offset, (void)unused;
    struct connection *connection = self;
    streams_acknowledged(connection->state.streams, (size_t)stream >> 2U, size);
    if (size > 0)
        connection->stalled_since = NEVER;
    return 0;
}

static void on_random(uint8_t *bytes, size_t size, const ngtcp2_rand_ctx *unused)
{
    (void)unused;
    tls_random(bytes, size);
}

static ngtcp2_cid make_cid(uint64_t id)
{
    ngtcp2_cid cid = {.datalen = ID_SIZE};
    store_u64(cid.data, id);
    tls_random(cid.data + sizeof id, ID_SIZE - sizeof id);
    return cid;
}

static int on_new_cid(ngtcp2_conn *quic, ngtcp2_cid *cid, uint8_t *token, size_t size, void *self)
{
    (void)quic, (void)size;
    const struct connection *connection = self;
    *cid = make_cid(connection->id);
    return make_reset_token(connection->host, cid, token) == 0 ? 0 : NGTCP2_ERR_CALLBACK_FAILURE;
}

static ngtcp2_conn *quic_of(ngtcp2_crypto_conn_ref *reference)
{
    return ((struct connection *)reference->user_data)->quic;
}

static const ngtcp2_callbacks callbacks = {
    .client_initial = ngtcp2_crypto_client_initial_cb,
    .recv_client_initial = ngtcp2_crypto_recv_client_initial_cb,
    .recv_crypto_data = ngtcp2_crypto_recv_crypto_data_cb,
    .recv_retry = ngtcp2_crypto_recv_retry_cb,
    .encrypt = ngtcp2_crypto_encrypt_cb,
    .decrypt = ngtcp2_crypto_decrypt_cb,
    .hp_mask = ngtcp2_crypto_hp_mask_cb,
    .update_key = ngtcp2_crypto_update_key_cb,
    .delete_crypto_aead_ctx = ngtcp2_crypto_delete_crypto_aead_ctx_cb,
    .delete_crypto_cipher_ctx = ngtcp2_crypto_delete_crypto_cipher_ctx_cb,
    .get_path_challenge_data = ngtcp2_crypto_get_path_challenge_data_cb,
    .version_negotiation = ngtcp2_crypto_version_negotiation_cb,
    .recv_stream_data = on_stream_data,
    .acked_stream_data_offset = on_acknowledged,
    .rand = on_random,
    .get_new_connection_id = on_new_cid,
};

/* ---- Beginning and ending ---- */

static ngtcp2_path path_to(const struct connection *connection, const union address *peer)
{
    union address *own = &connection->host->outbox.port->address;
    return (ngtcp2_path){.local = {&own->any, address_size(own)},
                         .remote = {(struct sockaddr *)&peer->any, address_size(peer)}};
}

static struct connection *allocate(const struct connection_options *options,
                                   const union address *peer, ngtcp2_settings *settings,
                                   ngtcp2_transport_params *parameters, uint64_t now)
{
    ngtcp2_settings_default(settings);
    settings->initial_ts = now;
    settings->initial_rtt = 100 * MILLISECOND;
    settings->handshake_timeout = CONNECTION_TIMEOUT;
    settings->max_tx_udp_payload_size = DATAGRAM_SIZE_LIMIT;
    /* Cubic takes every loss for congestion, and gets 0.4 MB/s from 50 ms and 1%. But BBR's model
     * of a path does not fit two processes that take turns on a machine. */
    settings->cc_algo =
        options->host->outbox.port->is_local ? NGTCP2_CC_ALGO_CUBIC : NGTCP2_CC_ALGO_BBR;
    settings->max_stream_window = STREAM_WINDOW_LIMIT;
    settings->ack_thresh = PACKETS_AN_ACKNOWLEDGEMENT;
    ngtcp2_transport_params_default(parameters);
    parameters->initial_max_streams_uni = STREAM_LIMIT;
    parameters->initial_max_stream_data_uni = STREAM_WINDOW;
    /* No shared window, which full lanes could use up. Each stream's own bounds the memory. */
    parameters->initial_max_data = NGTCP2_MAX_VARINT;
    parameters->max_idle_timeout = CONNECTION_TIMEOUT;
    parameters->active_connection_id_limit = 4;

    struct connection *connection = g_new(struct connection, 1);
    *connection = (struct connection){
        .state = {.streams = streams_new(options->lanes, options->packer), .peer = *peer},
        .host = options->host,
        .allocator = {&connection->heap, heap_allocate, heap_release, heap_allocate_zeroed,
                      heap_resize},
        .reference = {quic_of, connection},
        .id = options->id,
        .call_id = options->id,
        .may_write = true,
        .deadline = NEVER,
        .stalled_since = NEVER,
    };
    return connection;
}

/* Frees the connection on failure, which includes having no `quic`. */
static struct connection *attach_tls(struct connection *connection, const struct tls_terms *terms,
                                     uint64_t now)
{
    bool server = connection->server;
    connection->tls = tls_session_new(connection->host->tls, server, terms);
    gnutls_session_t handle = connection->tls != NULL ? tls_session_handle(connection->tls) : NULL;
    if (connection->quic == NULL || handle == NULL ||
        (server ? ngtcp2_crypto_gnutls_configure_server_session(handle)
                : ngtcp2_crypto_gnutls_configure_client_session(handle)) != 0) {
        connection_close(connection, now);
        return NULL;
    }
    gnutls_session_set_ptr(handle, &connection->reference);
    ngtcp2_conn_set_tls_native_handle(connection->quic, handle);
    ngtcp2_conn_set_keep_alive_timeout(connection->quic, CONNECTION_KEEP_ALIVE);
    return connection;
}

struct connection *connection_dial(const struct connection_options *options,
                                   const union address *peer, struct slice card, uint64_t now)
{
    ngtcp2_settings settings;
    ngtcp2_transport_params parameters;
    struct connection *connection = allocate(options, peer, &settings, &parameters, now);
    library_set_token(&settings, card);
    ngtcp2_cid own = make_cid(options->id);
    ngtcp2_cid invented = {.datalen = ID_SIZE};
    tls_random(invented.data, ID_SIZE);
    ngtcp2_path path = path_to(connection, peer);
    if (ngtcp2_conn_client_new(&connection->quic, &invented, &own, &path, NGTCP2_PROTO_VER_V1,
                               &callbacks, &settings, &parameters, &connection->allocator,
                               connection) != 0)
        connection->quic = NULL;
    return attach_tls(connection, &options->terms, now);
}

struct connection *connection_answer(const struct connection_options *options,
                                     const struct packet *call, uint64_t now)
{
    ngtcp2_settings settings;
    ngtcp2_transport_params parameters;
    const union address *peer = &call->datagram->peer;
    struct connection *connection = allocate(options, peer, &settings, &parameters, now);
    connection->server = true;
    connection->call_id = call->id;
    ngtcp2_pkt_hd header = header_of(call);
    ngtcp2_cid own = make_cid(options->id);
    library_set_original_id(&parameters, header.dcid);
    parameters.stateless_reset_token_present =
        make_reset_token(options->host, &own, parameters.stateless_reset_token) == 0;
    ngtcp2_path path = path_to(connection, peer);
    if (ngtcp2_conn_server_new(&connection->quic, &header.scid, &own, &path, header.version,
                               &callbacks, &settings, &parameters, &connection->allocator,
                               connection) != 0)
        connection->quic = NULL;
    return attach_tls(connection, &options->terms, now);
}

void connection_object(struct connection *connection, enum objection objection)
{
    connection->state.ended = true;
    connection->state.objection = objection;
    fail(&connection->state.cause, ERROR_UNAVAILABLE, "this node has refused it");
}

void connection_close(struct connection *connection, uint64_t now)
{
    uint8_t objection = (uint8_t)connection->state.objection;
    if ((connection->state.authenticated || objection != OBJECTION_NONE) &&
        !connection->peer_knows_end) {
        struct outbox *outbox = &connection->host->outbox;
        ngtcp2_ccerr reason;
        ngtcp2_ccerr_default(&reason);
        if (objection != OBJECTION_NONE) {
            reason.error_code = NGTCP2_CONNECTION_REFUSED;
            reason.reason = &objection;
            reason.reasonlen = sizeof objection;
        }
        ngtcp2_ssize size = ngtcp2_conn_write_connection_close(
            connection->quic, NULL, NULL, outbox_space(outbox), DATAGRAM_SIZE_LIMIT, &reason, now);
        if (size > 0)
            outbox_post(outbox, (size_t)size, &connection->state.peer, true, now);
    }
    ngtcp2_conn_del(connection->quic);
    heap_clear(&connection->heap);
    tls_session_free(connection->tls);
    streams_free(connection->state.streams);
    g_free(connection);
}

/* The reason is an objection's number, or else a card. */
static void note_refusal(struct connection_state *state, struct slice reason)
{
    if (reason.size != 1)
        state->refusal = reason;
    else if (reason.bytes[0] < OBJECTION_COUNT)
        state->peer_objection = reason.bytes[0];
}

/* `code` is an error of ngtcp2's. The first cause stays. */
static void end(struct connection *connection, int code)
{
    struct connection_state *state = &connection->state;
    if (state->ended)
        return;
    state->ended = true;
    const char *cause = ngtcp2_strerror(code);
    if (code == NGTCP2_ERR_IDLE_CLOSE) {
        cause = "the peer fell silent";
    } else if (code == NGTCP2_ERR_DRAINING) {
        ngtcp2_ccerr reason = library_close_reason(connection->quic);
        if (reason.error_code == NGTCP2_CONNECTION_REFUSED)
            note_refusal(state, (struct slice){reason.reason, reason.reasonlen});
        connection->peer_knows_end = true;
        cause = "the peer closed it, or has restarted";
    } else if (code == NGTCP2_ERR_CRYPTO && !state->authenticated) {
        state->objection = tls_objection(connection->tls);
    }
    fail(&state->cause, ERROR_UNAVAILABLE, "%s", cause);
}

/* ---- Running ---- */

const struct connection_state *connection_state(const struct connection *connection)
{
    return &connection->state;
}

bool connection_owns(const struct connection *connection, const struct packet *packet)
{
    return packet->id == connection->id ||
           (!packet->established && packet->id == connection->call_id);
}

/* Whether the packet just read needs no answer before QUIET_SPAN. */
static bool may_keep_quiet(const struct connection *connection)
{
    return connection->brought_data && connection->unanswered < QUIET_PACKETS &&
           streams_unsent_total(connection->state.streams) == 0;
}

void connection_receive(struct connection *connection, const struct datagram *datagram,
                        uint64_t now)
{
    struct connection_state *state = &connection->state;
    if (state->ended)
        return;
    /* A server follows a caller whose address changes. A caller keeps to the one that it dialled,
     * even if the answers come from another of the server's. */
    ngtcp2_path path = path_to(connection, connection->server ? &datagram->peer : &state->peer);
    connection->brought_data = false;
    int code =
        ngtcp2_conn_read_pkt(connection->quic, &path, NULL, datagram->bytes, datagram->size, now);
    if (state->authenticated && may_keep_quiet(connection)) {
        connection->unanswered++;
        connection->deadline = MIN(connection->deadline, now + QUIET_SPAN);
    } else {
        connection->may_write = true;
    }
    if (code != 0) {
        end(connection, code);
    } else if (!state->authenticated && ngtcp2_conn_get_handshake_completed(connection->quic)) {
        state->protocol = tls_agreed_protocol(connection->tls);
        state->peer_epoch = tls_peer_epoch(connection->tls);
        state->authenticated = state->protocol != 0;
        state->is_private = state->authenticated && connection->server;
        state->peer_id = load_u64(ngtcp2_conn_get_dcid(connection->quic)->data);
        if (!state->authenticated)
            end(connection, NGTCP2_ERR_CRYPTO);
    }
}

static void grant(void *self, size_t stream, uint64_t size)
{
    struct connection *connection = self;
    connection->may_write |= connection->unanswered == 0;
    ngtcp2_conn_extend_max_stream_offset(connection->quic, stream_id(stream, !connection->server),
                                         size);
}

static void open_streams(struct connection *connection)
{
    while (connection->opened_streams < streams_count(connection->state.streams)) {
        int64_t opened;
        int code = ngtcp2_conn_open_uni_stream(connection->quic, &opened, NULL);
        if (code != 0) {
            end(connection, code);
            return;
        }
        connection->opened_streams++;
        connection->may_write = true;
    }
}

/* Offers a stream's unsent bytes to the packet. NGTCP2_ERR_WRITE_MORE means that it has room left.
 */
static ngtcp2_ssize offer(struct connection *connection, size_t stream, ngtcp2_path *path,
                          uint8_t *space, uint64_t now)
{
    struct streams *streams = connection->state.streams;
    struct slice parts[PART_LIMIT];
    size_t count;
    while ((count = streams_unsent(streams, stream, DATAGRAM_SIZE_LIMIT, parts, PART_LIMIT)) > 0) {
        ngtcp2_vec vectors[PART_LIMIT];
        for (size_t index = 0; index < count; index++)
            vectors[index] = (ngtcp2_vec){(uint8_t *)parts[index].bytes, parts[index].size};
        ngtcp2_ssize taken = -1;
        ngtcp2_ssize size =
            ngtcp2_conn_writev_stream(connection->quic, path, NULL, space, DATAGRAM_SIZE_LIMIT,
                                      &taken, NGTCP2_WRITE_STREAM_FLAG_MORE,
                                      stream_id(stream, connection->server), vectors, count, now);
        if (taken > 0) {
            streams_sent(streams, stream, (size_t)taken);
            connection->turn = stream + 1;
        }
        if (size != NGTCP2_ERR_WRITE_MORE && size != NGTCP2_ERR_STREAM_DATA_BLOCKED)
            return size;
        if (taken <= 0)
            break;
    }
    return NGTCP2_ERR_WRITE_MORE;
}

/* Streams take turns, packet by packet. Returns whether it wrote one. */
static bool write_packet(struct connection *connection, bool alone, uint64_t now)
{
    struct outbox *outbox = &connection->host->outbox;
    uint8_t *space = outbox_space(outbox);
    ngtcp2_path_storage storage;
    ngtcp2_path_storage_zero(&storage);
    size_t count = connection->opened_streams;
    size_t first = connection->turn;
    ngtcp2_ssize size = NGTCP2_ERR_WRITE_MORE;
    for (size_t step = 0; step < count && size == NGTCP2_ERR_WRITE_MORE; step++)
        size = offer(connection, (first + step) % count, &storage.path, space, now);
    if (size == NGTCP2_ERR_WRITE_MORE)
        size = ngtcp2_conn_write_pkt(connection->quic, &storage.path, NULL, space,
                                     DATAGRAM_SIZE_LIMIT, now);
    if (size < 0)
        end(connection, (int)size);
    if (size <= 0)
        return false;
    memcpy(&connection->state.peer, storage.path.remote.addr, storage.path.remote.addrlen);
    connection->state.bytes_sent += (size_t)size;
    connection->state.is_private = connection->state.authenticated;
    outbox_post(outbox, (size_t)size, &connection->state.peer, alone, now);
    return true;
}

/* ngtcp2 times each burst from the moment that it is given, and lets the next go a millisecond
 * early. Given the present, it would not pace at all once a burst takes less than that. */
static void pace(struct connection *connection, uint64_t size, double rate, uint64_t now)
{
    connection->paced_until = MAX(connection->paced_until, now);
    ngtcp2_conn_update_pkt_tx_time(connection->quic, connection->paced_until);
    if (rate > 0)
        connection->paced_until =
            MIN(connection->paced_until + (uint64_t)((double)size / rate), now + PACING_SPAN_LIMIT);
}

static bool is_held_by_window(const struct connection *connection, uint64_t now)
{
    return connection->host->outbox.port->is_local && now - connection->last_sent < HELD_SPAN &&
           ngtcp2_conn_get_cwnd_left(connection->quic) == 0;
}

static unsigned write_burst(struct connection *connection, bool alone, uint64_t now)
{
    struct connection_state *state = &connection->state;
    bool had_unsent = streams_unsent_total(state->streams) > 0;
    uint64_t sent_before = state->bytes_sent;
    unsigned count = 0;
    while (count < PORT_BURST_LIMIT && write_packet(connection, alone, now)) {
        count++;
        /* The last message need not wait for the finding that nothing follows it. */
        if (had_unsent && streams_unsent_total(state->streams) == 0)
            outbox_flush(&connection->host->outbox, now);
    }
    if (state->ended)
        return count;
    struct path_estimate estimate = library_estimate(connection->quic);
    pace(connection, state->bytes_sent - sent_before, estimate.pacing_rate, now);
    connection->unanswered = 0;
    connection->may_write = count == PORT_BURST_LIMIT;
    connection->last_sent = count > 0 ? now : connection->last_sent;
    connection->deadline = ngtcp2_conn_get_expiry(connection->quic);
    if (is_held_by_window(connection, now))
        connection->deadline = MIN(connection->deadline, now + HELD_SLEEP);
    if (streams_in_flight(state->streams) > 0)
        connection->stalled_since = MIN(connection->stalled_since, now);
    state->round_trip = estimate.round_trip;
    state->packet_size = ngtcp2_conn_get_path_max_tx_udp_payload_size(connection->quic);
    return count;
}

static void run_timers(struct connection *connection, uint64_t now)
{
    int code = ngtcp2_conn_handle_expiry(connection->quic, now);
    connection->may_write = true;
    if (code != 0) {
        end(connection, code);
    } else if (now > connection->stalled_since && now - connection->stalled_since > STALL_TIMEOUT) {
        connection->state.ended = true;
        fail(&connection->state.cause, ERROR_UNAVAILABLE, "large packets no longer get through");
    } else if (connection->heap.size >
               HEAP_LIMIT + connection->opened_streams * HEAP_LIMIT_PER_STREAM) {
        connection->state.ended = true;
        fail(&connection->state.cause, ERROR_UNAVAILABLE, "it was renewed to give back memory");
    }
}

unsigned connection_poll(struct connection *connection, bool alone, uint64_t now)
{
    struct connection_state *state = &connection->state;
    if (!state->ended && state->authenticated && tls_has_lapsed(connection->tls))
        connection_object(connection, OBJECTION_LAPSED);
    if (!state->ended && now >= connection->deadline)
        run_timers(connection, now);
    if (!state->ended)
        open_streams(connection);
    if (state->ended)
        return 0;
    unsigned work = streams_collect(state->streams);
    connection->may_write |= work > 0;
    state->ended = !streams_deliver(state->streams, grant, connection, &work, &state->cause);
    if (!state->ended && connection->may_write)
        work += write_burst(connection, alone, now);
    return work;
}

uint64_t connection_deadline(const struct connection *connection)
{
    return connection->deadline;
}

size_t connection_probe(struct connection *connection)
{
    connection->may_write = true;
    return streams_probe(connection->state.streams);
}
