#include "ctl/config/certificate.h"

#include <gnutls/gnutls.h>

#include "dataplane/runtime/secret.h"

static bool read_pem(const char *path, char **text, struct error *error)
{
    g_autoptr(GError) problem = NULL;
    return g_file_get_contents(path, text, NULL, &problem) ||
           fail(error, ERROR_USAGE, "%s; correct `http_certificate` and `http_key`",
                problem->message);
}

static bool check_pair(char *certificate, char *key, struct error *error)
{
    gnutls_certificate_credentials_t credentials = NULL;
    gnutls_certificate_allocate_credentials(&credentials);
    int code = gnutls_certificate_set_x509_key_mem(
        credentials, &(gnutls_datum_t){(uint8_t *)certificate, (unsigned)strlen(certificate)},
        &(gnutls_datum_t){(uint8_t *)key, (unsigned)strlen(key)}, GNUTLS_X509_FMT_PEM);
    gnutls_certificate_free_credentials(credentials);
    return code >= 0 || fail(error, ERROR_USAGE,
                             "`http_certificate` and `http_key` must be PEM files that belong "
                             "together, and the key must have no passphrase");
}

char *http_fetch_token(const struct http_config *http, const struct halt *halt, struct error *error)
{
    g_autofree char *token = secret_fetch(http->token, halt, error);
    if (token != NULL && strlen(token) >= LEAST_TOKEN_LENGTH)
        return g_steal_pointer(&token);
    fail(error, ERROR_USAGE, "`http_token`: %s",
         token != NULL ? "it is too easy to guess; give it 16 characters or more" : error->text);
    return NULL;
}

bool http_prepare(const struct http_config *http, char **certificate, char **key,
                  struct error *error)
{
    if (http->token_problem.kind != ERROR_NONE) {
        *error = http->token_problem;
        return false;
    }
    return http->key == NULL ||
           (read_pem(http->certificate, certificate, error) && read_pem(http->key, key, error) &&
            check_pair(*certificate, *key, error));
}

bool http_check(const struct http_config *http, struct error *error)
{
    g_autofree char *certificate = NULL;
    g_autofree char *key = NULL;
    if (http->host == NULL)
        return true;
    if (!http_prepare(http, &certificate, &key, error))
        return false;
    g_autofree char *token = http->token != NULL ? http_fetch_token(http, NULL, error) : NULL;
    return http->token == NULL || token != NULL;
}
