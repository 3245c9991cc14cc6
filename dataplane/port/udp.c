/* The port on a kernel UDP socket. Runs of equal datagrams cross the kernel as one train, in both
 * directions (GSO and GRO), which saves most of its cost for each packet. */
#include <assert.h>
#include <errno.h>
#include <glib.h>
#include <netinet/udp.h>
#include <stdalign.h>
#include <string.h>
#include <unistd.h>

#include "dataplane/port/kernel.h"
#include "dataplane/port/port.h"

enum {
    SOCKET_BUFFER_SIZE = 8 << 20,
    TRAIN_SIZE_LIMIT = 64 << 10,
    TRAIN_LENGTH_LIMIT = 128, /* The kernel's own. */
    RECEIVE_BURST = 16,
};

struct control {
    alignas(struct cmsghdr) char bytes[CMSG_SPACE(sizeof(int))];
};

struct inbox {
    struct iovec vector;
    union address peer;
    struct control control;
};

struct udp_port {
    struct port port;
    int descriptor;
    bool sends_trains;
    uint8_t *space;
    struct mmsghdr headers[RECEIVE_BURST];
    struct inbox inboxes[RECEIVE_BURST];
    struct datagram received[RECEIVE_BURST * TRAIN_LENGTH_LIMIT];
};

static void prepare_inbox(struct udp_port *self, size_t index)
{
    struct inbox *inbox = &self->inboxes[index];
    inbox->vector = (struct iovec){self->space + index * TRAIN_SIZE_LIMIT, TRAIN_SIZE_LIMIT};
    self->headers[index].msg_hdr = (struct msghdr){
        .msg_name = &inbox->peer,
        .msg_namelen = sizeof inbox->peer,
        .msg_iov = &inbox->vector,
        .msg_iovlen = 1,
        .msg_control = &inbox->control,
        .msg_controllen = sizeof inbox->control,
    };
}

static size_t segment_size(const struct mmsghdr *header)
{
    const struct cmsghdr *control = CMSG_FIRSTHDR(&header->msg_hdr);
    int size = 0;
    if (control != NULL && control->cmsg_level == SOL_UDP && control->cmsg_type == UDP_GRO)
        memcpy(&size, CMSG_DATA(control), sizeof size);
    return size > 0 ? (size_t)size : header->msg_len;
}

static unsigned udp_receive(struct port *port, uint64_t now, const struct datagram **datagrams)
{
    (void)now;
    struct udp_port *self = (struct udp_port *)port;
    int trains = recvmmsg(self->descriptor, self->headers, RECEIVE_BURST, 0, NULL);
    unsigned count = 0;
    for (int index = 0; index < trains; index++) {
        struct inbox *inbox = &self->inboxes[index];
        address_unmap(&inbox->peer);
        const uint8_t *bytes = inbox->vector.iov_base;
        size_t size = self->headers[index].msg_len;
        size_t step = segment_size(&self->headers[index]);
        for (size_t at = 0; at < size && count < G_N_ELEMENTS(self->received); at += step)
            self->received[count++] = (struct datagram){
                .bytes = bytes + at, .size = MIN(step, size - at), .peer = inbox->peer};
        prepare_inbox(self, (size_t)index);
    }
    *datagrams = self->received;
    return count;
}

/* A train is of one size, but for a shorter last datagram. A lone large one may be a probe that
 * the path refuses, so nothing rides behind it. */
static unsigned train_length(const struct datagram *first, unsigned count)
{
    unsigned length = 1;
    while (length < count && !first->alone && address_equal(&first[length].peer, &first->peer)) {
        if (first[length].size != first->size)
            return length > 1 && first[length].size < first->size ? length + 1 : length;
        length++;
    }
    return length;
}

static void ask_for_segments(struct msghdr *header, struct control *space, uint16_t size)
{
    *space = (struct control){0};
    header->msg_control = space;
    header->msg_controllen = CMSG_SPACE(sizeof size);
    struct cmsghdr *control = (struct cmsghdr *)space;
    control->cmsg_level = SOL_UDP;
    control->cmsg_type = UDP_SEGMENT;
    control->cmsg_len = CMSG_LEN(sizeof size);
    memcpy(CMSG_DATA(control), &size, sizeof size);
}

