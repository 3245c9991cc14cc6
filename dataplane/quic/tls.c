#include "dataplane/quic/tls.h"

#include <assert.h>
#include <glib.h>
#include <gnutls/crypto.h>

/* QUIC forbids the compatibility mode. Only suites on SHA-256 go with a pre-shared key. */
#define PRIORITIES(exchanges)                                                \
    "NONE:+VERS-TLS1.3:+AES-128-GCM:+CHACHA20-POLY1305:+AEAD:" exchanges ":" \
    "+GROUP-X25519:+GROUP-SECP256R1:+SIGN-ALL:%DISABLE_TLS13_COMPAT_MODE"

enum {
    EXTENSION_TYPE = 0xFF54 /* Of those for private use. */
};

static const char product[] = "tailrace";

struct tls {
    gnutls_priority_t priorities;
    gnutls_psk_client_credentials_t client;
    gnutls_psk_server_credentials_t server;
    struct credentials *credentials;
    struct credentials_view view;
    time_t date;
    uint32_t newest_protocol;
    unsigned name_count;
    gnutls_datum_t names[PROTOCOL_COUNT_LIMIT]; /* As "tailrace/2", from the newest down. */
};

struct tls_session {
    const struct tls *tls;
    gnutls_session_t handle;
    struct tls_terms terms;
    bool server;
    bool has_same_card; /* The caller sent the digest of the card that arrived. */
    uint32_t peer_epoch;
    struct identity *identity; /* GnuTLS borrows it. NULL with a pre-shared key. */
    uint64_t edition;          /* Of the credentials that the ruling is by; 0 before any. */
    struct ruling ruling;
};

/* The handle's own pointer belongs to the QUIC library, so ours rides in the pointer of the session
 * cache, which is otherwise unused. */
static struct tls_session *session_of(gnutls_session_t handle)
{
    return gnutls_db_get_ptr(handle);
}

/* ---- Pre-shared keys ---- */

static int give_key(gnutls_session_t handle, gnutls_datum_t *copy)
{
    const struct key *key = &session_of(handle)->terms.key;
    *copy = (gnutls_datum_t){gnutls_malloc(KEY_SIZE), KEY_SIZE};
    if (copy->data == NULL)
        return -1;
    memcpy(copy->data, key->bytes, KEY_SIZE);
    return 0;
}

static int give_client_key(gnutls_session_t handle, char **identity, gnutls_datum_t *key)
{
    *identity = gnutls_strdup(product);
    return *identity != NULL ? give_key(handle, key) : -1;
}

static int give_server_key(gnutls_session_t handle, const char *identity, gnutls_datum_t *key)
{
    (void)identity;
    return give_key(handle, key);
}

/* ---- Certificates ---- */

static void judge_peer(struct tls_session *session)
{
    struct chain chain = {0};
    chain.certificates = gnutls_certificate_get_peers(session->handle, &chain.count);
    session->edition = session->tls->view.edition;
    session->ruling = trust_judge(session->tls->view.trust, chain, session->terms.peer);
}

/* GnuTLS has checked that the peer holds the certificate's key, and nothing else. */
static int verify_peer(gnutls_session_t handle)
{
    struct tls_session *session = session_of(handle);
    judge_peer(session);
    if (session->ruling.objection == OBJECTION_NONE && session->server && !session->has_same_card)
        session->ruling.objection = OBJECTION_ALTERED_CARD;
    return session->ruling.objection == OBJECTION_NONE ? 0 : GNUTLS_E_CERTIFICATE_ERROR;
}

bool tls_refresh(struct tls *tls)
{
    tls->date = time(NULL);
    return credentials_update_view(tls->credentials, &tls->view);
}

const struct key *tls_secret(const struct tls *tls)
{
    return identity_secret(tls->view.identity);
}

enum objection tls_objection(const struct tls_session *session)
{
    if (session->identity == NULL)
        return OBJECTION_NONE;
    return session->ruling.objection != OBJECTION_NONE ? session->ruling.objection
                                                       : OBJECTION_UNUSABLE;
}

bool tls_has_lapsed(struct tls_session *session)
{
    const struct tls *tls = session->tls;
    if (session->identity != NULL &&
        (session->edition != tls->view.edition || tls->date > session->ruling.holds_until))
        judge_peer(session);
    return session->ruling.objection != OBJECTION_NONE;
}

/* ---- Our extension. A later release may append to either message. ---- */

static int send_extension(gnutls_session_t handle, gnutls_buffer_t message)
{
    const struct tls_session *session = session_of(handle);
    uint8_t epoch[sizeof session->terms.epoch];
    store_u32(epoch, session->terms.epoch);
    struct slice bytes = session->server
                             ? (struct slice){epoch, sizeof epoch}
                             : (struct slice){session->terms.card_digest.bytes, KEY_SIZE};
    int code = gnutls_buffer_append_data(message, bytes.bytes, bytes.size);
    return code < 0 ? code : (int)bytes.size;
}

static int receive_extension(gnutls_session_t handle, const unsigned char *bytes, size_t size)
{
    struct tls_session *session = session_of(handle);
    struct reader reader = reader_of((struct slice){bytes, size});
    if (session->server)
        session->has_same_card =
            slice_equal(read_slice(&reader, KEY_SIZE),
                        (struct slice){session->terms.card_digest.bytes, KEY_SIZE});
    else
        session->peer_epoch = read_u32(&reader);
    return 0;
}

uint32_t tls_peer_epoch(const struct tls_session *session)
{
    return session->peer_epoch;
}

/* ---- Beginning and ending ---- */

