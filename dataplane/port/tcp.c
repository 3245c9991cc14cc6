/* The port on kernel TCP sockets, for networks that pass no UDP.
 *
 * Datagrams go in *conduits*, which are TCP connections, each after its size as a big-endian u16. A
 * peer's address is that of the far end of its conduit. The port promises no more than UDP does:
 * what has no conduit, or finds one full, is dropped, and QUIC sends it again. So a conduit can be
 * closed and made anew at any time. */
#include <errno.h>
#include <glib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "dataplane/base/bytes.h"
#include "dataplane/base/clock.h"
#include "dataplane/port/kernel.h"
#include "dataplane/port/port.h"

/* A link in use is never silent for so long. It also outlasts the second repeat of a SYN. */
#define SILENCE_LIMIT (4 * SECOND)

enum {
    CONDUIT_LIMIT = 256,
    BACKLOG_LIMIT = 1 << 20, /* Beyond what the kernel takes. */
    READ_SIZE = 128 << 10,
    EVENT_BURST = 8,
    FRAME_LIMIT = TCP_HEADING_SIZE + DATAGRAM_SIZE_LIMIT,
};

struct conduit {
    int descriptor;
    union address peer;
    bool is_dialled;
    bool awaits_room; /* It is watched for that. */
    uint64_t heard_at;
    uint64_t bytes_sent;
    struct buffer backlog;
    size_t partial_size;
    uint8_t partial[FRAME_LIMIT];
};

struct tcp_port {
    struct port port;
    int listener;
    int watch;
    uint64_t deaf_until; /* While it is not 0, the listener is not watched. */
    GPtrArray *conduits;
    GArray *received;
    uint8_t space[EVENT_BURST][READ_SIZE];
};

static void free_conduit(void *item)
{
    struct conduit *conduit = item;
    /* A child that is just being started shares the descriptor, and would keep it open. */
    shutdown(conduit->descriptor, SHUT_RDWR);
    close(conduit->descriptor);
    buffer_free(&conduit->backlog);
    g_free(conduit);
}

static void set_watch(const struct tcp_port *self, int change, int descriptor, uint32_t events,
                      struct conduit *conduit)
{
    epoll_ctl(self->watch, change, descriptor, &(struct epoll_event){events, {conduit}});
}

static void drop(struct tcp_port *self, struct conduit *conduit)
{
    set_watch(self, EPOLL_CTL_DEL, conduit->descriptor, 0, NULL);
    g_ptr_array_remove(self->conduits, conduit);
}

static struct conduit *find_conduit(const struct tcp_port *self, const union address *peer)
{
    for (unsigned index = 0; index < self->conduits->len; index++) {
        struct conduit *conduit = self->conduits->pdata[index];
        if (address_equal(&conduit->peer, peer))
            return conduit;
    }
    return NULL;
}

/* Strangers get few answers, so a crowd of them displaces only its own. */
static void make_room(struct tcp_port *self)
{
    struct conduit *least = NULL;
    for (unsigned index = 0; index < self->conduits->len; index++) {
        struct conduit *conduit = self->conduits->pdata[index];
        if (!conduit->is_dialled && (least == NULL || conduit->bytes_sent < least->bytes_sent))
            least = conduit;
    }
    if (least != NULL)
        drop(self, least);
}

static void add_conduit(struct tcp_port *self, struct conduit model)
{
    if (self->conduits->len >= CONDUIT_LIMIT)
        make_room(self);
    struct conduit *conduit = g_memdup2(&model, sizeof model);
    g_ptr_array_add(self->conduits, conduit);
    set_watch(self, EPOLL_CTL_ADD, conduit->descriptor, EPOLLIN, conduit);
}

/* ---- Sending ---- */

static void tcp_dial(struct port *port, uint64_t now, const union address *peer)
{
    struct tcp_port *self = (struct tcp_port *)port;
    int descriptor =
        find_conduit(self, peer) == NULL ? kernel_dial(TRANSPORT_TCP, &port->address, peer) : -1;
    if (descriptor >= 0)
        add_conduit(self, (struct conduit){descriptor, *peer, .is_dialled = true, .heard_at = now});
}

/* A failure shows again when the conduit is next read. */
static void flush(const struct tcp_port *self, struct conduit *conduit)
{
    struct buffer *backlog = &conduit->backlog;
    ssize_t sent = send(conduit->descriptor, backlog->bytes, backlog->size, MSG_NOSIGNAL);
    if (sent > 0) {
        conduit->bytes_sent += (size_t)sent;
        memmove(backlog->bytes, backlog->bytes + sent, backlog->size -= (size_t)sent);
    }
    if (conduit->awaits_room == (backlog->size > 0))
        return;
    conduit->awaits_room = backlog->size > 0;
    set_watch(self, EPOLL_CTL_MOD, conduit->descriptor,
              conduit->awaits_room ? EPOLLIN | EPOLLOUT : EPOLLIN, conduit);
}

static void tcp_send(struct port *port, uint64_t now, const struct datagram *datagrams,
                     unsigned count)
{
    (void)now;
    struct tcp_port *self = (struct tcp_port *)port;
    for (unsigned index = 0; index < count;) {
        const union address *peer = &datagrams[index].peer;
        struct conduit *conduit = find_conduit(self, peer);
        for (; index < count && address_equal(&datagrams[index].peer, peer); index++) {
            if (conduit == NULL || conduit->backlog.size >= BACKLOG_LIMIT)
                continue;
            put_be16(&conduit->backlog, (uint16_t)datagrams[index].size);
            put_bytes(&conduit->backlog, datagrams[index].bytes, datagrams[index].size);
        }
        if (conduit != NULL && !conduit->awaits_room)
            flush(self, conduit);
    }
}