static void transmit(struct udp_port *self, struct mmsghdr *headers, unsigned count)
{
    for (unsigned done = 0; done < count;) {
        int sent = sendmmsg(self->descriptor, headers + done, count - done, 0);
        /* EIO is how an interface says that it cannot cut trains. */
        if (sent < 0 && errno == EIO)
            self->sends_trains = false;
        done += sent > 0 ? (unsigned)sent : 1;
    }
}

static void udp_send(struct port *port, uint64_t now, const struct datagram *datagrams,
                     unsigned count)
{
    (void)now;
    assert(count <= PORT_BURST_LIMIT);
    struct udp_port *self = (struct udp_port *)port;
    struct iovec vectors[PORT_BURST_LIMIT];
    struct mmsghdr headers[PORT_BURST_LIMIT];
    struct control controls[PORT_BURST_LIMIT];
    for (unsigned index = 0; index < count; index++)
        vectors[index] = (struct iovec){(void *)datagrams[index].bytes, datagrams[index].size};
    unsigned trains = 0;
    for (unsigned index = 0; index < count; trains++) {
        const struct datagram *first = &datagrams[index];
        unsigned length = self->sends_trains ? train_length(first, count - index) : 1;
        headers[trains].msg_hdr = (struct msghdr){.msg_name = (void *)&first->peer,
                                                  .msg_namelen = address_size(&first->peer),
                                                  .msg_iov = &vectors[index],
                                                  .msg_iovlen = length};
        if (length > 1)
            ask_for_segments(&headers[trains].msg_hdr, &controls[trains], (uint16_t)first->size);
        index += length;
    }
    transmit(self, headers, trains);
}

static void udp_rest(struct port *port, uint64_t now, struct rest *rest)
{
    (void)now;
    rest_watch(rest, ((struct udp_port *)port)->descriptor, POLLIN);
}

static void udp_close(struct port *port)
{
    struct udp_port *self = (struct udp_port *)port;
    close(self->descriptor);
    g_free(self->space);
    g_free(self);
}

/* All of these are optional: without them the socket is only slower. */
static void tune(struct udp_port *self)
{
    int descriptor = self->descriptor;
    if (!kernel_set_option(descriptor, SOL_SOCKET, SO_RCVBUFFORCE, SOCKET_BUFFER_SIZE))
        kernel_set_option(descriptor, SOL_SOCKET, SO_RCVBUF, SOCKET_BUFFER_SIZE);
    if (!kernel_set_option(descriptor, SOL_SOCKET, SO_SNDBUFFORCE, SOCKET_BUFFER_SIZE))
        kernel_set_option(descriptor, SOL_SOCKET, SO_SNDBUF, SOCKET_BUFFER_SIZE);
    kernel_set_option(descriptor, SOL_UDP, UDP_GRO, 1);
    self->sends_trains = kernel_set_option(descriptor, SOL_UDP, UDP_SEGMENT, 0);
}

struct port *port_open_udp(const char *address, struct error *error)
{
    static const struct port_operations operations = {udp_receive, udp_send, udp_rest, udp_close,
                                                      NULL};
    union address own;
    int descriptor = kernel_listen(TRANSPORT_UDP, address, &own, error);
    if (descriptor < 0)
        return NULL;
    struct udp_port *self = g_new0(struct udp_port, 1);
    self->port = (struct port){.operations = &operations,
                               .address = own,
                               .has_both_families = kernel_reaches_both(TRANSPORT_UDP, &own)};
    self->descriptor = descriptor;
    self->space = g_malloc_n(RECEIVE_BURST, TRAIN_SIZE_LIMIT);
    for (size_t index = 0; index < RECEIVE_BURST; index++)
        prepare_inbox(self, index);
    tune(self);
    return &self->port;
}
