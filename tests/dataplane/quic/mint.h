/* Makes CAs, certificates and CRLs with any dates and faults. All that is returned lasts as long as
 * the process, and a failure aborts. */
#pragma once

#include <gnutls/x509.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    DAY = 24 * 60 * 60
};

struct minted {
    gnutls_x509_crt_t certificate;
    gnutls_x509_privkey_t key;
    const char *text; /* These two in PEM. */
    const char *key_text;
};

struct mint_options {
    const char *common_name;
    const char *dns_name;
    const struct minted *issuer; /* NULL for one that signs itself. */
    bool is_authority;
    long begins;                     /* In seconds from now. By default, a day ago. */
    long ends;                       /* By default, in 90 days. */
    gnutls_pk_algorithm_t algorithm; /* With the next. By default, ECDSA P-256. */
    unsigned bits;
    const struct minted *key_of; /* Takes that one's key. */
    const char *purpose;         /* The one extended key usage. */
    unsigned usage;
    uint8_t serial;   /* By default, a new one. */
    unsigned ballast; /* So many more DNS names, to make it large. */
};

#define mint(...) mint_with((struct mint_options){__VA_ARGS__})
const struct minted *mint_with(struct mint_options options);

/* A CRL in PEM, whose successor is due in so many seconds. `revoked` may be NULL. */
const char *mint_list(const struct minted *issuer, const struct minted *revoked, long due);
