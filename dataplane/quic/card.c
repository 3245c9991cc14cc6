#include "dataplane/quic/card.h"

#include <gnutls/gnutls.h>

enum {
    MAGIC_SIZE = 8,
    PROOF_SIZE = 16
};

static const struct slice magic = {(const uint8_t *)"tailrace", MAGIC_SIZE};
static const struct slice no_proof = {(const uint8_t *)"by a certificate", PROOF_SIZE};

bool card_check_name(const char *kind, const char *name, struct error *error)
{
    return strlen(name) <= CARD_NAME_LIMIT ||
           fail(error, ERROR_USAGE, "the %s name \"%s\" is longer than %d bytes; shorten it", kind,
                name, CARD_NAME_LIMIT);
}

static void put_proof(struct buffer *buffer, const struct key *key)
{
    struct key proof =
        key != NULL ? key_derive(key, "card", buffer_slice(buffer)) : (struct key){0};
    put_bytes(buffer, proof.bytes, PROOF_SIZE);
}

void card_write(const struct card *card, const struct keyring *keys, struct buffer *buffer)
{
    buffer->size = 0;
    put_slice(buffer, magic);
    put_u32(buffer, card->protocols.oldest);
    put_u32(buffer, card->protocols.newest);
    put_string(buffer, card->cluster);
    put_string(buffer, card->from);
    put_string(buffer, card->to);
    put_u64(buffer, card->lost);
    put_u32(buffer, card->epoch);
    put_u32(buffer, card->peer_epoch);
    put_proof(buffer, keys != NULL && keys->count > 1 ? &keys->keys[1] : NULL);
    while (buffer->size + PROOF_SIZE < card->least_size)
        put_u8(buffer, 0);
    if (keys == NULL)
        put_slice(buffer, no_proof);
    else
        put_proof(buffer, &keys->keys[0]);
}

bool card_read(struct slice bytes, struct card *card)
{
    struct reader reader = reader_of(bytes);
    if (!slice_equal(read_slice(&reader, MAGIC_SIZE), magic))
        return false;
    *card = (struct card){.bytes = bytes};
    card->protocols.oldest = read_u32(&reader);
    card->protocols.newest = read_u32(&reader);
    card->cluster = read_string(&reader);
    card->from = read_string(&reader);
    card->to = read_string(&reader);
    if (strlen(card->cluster) > CARD_NAME_LIMIT || strlen(card->from) > CARD_NAME_LIMIT ||
        strlen(card->to) > CARD_NAME_LIMIT)
        return false;
    card->lost = read_u64(&reader);
    card->epoch = read_u32(&reader);
    card->peer_epoch = read_u32(&reader);
    card->spare_at = bytes.size - reader.left;
    read_slice(&reader, PROOF_SIZE);
    return !reader.failed && reader.left >= PROOF_SIZE;
}

static bool has_proof_at(const struct card *card, size_t place, const struct key *key)
{
    struct slice proven = {card->bytes.bytes, place};
    struct key proof = key_derive(key, "card", proven);
    return gnutls_memcmp(proof.bytes, proven.bytes + proven.size, PROOF_SIZE) == 0;
}

bool card_uses_key(const struct card *card, const struct key *key)
{
    return has_proof_at(card, card->bytes.size - PROOF_SIZE, key);
}

bool card_shows_key(const struct card *card, const struct key *key)
{
    return card_uses_key(card, key) || has_proof_at(card, card->spare_at, key);
}

static bool check_proof(const struct card *card, const struct keyring *keys, struct error *error)
{
    struct slice proof = {card->bytes.bytes + card->bytes.size - PROOF_SIZE, PROOF_SIZE};
    bool has_key = !slice_equal(proof, no_proof);
    if (has_key != (keys != NULL))
        return fail(error, ERROR_OPERATOR,
                    "node %s uses %s, and this node %s; give every node `authority`, or every node "
                    "`key_file`, and restart the node whose file changed",
                    card->from, has_key ? "a shared key" : "certificates",
                    has_key ? "certificates" : "a shared key");
    bool is_proved = keys == NULL;
    for (unsigned index = 0; !is_proved && index < keys->count; index++)
        is_proved = card_shows_key(card, &keys->keys[index]);
    return is_proved ||
           fail(error, ERROR_OPERATOR,
                "node %s has a different key; copy one `key_file` to both machines", card->from);
}

static bool check_protocols(const struct card *card, struct version_range own, struct error *error)
{
    if (version_range_agree(card->protocols, own) != 0)
        return true;
    /* The answer to a probe is addressed to no node. */
    const char *older = card->protocols.newest < own.newest ? card->from : card->to;
    return fail(error, ERROR_OPERATOR,
                "node %s speaks protocol %s, and this node %s; upgrade Tailrace on %s%s, to a "
                "release that shares a version with the other",
                card->from, version_range_text(card->protocols).text, version_range_text(own).text,
                older[0] != '\0' ? "node " : "this node", older);
}

bool card_check(const struct card *card, const struct card *expected, const struct keyring *keys,
                struct error *error)
{
    if (strcmp(card->cluster, expected->cluster) != 0)
        return fail(error, ERROR_OPERATOR,
                    "node %s belongs to cluster \"%s\", and this node to \"%s\"; give both the "
                    "same configuration file, or correct `address` if it leads to another "
                    "installation",
                    card->from, card->cluster, expected->cluster);
    if (strcmp(card->from, expected->from) != 0 || strcmp(card->to, expected->to) != 0)
        return fail(error, ERROR_OPERATOR,
                    "node %s answers at the address of node %s; correct `address` in the "
                    "configuration file",
                    card->from, expected->from);
    return check_proof(card, keys, error) && check_protocols(card, expected->protocols, error);
}

struct key card_handshake_key(struct slice bytes, const struct key *key)
{
    return key_derive(key, "handshake", bytes);
}

struct key card_digest(struct slice bytes)
{
    return key_derive(&(struct key){0}, "digest", bytes);
}
