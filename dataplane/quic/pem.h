/* A PEM file as it was at one moment. */
#pragma once

#include <gnutls/gnutls.h>

#include "dataplane/base/error.h"

/* Zeroed memory is a file that is not configured. */
struct pem {
    const char *setting; /* These two are borrowed. */
    const char *path;
    gnutls_datum_t text; /* With a NUL after it. */
    int code;            /* The errno, if it could not be read. */
};

/* May block. `path` may be NULL. Clear the result whatever it holds. */
struct pem pem_read(const char *setting, const char *path);

/* Wipes the text, which may be a private key. */
void pem_clear(struct pem *pem);

bool pem_equal(const struct pem *left, const struct pem *right);

/* Fails unless it was read, and has blocks of which none is cut short. */
bool pem_check(const struct pem *pem, struct error *error);
