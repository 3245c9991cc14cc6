#include "dataplane/quic/link_host.h"

#include "dataplane/quic/probe.h"

/* Each node's own, or one could be asked for the token that resets another's connection. A mirror
 * may have its node's private key, so there its name sets the two apart. */
static void derive_reset_secret(struct link_host *host, const struct key *source)
{
    host->card.size = 0;
    put_string(&host->card, host->cluster);
    put_string(&host->card, host->node);
    if (host->has_certificates)
        put_string(&host->card, host->instance);
    host->connections.reset_secret = key_derive(source, "reset", buffer_slice(&host->card));
}

bool link_host_start(struct link_host *host, const struct endpoint_options *options,
                     struct error *error)
{
    if (!card_check_name("cluster", options->cluster, error) ||
        !card_check_name("node", options->node, error))
        return false;
    host->protocols = options->protocols.newest != 0 ? options->protocols : PROTOCOL_RANGE;
    host->connections.tls = tls_new(host->protocols, options->credentials, error);
    if (host->connections.tls == NULL)
        return false;
    host->cluster = g_strdup(options->cluster);
    host->node = g_strdup(options->node);
    host->instance = g_strdup(options->instance != NULL ? options->instance : "");
    host->key_watch = options->key_watch;
    host->epoch = options->epoch;
    host->has_certificates = options->credentials != NULL;
    host->waker = options->waker;
    host->connections.outbox.port = options->port;
    tls_random(&host->last_id, sizeof host->last_id);
    host->last_id &= ~(ID_ALONE | ID_SERIAL);
    host->last_id |= options->port->needs_single_datagrams ? ID_ALONE : 0;
    if (!host->has_certificates && host->key_watch == NULL) {
        host->keys = (struct keyring){1, {*options->key}};
        derive_reset_secret(host, options->key);
    }
    link_host_refresh(host);
    return true;
}

void link_host_finish(struct link_host *host)
{
    tls_free(host->connections.tls);
    buffer_free(&host->card);
    g_free(host->cluster);
    g_free(host->node);
    g_free(host->instance);
    explicit_bzero(&host->keys, sizeof host->keys);
}

/* The secret follows the private key, since that is the one that a successor will have. */
void link_host_refresh(struct link_host *host)
{
    if (host->has_certificates && tls_refresh(host->connections.tls))
        derive_reset_secret(host, tls_secret(host->connections.tls));
    if (host->key_watch != NULL &&
        key_watch_update(host->key_watch, &host->key_edition, &host->keys))
        derive_reset_secret(host, &host->keys.keys[0]);
}

uint64_t link_host_next_id(struct link_host *host)
{
    host->last_id = (host->last_id & ~ID_SERIAL) | ((host->last_id + 1) & ID_SERIAL);
    return host->last_id;
}

bool link_host_awaits_id(const struct link_host *host, uint64_t id)
{
    return (id & ~ID_SERIAL) == (host->last_id & ~ID_SERIAL) && id > host->last_id;
}

struct slice link_host_card(struct link_host *host, struct card card, const struct key *key)
{
    struct keyring keys = host->keys;
    if (key != NULL && keys.count > 1 && memcmp(key, &keys.keys[1], sizeof *key) == 0)
        keys = (struct keyring){2, {keys.keys[1], keys.keys[0]}};
    card.protocols = host->protocols;
    card.cluster = host->cluster;
    card_write(&card, host->has_certificates ? NULL : &keys, &host->card);
    return buffer_slice(&host->card);
}

bool link_host_is_probe(const struct datagram *datagram)
{
    struct card card;
    return datagram->size >= PROBE_SMALL_SIZE &&
           card_read((struct slice){datagram->bytes, datagram->size}, &card) &&
           card.from[0] == '\0';
}

void link_host_answer_probe(struct link_host *host, const struct datagram *probe, uint64_t now)
{
    struct outbox *outbox = &host->connections.outbox;
    struct slice card = link_host_card(
        host,
        (struct card){
            .from = host->node, .to = "", .least_size = MIN(probe->size, DATAGRAM_SIZE_LIMIT)},
        NULL);
    memcpy(outbox_space(outbox), card.bytes, card.size);
    outbox_post(outbox, card.size, &probe->peer, true, now);
}

void link_host_refuse(struct link_host *host, const struct packet *call, const struct card *card,
                      uint64_t now)
{
    struct error cause;
    fail(&cause, ERROR_OPERATOR,
         "node %s of cluster \"%s\" calls node %s, and this node has no such link; give both the "
         "same configuration file, or correct the caller's `address` for node %s",
         card->from, card->cluster, card->to, card->to);
    refusals_log(&host->strangers, host->node, &call->datagram->peer, &cause, now);
    packet_refuse(&host->connections, call,
                  link_host_card(host, (struct card){.from = host->node, .to = card->from}, NULL),
                  now);
}
