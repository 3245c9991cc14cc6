/* GnuTLS verifies the chain. Revocation is looked up here, since GnuTLS walks a whole CRL for each
 * certificate, and takes two CAs of one name for the same. */
#include "dataplane/quic/trust.h"

#include <glib.h>
#include <gnutls/x509.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

#include "dataplane/base/counted_bytes.h"

enum {
    KEY_ID_SIZE = 32,
    SERIAL_SIZE_LIMIT = 64,
    NAME_SIZE_LIMIT = 256,
    VERIFY_FLAGS =
        GNUTLS_VERIFY_DO_NOT_ALLOW_X509_V1_CA_CRT | GNUTLS_PROFILE_TO_VFLAGS(GNUTLS_PROFILE_MEDIUM),
};

struct trust {
    atomic_uint references;
    char *bundle; /* The text that the authorities are from. */
    gnutls_x509_crt_t *authorities;
    unsigned authority_count;
    gnutls_x509_trust_list_t list; /* Borrows the authorities. */
    GHashTable *revoked;           /* A set of GBytes, from `revocation_of`. */
};

/* ---- Making one ---- */

static struct trust *allocate(void)
{
    struct trust *trust = g_new0(struct trust, 1);
    atomic_init(&trust->references, 1);
    trust->revoked = bytes_set_new();
    if (gnutls_x509_trust_list_init(&trust->list, 0) != 0)
        g_error("out of memory");
    return trust;
}

struct trust *trust_retain(struct trust *trust)
{
    atomic_fetch_add(&trust->references, 1);
    return trust;
}

static void drop_authorities(struct trust *trust)
{
    while (trust->authority_count > 0)
        gnutls_x509_crt_deinit(trust->authorities[--trust->authority_count]);
    gnutls_free(trust->authorities);
    trust->authorities = NULL;
}

void trust_release(struct trust *trust)
{
    if (trust == NULL || atomic_fetch_sub(&trust->references, 1) > 1)
        return;
    gnutls_x509_trust_list_deinit(trust->list, 0);
    drop_authorities(trust);
    g_hash_table_unref(trust->revoked);
    g_free(trust->bundle);
    g_free(trust);
}

static bool is_authority(gnutls_x509_crt_t certificate)
{
    return gnutls_x509_crt_get_ca_status(certificate, NULL) > 0;
}

/* Leaves the trust as it was on failure. */
static bool take_bundle(struct trust *trust, const char *text, const char *path,
                        struct error *error)
{
    gnutls_x509_crt_t *authorities = NULL;
    unsigned count = 0;
    int code = gnutls_x509_crt_list_import2(
        &authorities, &count, &(gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)},
        GNUTLS_X509_FMT_PEM, 0);
    if (code < 0)
        return fail(error, ERROR_OPERATOR,
                    "`authority` %s is not a list of certificates (%s); put those of the CAs there",
                    path, gnutls_strerror(code));
    trust->authorities = authorities;
    trust->authority_count = count;
    for (unsigned index = 0; index < count; index++) {
        if (is_authority(authorities[index]))
            continue;
        drop_authorities(trust);
        return fail(error, ERROR_OPERATOR,
                    "certificate %u in `authority` %s is not a CA's; keep only those with "
                    "basicConstraints CA:TRUE there",
                    index + 1, path);
    }
    gnutls_x509_trust_list_add_cas(trust->list, authorities, count, 0);
    trust->bundle = g_strdup(text);
    return true;
}

static bool take_authorities(struct trust *trust, const struct pem *pem, struct error *error)
{
    return pem_check(pem, error) &&
           take_bundle(trust, (const char *)pem->text.data, pem->path, error);
}

/* A serial number means something only together with the key that issued it. */
struct serial {
    uint8_t issuer[KEY_ID_SIZE];
    uint8_t number[SERIAL_SIZE_LIMIT];
    size_t size; /* Of the number. */
};

static struct serial serial_under(gnutls_x509_crt_t authority)
{
    struct serial serial = {.size = SERIAL_SIZE_LIMIT};
    size_t size = sizeof serial.issuer;
    gnutls_x509_crt_get_key_id(authority, GNUTLS_KEYID_USE_SHA256, serial.issuer, &size);
    return serial;
}

static GBytes *revocation_of(const struct serial *serial)
{
    return g_bytes_new(serial, offsetof(struct serial, number) + serial->size);
}

/* A CRL's own dates do not count: what it revokes stays revoked, though its successor is late. */
static gnutls_x509_crt_t find_signer(const struct trust *trust, gnutls_x509_crl_t list)
{
    const unsigned dates =
        GNUTLS_CERT_REVOCATION_DATA_SUPERSEDED | GNUTLS_CERT_REVOCATION_DATA_ISSUED_IN_FUTURE;
    for (unsigned index = 0; index < trust->authority_count; index++) {
        unsigned status = 0;
        if (gnutls_x509_crl_verify(list, &trust->authorities[index], 1, 0, &status) < 0)
            continue;
        if (status == 0 || ((status & dates) != 0 && (status & ~dates) == GNUTLS_CERT_INVALID))
            return trust->authorities[index];
    }
    return NULL;
}