static void name_protocols(struct tls *tls, struct version_range protocols)
{
    assert(protocols.oldest > 0 && protocols.newest - protocols.oldest < PROTOCOL_COUNT_LIMIT);
    tls->newest_protocol = protocols.newest;
    for (uint32_t version = protocols.newest; version >= protocols.oldest; version--) {
        char *name = g_strdup_printf("%s/%u", product, version);
        tls->names[tls->name_count++] =
            (gnutls_datum_t){(unsigned char *)name, (unsigned)strlen(name)};
    }
}

struct tls *tls_new(struct version_range protocols, struct credentials *credentials,
                    struct error *error)
{
    const char *priorities =
        credentials != NULL ? PRIORITIES("+ECDHE-ECDSA:+ECDHE-RSA") : PRIORITIES("+ECDHE-PSK");
    struct tls *tls = g_new0(struct tls, 1);
    tls->credentials = credentials;
    name_protocols(tls, protocols);
    int code = gnutls_priority_init(&tls->priorities, priorities, NULL);
    if (code == 0)
        code = gnutls_psk_allocate_client_credentials(&tls->client);
    if (code == 0)
        code = gnutls_psk_allocate_server_credentials(&tls->server);
    if (code != 0) {
        fail(error, ERROR_OPERATOR,
             "cannot set up TLS 1.3: %s; allow %s and AES-128-GCM in /etc/gnutls/config",
             gnutls_strerror(code), credentials != NULL ? "ECDHE" : "ECDHE-PSK");
        tls_free(tls);
        return NULL;
    }
    gnutls_psk_set_client_credentials_function(tls->client, give_client_key);
    gnutls_psk_set_server_credentials_function(tls->server, give_server_key);
    return tls;
}

void tls_free(struct tls *tls)
{
    if (tls->priorities != NULL)
        gnutls_priority_deinit(tls->priorities);
    if (tls->client != NULL)
        gnutls_psk_free_client_credentials(tls->client);
    if (tls->server != NULL)
        gnutls_psk_free_server_credentials(tls->server);
    for (unsigned index = 0; index < tls->name_count; index++)
        g_free(tls->names[index].data);
    credentials_clear_view(&tls->view);
    g_free(tls);
}

static int set_credentials(struct tls_session *session)
{
    const struct tls *tls = session->tls;
    if (tls->credentials == NULL)
        return gnutls_credentials_set(session->handle, GNUTLS_CRD_PSK,
                                      session->server ? (void *)tls->server : (void *)tls->client);
    session->identity = identity_retain(tls->view.identity);
    gnutls_session_set_verify_function(session->handle, verify_peer);
    if (session->server)
        gnutls_certificate_server_set_request(session->handle, GNUTLS_CERT_REQUIRE);
    return gnutls_credentials_set(session->handle, GNUTLS_CRD_CERTIFICATE,
                                  identity_for_sessions(session->identity));
}

struct tls_session *tls_session_new(const struct tls *tls, bool server,
                                    const struct tls_terms *terms)
{
    unsigned flags = GNUTLS_NO_END_OF_EARLY_DATA | GNUTLS_NO_TICKETS | GNUTLS_KEY_SHARE_TOP;
    gnutls_session_t handle;
    if (gnutls_init(&handle, flags | (server ? GNUTLS_SERVER : GNUTLS_CLIENT)) != 0)
        return NULL;
    struct tls_session *session = g_new(struct tls_session, 1);
    *session =
        (struct tls_session){.tls = tls, .handle = handle, .terms = *terms, .server = server};
    gnutls_db_set_ptr(handle, session);
    if (gnutls_priority_set(handle, tls->priorities) == 0 && set_credentials(session) == 0 &&
        gnutls_session_ext_register(handle, product, EXTENSION_TYPE, GNUTLS_EXT_TLS,
                                    receive_extension, send_extension, NULL, NULL, NULL,
                                    GNUTLS_EXT_FLAG_TLS | GNUTLS_EXT_FLAG_CLIENT_HELLO |
                                        GNUTLS_EXT_FLAG_EE) == 0 &&
        gnutls_alpn_set_protocols(handle, tls->names, tls->name_count,
                                  GNUTLS_ALPN_MANDATORY | GNUTLS_ALPN_SERVER_PRECEDENCE) == 0)
        return session;
    tls_session_free(session);
    return NULL;
}

void tls_session_free(struct tls_session *session)
{
    if (session == NULL)
        return;
    gnutls_deinit(session->handle);
    identity_release(session->identity);
    explicit_bzero(&session->terms.key, sizeof session->terms.key);
    g_free(session);
}

gnutls_session_t tls_session_handle(const struct tls_session *session)
{
    return session->handle;
}

uint32_t tls_agreed_protocol(const struct tls_session *session)
{
    const struct tls *tls = session->tls;
    bool is_proved = session->identity == NULL ||
                     (session->edition != 0 && session->ruling.objection == OBJECTION_NONE);
    gnutls_datum_t chosen;
    if (!is_proved || gnutls_alpn_get_selected_protocol(session->handle, &chosen) != 0)
        return 0;
    for (unsigned index = 0; index < tls->name_count; index++) {
        if (slice_equal((struct slice){chosen.data, chosen.size},
                        (struct slice){tls->names[index].data, tls->names[index].size}))
            return tls->newest_protocol - index;
    }
    return 0;
}

void tls_random(void *bytes, size_t size)
{
    int code = gnutls_rnd(GNUTLS_RND_RANDOM, bytes, size);
    if (code != 0)
        g_error("cannot get random bytes: %s; allow getrandom(2)", gnutls_strerror(code));
}
