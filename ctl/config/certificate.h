/* What a node's web server needs from its own machine. */
#pragma once

#include "ctl/config/monitoring.h"
#include "dataplane/runtime/halt.h"

/* For g_free; NULL on failure. Blocks. */
char *http_fetch_token(const struct http_config *http, const struct halt *halt,
                       struct error *error);

/* Fails if the token's setting cannot be used, and reads the two PEM files, for g_free even on
 * failure. Both stay NULL without TLS. */
bool http_prepare(const struct http_config *http, char **certificate, char **key,
                  struct error *error);

/* Only whether both would work. True for a node with no web server. */
bool http_check(const struct http_config *http, struct error *error);