/* Returns what is wrong with it, or NULL. */
static const char *take_list(struct trust *trust, gnutls_x509_crl_t list)
{
    gnutls_x509_crt_t signer = find_signer(trust, list);
    if (signer == NULL)
        return "was signed by no CA in `authority`; add its CA there, or remove the CRL";
    struct serial serial = serial_under(signer);
    gnutls_x509_crl_iter_t place = NULL;
    int code;
    while ((code = gnutls_x509_crl_iter_crt_serial(list, &place, serial.number, &serial.size,
                                                   NULL)) == 0) {
        g_hash_table_add(trust->revoked, revocation_of(&serial));
        serial.size = SERIAL_SIZE_LIMIT;
    }
    gnutls_x509_crl_iter_deinit(place);
    return code == GNUTLS_E_REQUESTED_DATA_NOT_AVAILABLE
               ? NULL
               : "has a serial number that cannot be read; make it again";
}

/* Takes the sound CRLs even if it fails. */
static bool take_revocations(struct trust *trust, const struct pem *pem, struct error *error)
{
    if (pem->path == NULL)
        return true;
    if (!pem_check(pem, error))
        return false;
    gnutls_x509_crl_t *lists = NULL;
    unsigned count = 0;
    int code = gnutls_x509_crl_list_import2(&lists, &count, &pem->text, GNUTLS_X509_FMT_PEM, 0);
    if (code < 0)
        return fail(error, ERROR_OPERATOR,
                    "`revoked` %s is not a list of CRLs (%s); make one with `openssl ca -gencrl`",
                    pem->path, gnutls_strerror(code));
    bool is_sound = true;
    for (unsigned index = 0; index < count; index++) {
        const char *fault = take_list(trust, lists[index]);
        if (fault != NULL && is_sound)
            is_sound = fail(error, ERROR_OPERATOR, "CRL %u in `revoked` %s %s", index + 1,
                            pem->path, fault);
        gnutls_x509_crl_deinit(lists[index]);
    }
    gnutls_free(lists);
    return is_sound;
}

struct trust *trust_new(const struct pem *authority, const struct pem *revoked, struct error *error)
{
    struct trust *trust = allocate();
    if (take_authorities(trust, authority, error) && take_revocations(trust, revoked, error))
        return trust;
    trust_release(trust);
    return NULL;
}

static void keep_revocation(void *revocation, void *unused, void *set)
{
    (void)unused;
    g_hash_table_add(set, g_bytes_ref(revocation));
}

struct trust *trust_renew(const struct trust *earlier, const struct pem *authority,
                          const struct pem *revoked, struct error *error)
{
    struct trust *trust = allocate();
    struct error second;
    error->kind = ERROR_NONE;
    bool is_sound = take_authorities(trust, authority, error);
    if (!is_sound)
        take_bundle(trust, earlier->bundle, authority->path, &second);
    if (!take_revocations(trust, revoked, is_sound ? error : &second))
        g_hash_table_foreach(earlier->revoked, keep_revocation, trust->revoked);
    return trust;
}

/* ---- Judging ---- */

/* An intermediate CA in the bundle ends a chain, so the CAs above it are asked here. */
static bool is_revoked(const struct trust *trust, gnutls_x509_crt_t certificate, unsigned depth)
{
    for (unsigned index = 0; depth < CHAIN_LIMIT && index < trust->authority_count; index++) {
        gnutls_x509_crt_t authority = trust->authorities[index];
        if (!gnutls_x509_crt_check_issuer(certificate, authority))
            continue;
        struct serial serial = serial_under(authority);
        if (gnutls_x509_crt_get_serial(certificate, serial.number, &serial.size) != 0)
            return true;
        g_autoptr(GBytes) revocation = revocation_of(&serial);
        if (g_hash_table_contains(trust->revoked, revocation) ||
            (!gnutls_x509_crt_check_issuer(authority, authority) &&
             is_revoked(trust, authority, depth + 1)))
            return true;
    }
    return false;
}

static bool is_name(const char *name, size_t size, const char *node)
{
    return size == strlen(node) && g_ascii_strncasecmp(name, node, size) == 0;
}

/* GnuTLS's own check would let a wildcard stand for every node. */
static bool names(gnutls_x509_crt_t certificate, const char *node)
{
    char name[NAME_SIZE_LIMIT];
    bool has_dns_name = false;
    for (unsigned index = 0;; index++) {
        size_t size = sizeof name;
        unsigned type = 0;
        int code =
            gnutls_x509_crt_get_subject_alt_name2(certificate, index, name, &size, &type, NULL);
        if (code == GNUTLS_E_REQUESTED_DATA_NOT_AVAILABLE)
            break;
        if (code < 0 && code != GNUTLS_E_SHORT_MEMORY_BUFFER)
            return false;
        has_dns_name |= type == GNUTLS_SAN_DNSNAME;
        if (code == GNUTLS_SAN_DNSNAME && is_name(name, size, node))
            return true;
    }
    size_t size = sizeof name;
    return !has_dns_name &&
           gnutls_x509_crt_get_dn_by_oid(certificate, GNUTLS_OID_X520_COMMON_NAME, 0, 0, name,
                                         &size) == 0 &&
           is_name(name, size, node);
}

