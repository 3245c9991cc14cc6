/* The web server's http_token, which may change while it runs. */
#pragma once

#include "ctl/config/config.h"
#include "dataplane/runtime/halt.h"

struct token;

/* Both are borrowed. The configuration must have a token. */
struct token *token_new(const struct node_config *node, const struct halt *halt);

/* NULL is allowed. */
void token_free(struct token *token);

/* Blocks. Until it has once been fetched, nobody has the token. */
bool token_fetch_first(struct token *token, struct error *error);

/* Any thread that may block. While the token cannot be fetched, the last one stands. */
bool token_is(struct token *token, const char *given);
