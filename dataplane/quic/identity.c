#include "dataplane/quic/identity.h"

#include <glib.h>
#include <gnutls/x509.h>
#include <stdatomic.h>

enum {
    /* It crosses in each handshake, which a lossy path must finish in three seconds. */
    CHAIN_SIZE_LIMIT = 16 << 10
};

struct identity {
    atomic_uint references;
    gnutls_certificate_credentials_t credentials;
    gnutls_datum_t chain[CHAIN_LIMIT + 1]; /* Borrowed from the credentials. */
    unsigned count;
    time_t expiry;
    struct key secret;
};

static bool take_pair(struct identity *identity, const struct pem *certificate,
                      const struct pem *private_key, struct error *error)
{
    int code = gnutls_certificate_allocate_credentials(&identity->credentials);
    if (code == 0)
        code = gnutls_certificate_set_x509_key_mem(identity->credentials, &certificate->text,
                                                   &private_key->text, GNUTLS_X509_FMT_PEM);
    if (code == GNUTLS_E_CERTIFICATE_KEY_MISMATCH)
        return fail(error, ERROR_OPERATOR,
                    "`private_key` %s does not belong to `certificate` %s; install the two that "
                    "were made together",
                    private_key->path, certificate->path);
    return code >= 0 ||
           fail(error, ERROR_OPERATOR,
                "cannot use `certificate` %s with `private_key` %s (%s); the first must begin with "
                "the node's certificate, and the second hold its key, with no passphrase",
                certificate->path, private_key->path, gnutls_strerror(code));
}

static time_t expiry_of(const gnutls_datum_t *bytes)
{
    gnutls_x509_crt_t certificate;
    if (gnutls_x509_crt_init(&certificate) != 0)
        return 0;
    time_t expiry = gnutls_x509_crt_import(certificate, bytes, GNUTLS_X509_FMT_DER) == 0
                        ? gnutls_x509_crt_get_expiration_time(certificate)
                        : 0;
    gnutls_x509_crt_deinit(certificate);
    return expiry;
}

static bool take_chain(struct identity *identity, const char *path, struct error *error)
{
    size_t size = 0;
    identity->expiry = G_MAXLONG;
    for (gnutls_datum_t *next = identity->chain;
         identity->count <= CHAIN_LIMIT &&
         gnutls_certificate_get_crt_raw(identity->credentials, 0, identity->count, next) == 0;
         next++, identity->count++) {
        time_t expiry = expiry_of(next);
        identity->expiry = MIN(identity->expiry, expiry);
        size += next->size;
    }
    return (identity->count <= CHAIN_LIMIT && size <= CHAIN_SIZE_LIMIT) ||
           fail(error, ERROR_OPERATOR,
                "`certificate` %s has more than %d certificates or %d KB; keep the node's own, and "
                "those of the CAs between it and `authority`",
                path, CHAIN_LIMIT, CHAIN_SIZE_LIMIT >> 10);
}

struct identity *identity_new(const struct pem *certificate, const struct pem *private_key,
                              struct error *error)
{
    if (!pem_check(certificate, error) || !pem_check(private_key, error))
        return NULL;
    struct identity *identity = g_new0(struct identity, 1);
    atomic_init(&identity->references, 1);
    identity->secret = key_derive(&(struct key){0}, "private key",
                                  (struct slice){private_key->text.data, private_key->text.size});
    if (take_pair(identity, certificate, private_key, error) &&
        take_chain(identity, certificate->path, error))
        return identity;
    identity_release(identity);
    return NULL;
}

struct identity *identity_retain(struct identity *identity)
{
    atomic_fetch_add(&identity->references, 1);
    return identity;
}

void identity_release(struct identity *identity)
{
    if (identity == NULL || atomic_fetch_sub(&identity->references, 1) > 1)
        return;
    if (identity->credentials != NULL)
        gnutls_certificate_free_credentials(identity->credentials);
    explicit_bzero(&identity->secret, sizeof identity->secret);
    g_free(identity);
}

gnutls_certificate_credentials_t identity_for_sessions(const struct identity *identity)
{
    return identity->credentials;
}

struct chain identity_chain(const struct identity *identity)
{
    return (struct chain){identity->chain, identity->count};
}

const struct key *identity_secret(const struct identity *identity)
{
    return &identity->secret;
}

time_t identity_expiry(const struct identity *identity)
{
    return identity->expiry;
}
