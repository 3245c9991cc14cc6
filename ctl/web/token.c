#include "ctl/web/token.h"

#include <gnutls/gnutls.h>
#include <pthread.h>

#include "ctl/config/certificate.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"

/* Anybody can send a request, and must not get a command run for each. */
#define TOKEN_LIFE SECOND

struct token {
    const struct node_config *node;
    const struct halt *halt;
    pthread_mutex_t lock;
    uint64_t good_until;
    char *digest; /* NULL until it has been fetched. */
    struct error told;
};

struct token *token_new(const struct node_config *node, const struct halt *halt)
{
    struct token *token = g_new(struct token, 1);
    *token = (struct token){node, halt, .lock = PTHREAD_MUTEX_INITIALIZER};
    return token;
}

void token_free(struct token *token)
{
    if (token != NULL)
        g_free(token->digest);
    g_free(token);
}

static void renew(struct token *token)
{
    struct error problem = {0};
    g_autofree char *text = http_fetch_token(&token->node->http, token->halt, &problem);
    token->good_until = clock_now() + TOKEN_LIFE;
    if (text == NULL && token->digest != NULL && strcmp(problem.text, token->told.text) != 0)
        log_warning("token_kept", token->node->name, "keeps its earlier token: %s", problem.text);
    token->told = problem;
    if (text == NULL)
        return;
    g_free(token->digest);
    token->digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
}

bool token_fetch_first(struct token *token, struct error *error)
{
    pthread_mutex_lock(&token->lock);
    if (token->digest == NULL)
        renew(token);
    bool is_fetched = token->digest != NULL;
    *error = token->told;
    pthread_mutex_unlock(&token->lock);
    return is_fetched;
}

bool token_is(struct token *token, const char *given)
{
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, given, -1);
    pthread_mutex_lock(&token->lock);
    if (clock_now() >= token->good_until)
        renew(token);
    bool is_right =
        token->digest != NULL && gnutls_memcmp(token->digest, digest, strlen(digest)) == 0;
    pthread_mutex_unlock(&token->lock);
    return is_right;
}
