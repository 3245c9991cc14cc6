/* Gathers outgoing datagrams into bursts for a port. */
#pragma once

#include "dataplane/port/port.h"

struct outbox {
    struct port *port;
    unsigned count;
    struct datagram datagrams[PORT_BURST_LIMIT];
    uint8_t space[PORT_BURST_LIMIT][DATAGRAM_SIZE_LIMIT];
};

static inline void outbox_flush(struct outbox *outbox, uint64_t now)
{
    if (outbox->count > 0)
        outbox->port->operations->send(outbox->port, now, outbox->datagrams, outbox->count);
    outbox->count = 0;
}

/* Where to write the next datagram: DATAGRAM_SIZE_LIMIT bytes. */
static inline uint8_t *outbox_space(struct outbox *outbox)
{
    return outbox->space[outbox->count];
}

/* Queues what was written there. */
static inline void outbox_post(struct outbox *outbox, size_t size, const union address *peer,
                               bool alone, uint64_t now)
{
    outbox->datagrams[outbox->count] = (struct datagram){outbox_space(outbox), size, *peer, alone};
    if (++outbox->count == PORT_BURST_LIMIT)
        outbox_flush(outbox, now);
}
