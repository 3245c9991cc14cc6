#include "tests/dataplane/quic/mint.h"

#include <glib.h>
#include <string.h>

#include "tests/support/scratch.h"
#include "tests/support/settings.h"

#define must(call) require_success(call, #call)

static void require_success(int code, const char *call)
{
    if (code < 0)
        test_abort("%s: %s", call, gnutls_strerror(code));
}

static const char *keep_text(gnutls_datum_t text)
{
    const char *kept = scratch_keep(g_strndup((const char *)text.data, text.size));
    gnutls_free(text.data);
    return kept;
}

static gnutls_x509_privkey_t make_key(const struct mint_options *options)
{
    bool is_chosen = options->algorithm != GNUTLS_PK_UNKNOWN;
    gnutls_x509_privkey_t key;
    must(gnutls_x509_privkey_init(&key));
    must(gnutls_x509_privkey_generate(key, is_chosen ? options->algorithm : GNUTLS_PK_ECDSA,
                                      is_chosen ? options->bits : 256, 0));
    return key;
}

static void add_dns_name(gnutls_x509_crt_t certificate, const char *name)
{
    must(gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_DNSNAME, name,
                                              (unsigned)strlen(name), GNUTLS_FSAN_APPEND));
}

static void add_extensions(const struct minted *minted, const struct mint_options *options)
{
    gnutls_x509_crt_t certificate = minted->certificate;
    must(gnutls_x509_crt_set_basic_constraints(certificate, options->is_authority, -1));
    for (unsigned index = 0; index < options->ballast; index++)
        add_dns_name(certificate, "one-of-many-names-that-only-take-up-room.example");
    if (options->dns_name != NULL)
        add_dns_name(certificate, options->dns_name);
    if (options->purpose != NULL)
        must(gnutls_x509_crt_set_key_purpose_oid(certificate, options->purpose, 0));
    if (options->usage != 0)
        must(gnutls_x509_crt_set_key_usage(certificate, options->usage));
    uint8_t id[64];
    size_t size = sizeof id;
    must(gnutls_x509_privkey_get_key_id(minted->key, 0, id, &size));
    must(gnutls_x509_crt_set_subject_key_id(certificate, id, size));
}

const struct minted *mint_with(struct mint_options options)
{
    static uint8_t last_serial;
    struct minted *minted = scratch_keep(g_new0(struct minted, 1));
    minted->key = options.key_of != NULL ? options.key_of->key : make_key(&options);
    must(gnutls_x509_crt_init(&minted->certificate));
    gnutls_x509_crt_t certificate = minted->certificate;
    const char *name = options.common_name != NULL ? options.common_name : "unnamed";
    uint8_t serial[] = {options.serial != 0 ? 2 : 1,
                        options.serial != 0 ? options.serial : ++last_serial};
    time_t now = time(NULL);
    must(gnutls_x509_crt_set_version(certificate, 3));
    must(gnutls_x509_crt_set_serial(certificate, serial, sizeof serial));
    must(gnutls_x509_crt_set_dn_by_oid(certificate, GNUTLS_OID_X520_COMMON_NAME, 0, name,
                                       (unsigned)strlen(name)));
    must(gnutls_x509_crt_set_activation_time(certificate,
                                             now + (options.begins != 0 ? options.begins : -DAY)));
    must(gnutls_x509_crt_set_expiration_time(certificate,
                                             now + (options.ends != 0 ? options.ends : 90L * DAY)));
    must(gnutls_x509_crt_set_key(certificate, minted->key));
    add_extensions(minted, &options);
    const struct minted *issuer = options.issuer != NULL ? options.issuer : minted;
    uint8_t id[64];
    size_t size = sizeof id;
    must(gnutls_x509_privkey_get_key_id(issuer->key, 0, id, &size));
    must(gnutls_x509_crt_set_authority_key_id(certificate, id, size));
    must(
        gnutls_x509_crt_sign2(certificate, issuer->certificate, issuer->key, GNUTLS_DIG_SHA256, 0));
    gnutls_datum_t text;
    must(gnutls_x509_crt_export2(certificate, GNUTLS_X509_FMT_PEM, &text));
    minted->text = keep_text(text);
    must(gnutls_x509_privkey_export2_pkcs8(minted->key, GNUTLS_X509_FMT_PEM, NULL,
                                           GNUTLS_PKCS_PLAIN, &text));
    minted->key_text = keep_text(text);
    return minted;
}

const char *mint_list(const struct minted *issuer, const struct minted *revoked, long due)
{
    gnutls_x509_crl_t list;
    time_t now = time(NULL);
    must(gnutls_x509_crl_init(&list));
    must(gnutls_x509_crl_set_version(list, 2));
    must(gnutls_x509_crl_set_this_update(list, now - 2L * DAY));
    must(gnutls_x509_crl_set_next_update(list, now + due));
    if (revoked != NULL)
        must(gnutls_x509_crl_set_crt(list, revoked->certificate, now - 2L * DAY));
    must(gnutls_x509_crl_sign2(list, issuer->certificate, issuer->key, GNUTLS_DIG_SHA256, 0));
    gnutls_datum_t text;
    must(gnutls_x509_crl_export2(list, GNUTLS_X509_FMT_PEM, &text));
    gnutls_x509_crl_deinit(list);
    return keep_text(text);
}
