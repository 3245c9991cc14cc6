#include "ctl/node/post/desk.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "dataplane/client/wire.h"

enum {
    CLIENT_LIMIT = 4096,
    EVENT_BURST = 64,
    SEND_BUFFER_SIZE = 4 << 20,
};

struct client {
    int descriptor;
    struct caller caller; /* Until it has its visit. */
    struct visit *visit;

    uint8_t head[FRAME_HEAD_SIZE];
    struct message *request; /* NULL while the head is being read. */
    size_t received;
    struct buffer answer;
    size_t sent;
};

struct desk {
    struct broker *broker;
    struct waker *waker;
    int events;
    GAsyncQueue *newcomers;
    GHashTable *clients;
    unsigned client_limit;
};

static void free_client(void *item)
{
    struct client *client = item;
    close(client->descriptor);
    caller_clear(&client->caller);
    message_release(client->request);
    buffer_free(&client->answer);
    g_free(client);
}

/* Half of the process's descriptors are left to replication. */
struct desk *desk_new(struct broker *broker, struct waker *waker)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    struct desk *desk = g_new(struct desk, 1);
    *desk = (struct desk){broker,
                          waker,
                          epoll_create1(EPOLL_CLOEXEC),
                          g_async_queue_new_full(free_client),
                          g_hash_table_new_full(NULL, NULL, free_client, NULL),
                          (unsigned)MIN(files.rlim_cur / 2, CLIENT_LIMIT)};
    if (desk->events < 0)
        g_error("cannot create an epoll descriptor: %s; raise ulimit -n", strerror(errno));
    return desk;
}

void desk_close(struct desk *desk)
{
    g_hash_table_remove_all(desk->clients);
}

void desk_free(struct desk *desk)
{
    g_async_queue_unref(desk->newcomers);
    g_hash_table_unref(desk->clients);
    close(desk->events);
    g_free(desk);
}

/* ---- Coming and going ---- */

static void say_no(int descriptor, enum tailrace_status status, const char *reason)
{
    struct buffer frame = {0};
    frame_begin(&frame, (uint8_t)status);
    put_string(&frame, reason);
    frame_end(&frame);
    send(descriptor, frame.bytes, frame.size, MSG_NOSIGNAL);
    buffer_free(&frame);
}

void desk_turn_away(int descriptor, enum tailrace_status status, const char *reason)
{
    say_no(descriptor, status, reason);
    close(descriptor);
}

void desk_admit(struct desk *desk, int descriptor, const struct caller *caller)
{
    struct client *client = g_new0(struct client, 1);
    client->descriptor = descriptor;
    client->caller = (struct caller){
        .user = g_strdup(caller->user),
        .grants = {.puts = g_strdupv(caller->grants.puts), .gets = g_strdupv(caller->grants.gets)}};
    setsockopt(descriptor, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_SIZE}, sizeof(int));
    g_async_queue_push(desk->newcomers, client);
    waker_wake(desk->waker);
}

static bool watch(const struct desk *desk, struct client *client, int operation, uint32_t events)
{
    return epoll_ctl(desk->events, operation, client->descriptor,
                     &(struct epoll_event){.events = events, .data.ptr = client}) == 0;
}

static void welcome(struct desk *desk, struct client *client)
{
    if (g_hash_table_size(desk->clients) >= desk->client_limit ||
        !watch(desk, client, EPOLL_CTL_ADD, EPOLLIN)) {
        g_autofree char *reason = g_strdup_printf("the node already has %u clients, which is half "
                                                  "of its ulimit -n or the most; close some",
                                                  g_hash_table_size(desk->clients));
        say_no(client->descriptor, TAILRACE_UNAVAILABLE, reason);
        free_client(client);
        return;
    }
    client->visit = visit_begin(desk->broker, client->caller.user, &client->caller.grants, client);
    g_hash_table_add(desk->clients, client);
}

/* A trigger's process may have a copy of the descriptor for a moment, so closing is not enough. */
static void drop(struct desk *desk, struct client *client)
{
    watch(desk, client, EPOLL_CTL_DEL, 0);
    visit_end(client->visit);
    g_hash_table_remove(desk->clients, client);
}

/* ---- Frames ---- */

/* False if the client has gone, or has broken the framing. */
static bool receive(struct client *client)
{
    for (;;) {
        struct message *request = client->request;
        uint8_t *bytes = request != NULL ? request->bytes : client->head;
        size_t size = request != NULL ? request->size : sizeof client->head;
        ssize_t count =
            recv(client->descriptor, bytes + client->received, size - client->received, 0);
        if (count <= 0)
            return count < 0 && errno == EAGAIN;
        if ((client->received += (size_t)count) < size)
            continue;
        client->received = 0;
        if (request != NULL) {
            visit_hear(client->visit, request);
            g_clear_pointer(&client->request, message_release);
            return true;
        }
        if (load_u32(client->head) == 0 || load_u32(client->head) > FRAME_SIZE_LIMIT)
            return false;
        client->request = message_allocate(load_u32(client->head));
    }
}

/* While some of the answer is left, the client's next request is not read. */
static bool send_answer(const struct desk *desk, struct client *client, bool was_stuck)
{
    ssize_t count = send(client->descriptor, client->answer.bytes + client->sent,
                         client->answer.size - client->sent, MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN)
        return false;
    client->sent += (size_t)MAX(count, 0);
    bool is_stuck = client->sent < client->answer.size;
    if (!is_stuck)
        buffer_free(&client->answer);
    return is_stuck == was_stuck ||
           watch(desk, client, EPOLL_CTL_MOD, is_stuck ? EPOLLOUT : EPOLLIN);
}

void desk_hear(struct desk *desk)
{
    for (struct client *client; (client = g_async_queue_try_pop(desk->newcomers)) != NULL;)
        welcome(desk, client);
    struct epoll_event events[EVENT_BURST];
    int count = epoll_pwait(desk->events, events, EVENT_BURST, 0, NULL);
    for (int index = 0; index < count && !broker_is_crowded(desk->broker); index++) {
        struct client *client = events[index].data.ptr;
        if (client->answer.size > 0 ? !send_answer(desk, client, true) : !receive(client))
            drop(desk, client);
    }
}

bool desk_answer(struct desk *desk)
{
    bool has_dropped = false;
    struct buffer frame;
    for (struct client *client; (client = broker_take_answer(desk->broker, &frame)) != NULL;) {
        bool is_over = frame.size == 0 || client->answer.size > 0;
        buffer_free(&client->answer);
        client->answer = frame;
        client->sent = 0;
        if (is_over || !send_answer(desk, client, false)) {
            drop(desk, client);
            has_dropped = true;
        }
    }
    return has_dropped;
}

void desk_rest(const struct desk *desk, struct rest *rest)
{
    if (!broker_is_crowded(desk->broker))
        rest_watch(rest, desk->events, POLLIN);
}
