/* The key file, kept up to date: one thread reads it, and a stage takes the result. */
#pragma once

#include "dataplane/quic/key.h"

struct key_watch;

/* Copies the strings. `node` is for the log. Fails if the file cannot be used. */
struct key_watch *key_watch_open(const char *path, const char *node, struct error *error);

/* After the endpoint that uses it. NULL is allowed. */
void key_watch_free(struct key_watch *watch);

/* Reads the file, and takes up a change that the look before saw too: a file that is still being
 * written is left alone. Blocks. For one thread at a time. */
void key_watch_look(struct key_watch *watch);

/* Starts a thread that looks twice a second, until `key_watch_free`. */
void key_watch_start(struct key_watch *watch);

/* Any thread, and cheap if nothing has changed. Returns whether there were later keys than those of
 * `*edition`, which is 0 at first. */
bool key_watch_update(struct key_watch *watch, uint64_t *edition, struct keyring *keys);
