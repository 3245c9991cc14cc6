/* The key that all nodes of a cluster share, or during a rotation the two. */
#pragma once

#include <stdint.h>

#include "dataplane/base/bytes.h"
#include "dataplane/base/error.h"

enum {
    KEY_SIZE = 32,
    KEYRING_LIMIT = 2
};

struct key {
    uint8_t bytes[KEY_SIZE];
};

struct keyring {
    unsigned count;
    struct key keys[KEYRING_LIMIT];
};

/* Writes a new random key as a line of text, readable by its owner alone. Never overwrites. */
bool key_generate(const char *path, struct error *error);

bool keyring_load(const char *path, struct keyring *ring, struct error *error);
bool keyring_has(const struct keyring *ring, const struct key *key);

/* A secret for one `purpose`, bound to `context`. It reveals nothing of the key. */
struct key key_derive(const struct key *key, const char *purpose, struct slice context);
