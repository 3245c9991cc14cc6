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

void card_write(const struct card *card, const struct key *key, struct buffer *buffer)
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
    if (key == NULL) {
        put_slice(buffer, no_proof);
        return;
    }
    struct key proof = key_derive(key, "card", buffer_slice(buffer));
    put_bytes(buffer, proof.bytes, PROOF_SIZE);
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
    return !reader.failed && reader.left >= PROOF_SIZE;
}

static bool proves(const struct card *card, const struct key *key)
{
    struct slice proven = {card->bytes.bytes, card->bytes.size - PROOF_SIZE};
    struct key proof = key_derive(key, "card", proven);
    return gnutls_memcmp(proof.bytes, proven.bytes + proven.size, PROOF_SIZE) == 0;
}

static bool check_proof(const struct card *card, const struct key *key, struct error *error)
{
    struct slice proof = {card->bytes.bytes + card->bytes.size - PROOF_SIZE, PROOF_SIZE};
    bool has_key = !slice_equal(proof, no_proof);
    if (has_key != (key != NULL))
        return fail(error, ERROR_OPERATOR,
                    "node %s uses %s, and this node %s; give every node `authority`, or every node "
                    "`key_file`, and restart the node whose file changed",
                    card->from, has_key ? "a shared key" : "certificates",
                    has_key ? "certificates" : "a shared key");
    return key == NULL || proves(card, key) ||
           fail(error, ERROR_OPERATOR,
                "node %s has a different key; copy one `key_file` to both machines, and restart "
                "the node whose file changed",
                card->from);
}

static bool check_protocols(const struct card *card, struct version_range own, struct error *error)
{
    if (version_range_agree(card->protocols, own) != 0)
        return true;
    return fail(error, ERROR_OPERATOR,
                "node %s speaks protocol %s, and this node %s; upgrade Tailrace on node %s, to a "
                "release that shares a version with the other",
                card->from, version_range_text(card->protocols).text, version_range_text(own).text,
                card->protocols.newest < own.newest ? card->from : card->to);
}

bool card_check(const struct card *card, const struct card *expected, const struct key *key,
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
    return check_proof(card, key, error) && check_protocols(card, expected->protocols, error);
}

struct key card_handshake_key(struct slice bytes, const struct key *key)
{
    return key_derive(key, "handshake", bytes);
}

struct key card_digest(struct slice bytes)
{
    return key_derive(&(struct key){0}, "digest", bytes);
}