static bool allows(gnutls_x509_crt_t certificate, const char *purpose)
{
    for (unsigned index = 0;; index++) {
        char listed[NAME_SIZE_LIMIT];
        size_t size = sizeof listed;
        int code = gnutls_x509_crt_get_key_purpose_oid(certificate, index, listed, &size, NULL);
        if (code < 0)
            return index == 0 && code == GNUTLS_E_REQUESTED_DATA_NOT_AVAILABLE;
        if (strcmp(listed, purpose) == 0 || strcmp(listed, GNUTLS_KP_ANY) == 0)
            return true;
    }
}

/* Either end may be the caller, so one that allows a single role would work only by chance. */
static bool is_fit(gnutls_x509_crt_t certificate)
{
    unsigned usage = 0;
    return (gnutls_x509_crt_get_key_usage(certificate, &usage, NULL) < 0 ||
            (usage & GNUTLS_KEY_DIGITAL_SIGNATURE) != 0) &&
           allows(certificate, GNUTLS_KP_TLS_WWW_SERVER) &&
           allows(certificate, GNUTLS_KP_TLS_WWW_CLIENT);
}

static enum objection verify(const struct trust *trust, gnutls_x509_crt_t *chain, unsigned count)
{
    unsigned status = 0;
    if (gnutls_x509_trust_list_verify_crt(trust->list, chain, count, VERIFY_FLAGS, &status, NULL) <
        0)
        return OBJECTION_UNUSABLE;
    if (status == 0)
        return OBJECTION_NONE;
    if ((status & (GNUTLS_CERT_SIGNER_NOT_FOUND | GNUTLS_CERT_SIGNER_NOT_CA)) != 0)
        return OBJECTION_UNTRUSTED;
    if ((status & GNUTLS_CERT_INSECURE_ALGORITHM) != 0)
        return OBJECTION_WEAK;
    if ((status & GNUTLS_CERT_EXPIRED) != 0)
        return OBJECTION_EXPIRED;
    return (status & GNUTLS_CERT_NOT_ACTIVATED) != 0 ? OBJECTION_PREMATURE : OBJECTION_UNTRUSTED;
}

static enum objection object_to(const struct trust *trust, gnutls_x509_crt_t *chain, unsigned count,
                                const char *node)
{
    enum objection objection = verify(trust, chain, count);
    if (objection != OBJECTION_NONE)
        return objection;
    for (unsigned index = 0; index < count; index++) {
        if (is_revoked(trust, chain[index], 0))
            return OBJECTION_REVOKED;
    }
    if (!names(chain[0], node))
        return OBJECTION_MISNAMED;
    if (is_authority(chain[0]))
        return OBJECTION_AUTHORITY;
    return is_fit(chain[0]) ? OBJECTION_NONE : OBJECTION_UNFIT;
}

/* The last second before any of them begins or ends, unless `limit` is sooner. */
static time_t next_date(const gnutls_x509_crt_t *certificates, unsigned count, time_t now,
                        time_t limit)
{
    for (unsigned index = 0; index < count; index++) {
        time_t before = gnutls_x509_crt_get_activation_time(certificates[index]) - 1;
        time_t last = gnutls_x509_crt_get_expiration_time(certificates[index]);
        limit = before >= now ? MIN(limit, before) : limit;
        limit = last >= now ? MIN(limit, last) : limit;
    }
    return limit;
}

struct ruling trust_judge(const struct trust *trust, struct chain chain, const char *node)
{
    time_t now = time(NULL);
    struct ruling ruling = {OBJECTION_UNUSABLE, G_MAXLONG};
    gnutls_x509_crt_t parsed[CHAIN_LIMIT];
    unsigned count = 0;
    bool is_sound = chain.count > 0 && chain.count <= CHAIN_LIMIT;
    while (is_sound && count < chain.count && gnutls_x509_crt_init(&parsed[count]) == 0) {
        is_sound = gnutls_x509_crt_import(parsed[count], &chain.certificates[count],
                                          GNUTLS_X509_FMT_DER) == 0;
        count++;
    }
    if (is_sound && count == chain.count) {
        ruling.holds_until = next_date(trust->authorities, trust->authority_count, now,
                                       next_date(parsed, count, now, ruling.holds_until));
        ruling.objection = object_to(trust, parsed, count, node);
    }
    while (count > 0)
        gnutls_x509_crt_deinit(parsed[--count]);
    return ruling;
}
