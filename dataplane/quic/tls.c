#include "dataplane/quic/tls.h"

#include <assert.h>
#include <glib.h>
#include <gnutls/crypto.h>

/* QUIC forbids the compatibility mode. Only suites on SHA-256 go with a pre-shared key. */
static const char priorities[] = "NONE:+VERS-TLS1.3:+AES-128-GCM:+CHACHA20-POLY1305:+AEAD:"
                                 "+ECDHE-PSK:+GROUP-X25519:+GROUP-SECP256R1:+SIGN-ALL:"
                                 "%DISABLE_TLS13_COMPAT_MODE";
static const char product[] = "tailrace";

struct tls {
    gnutls_priority_t priorities;
    gnutls_psk_client_credentials_t client;
    gnutls_psk_server_credentials_t server;
    uint32_t newest_protocol;
    unsigned name_count;
    gnutls_datum_t names[PROTOCOL_COUNT_LIMIT]; /* As "tailrace/2", from the newest down. */
};

/* The session's own pointer belongs to the QUIC library, so the key rides in the pointer of the
 * session cache, which is otherwise unused. */
static int give_key(gnutls_session_t session, gnutls_datum_t *copy)
{
    const struct key *key = gnutls_db_get_ptr(session);
    *copy = (gnutls_datum_t){gnutls_malloc(KEY_SIZE), KEY_SIZE};
    if (copy->data == NULL)
        return -1;
    memcpy(copy->data, key->bytes, KEY_SIZE);
    return 0;
}

static int give_client_key(gnutls_session_t session, char **identity, gnutls_datum_t *key)
{
    *identity = gnutls_strdup(product);
    return *identity != NULL ? give_key(session, key) : -1;
}

static int give_server_key(gnutls_session_t session, const char *identity, gnutls_datum_t *key)
{
    (void)identity;
    return give_key(session, key);
}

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

struct tls *tls_new(struct version_range protocols, struct error *error)
{
    struct tls *tls = g_new0(struct tls, 1);
    name_protocols(tls, protocols);
    int code = gnutls_priority_init(&tls->priorities, priorities, NULL);
    if (code == 0)
        code = gnutls_psk_allocate_client_credentials(&tls->client);
    if (code == 0)
        code = gnutls_psk_allocate_server_credentials(&tls->server);
    if (code != 0) {
        fail(error, ERROR_OPERATOR,
             "cannot set up TLS 1.3: %s; allow ECDHE-PSK and AES-128-GCM in /etc/gnutls/config",
             gnutls_strerror(code));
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
    g_free(tls);
}

gnutls_session_t tls_session_new(const struct tls *tls, bool server, struct key *key)
{
    unsigned flags = GNUTLS_NO_END_OF_EARLY_DATA | GNUTLS_NO_TICKETS | GNUTLS_KEY_SHARE_TOP;
    gnutls_session_t session;
    if (gnutls_init(&session, flags | (server ? GNUTLS_SERVER : GNUTLS_CLIENT)) != 0)
        return NULL;
    gnutls_db_set_ptr(session, key);
    void *credentials = server ? (void *)tls->server : (void *)tls->client;
    if (gnutls_priority_set(session, tls->priorities) == 0 &&
        gnutls_credentials_set(session, GNUTLS_CRD_PSK, credentials) == 0 &&
        gnutls_alpn_set_protocols(session, tls->names, tls->name_count,
                                  GNUTLS_ALPN_MANDATORY | GNUTLS_ALPN_SERVER_PRECEDENCE) == 0)
        return session;
    gnutls_deinit(session);
    return NULL;
}

uint32_t tls_agreed_protocol(const struct tls *tls, gnutls_session_t session)
{
    gnutls_datum_t chosen;
    if (gnutls_alpn_get_selected_protocol(session, &chosen) != 0)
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
