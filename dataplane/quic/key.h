/* The key that all nodes of a cluster share. */
#pragma once

#include <stdint.h>

#include "dataplane/base/bytes.h"
#include "dataplane/base/error.h"

enum {
    KEY_SIZE = 32
};

struct key {
    uint8_t bytes[KEY_SIZE];
};

/* Writes a new random key as a line of text, readable by its owner alone. Never overwrites. */
bool key_generate(const char *path, struct error *error);

bool key_load(const char *path, struct key *key, struct error *error);

/* A secret for one `purpose`, bound to `context`. It reveals nothing of the key. */
struct key key_derive(const struct key *key, const char *purpose, struct slice context);
