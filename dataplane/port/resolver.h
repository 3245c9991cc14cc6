/* Keeps a peer's address at hand for a stage, which must not wait for the name service. */
#pragma once

#include "dataplane/port/address.h"

struct resolver;

/* Fails if the text is malformed, or is a number of another family. A name gets a thread. */
struct resolver *resolver_new(const char *text, int family, struct error *error);

/* Does not wait for a look-up that is under way. NULL is allowed. */
void resolver_free(struct resolver *resolver);

/* Gives the addresses of the last good answer in turn, and has the name looked up afresh, at most
 * once a second. Without an answer it fails, with ERROR_NONE if the first look-up is still under
 * way. */
bool resolver_read(struct resolver *resolver, union address *address, struct error *error);