/* ---- Receiving ---- */

static void take_call(struct tcp_port *self, uint64_t now)
{
    union address peer = {0};
    int descriptor =
        accept4(self->listener, &peer.any, &(socklen_t){sizeof peer}, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor >= 0) {
        address_unmap(&peer);
        add_conduit(self, (struct conduit){descriptor, peer, .heard_at = now});
    } else if (errno == EMFILE || errno == ENFILE) {
        /* The call stays in the kernel, and would keep this thread awake. */
        set_watch(self, EPOLL_CTL_MOD, self->listener, 0, NULL);
        self->deaf_until = now + SECOND;
    }
}

/* Returns false if the conduit is over, or has something other than datagrams. */
static bool read_conduit(struct tcp_port *self, struct conduit *conduit, uint8_t *space,
                         uint64_t now)
{
    size_t kept = conduit->partial_size;
    ssize_t count = read(conduit->descriptor, space + kept, READ_SIZE - kept);
    if (count <= 0)
        return count < 0 && (errno == EAGAIN || errno == EINTR);
    memcpy(space, conduit->partial, kept);
    conduit->heard_at = now;
    struct slice rest = {space, kept + (size_t)count};
    while (rest.size >= TCP_HEADING_SIZE) {
        size_t size = load_be16(rest.bytes);
        if (size == 0 || size > DATAGRAM_SIZE_LIMIT)
            return false;
        if (rest.size < TCP_HEADING_SIZE + size)
            break;
        struct datagram datagram = {rest.bytes + TCP_HEADING_SIZE, size, conduit->peer, false};
        g_array_append_val(self->received, datagram);
        rest = (struct slice){datagram.bytes + size, rest.size - TCP_HEADING_SIZE - size};
    }
    memcpy(conduit->partial, rest.bytes, conduit->partial_size = rest.size);
    return true;
}

static void keep_time(struct tcp_port *self, uint64_t now)
{
    for (unsigned index = self->conduits->len; index-- > 0;) {
        struct conduit *conduit = self->conduits->pdata[index];
        if (now >= conduit->heard_at + SILENCE_LIMIT)
            drop(self, conduit);
    }
    if (self->deaf_until != 0 && now >= self->deaf_until) {
        set_watch(self, EPOLL_CTL_MOD, self->listener, EPOLLIN, NULL);
        self->deaf_until = 0;
    }
}

static unsigned tcp_receive(struct port *port, uint64_t now, const struct datagram **datagrams)
{
    struct tcp_port *self = (struct tcp_port *)port;
    struct epoll_event events[EVENT_BURST];
    int count = epoll_wait(self->watch, events, EVENT_BURST, 0);
    bool is_called = false;
    g_array_set_size(self->received, 0);
    for (int index = 0; index < count; index++) {
        struct conduit *conduit = events[index].data.ptr;
        is_called |= conduit == NULL;
        if (conduit != NULL && (events[index].events & EPOLLOUT) != 0)
            flush(self, conduit);
        if (conduit != NULL && !read_conduit(self, conduit, self->space[index], now))
            drop(self, conduit);
    }
    /* Only now, since it may drop a conduit that has an event. */
    if (is_called)
        take_call(self, now);
    keep_time(self, now);
    *datagrams = (const struct datagram *)(void *)self->received->data;
    return self->received->len;
}

static void tcp_rest(struct port *port, uint64_t now, struct rest *rest)
{
    const struct tcp_port *self = (struct tcp_port *)port;
    rest_watch(rest, self->watch, POLLIN);
    if (self->conduits->len > 0 || self->deaf_until != 0)
        rest_no_later_than(rest, now + SECOND);
}

static void tcp_close(struct port *port)
{
    struct tcp_port *self = (struct tcp_port *)port;
    g_ptr_array_unref(self->conduits);
    g_array_unref(self->received);
    close(self->listener);
    close(self->watch);
    g_free(self);
}

struct port *port_open_tcp(const char *address, struct error *error)
{
    static const struct port_operations operations = {tcp_receive, tcp_send, tcp_rest, tcp_close,
                                                      tcp_dial};
    union address own;
    int listener = kernel_listen(TRANSPORT_TCP, address, &own, error);
    if (listener < 0)
        return NULL;
    struct tcp_port *self = g_new0(struct tcp_port, 1);
    self->port = (struct port){.operations = &operations,
                               .address = own,
                               .has_both_families = kernel_reaches_both(TRANSPORT_TCP, &own)};
    self->listener = listener;
    self->watch = epoll_create1(EPOLL_CLOEXEC);
    self->conduits = g_ptr_array_new_with_free_func(free_conduit);
    self->received = g_array_new(FALSE, FALSE, sizeof(struct datagram));
    if (self->watch < 0)
        g_error("cannot watch sockets: %s; raise ulimit -n", strerror(errno));
    set_watch(self, EPOLL_CTL_ADD, listener, EPOLLIN, NULL);
    return &self->port;
}
