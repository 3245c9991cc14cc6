#include "ctl/node/post/post.h"

#include <unistd.h>

#include "ctl/node/post/desk.h"
#include "ctl/node/post/triggers.h"
#include "ctl/node/report.h"
#include "ctl/socket/listener.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/client/unix_socket.h"
#include "dataplane/runtime/thread.h"
#include "store/lmdb/folder.h"

/* In the restart state, once the journal has had anything. */
#define JOURNAL_MARK "has-journal"
/* There too: the nodes of the file as it last ran with queues, a line each. */
#define FELLOWS "queue-nodes"

#define ORDER_PATIENCE (60 * SECOND)
#define ORDER_PAUSE MILLISECOND

struct post {
    const struct site *site;
    struct waker *waker;
    struct health *health;
    struct queue *journal;
    struct broker *broker;
    struct desk *desk;
    struct triggers *triggers;
    struct listener *listener;
    struct thread thread;
    bool is_marked;

    pthread_mutex_t lock; /* For the broker. */
    bool is_open;
    atomic_uint orders; /* That wait for the lock, which a busy thread would keep taking. */
};

static bool has_journal(const struct site *site)
{
    g_autofree char *directory = site_queue_directory(site, JOURNAL_QUEUE);
    g_autofree char *file = g_build_filename(directory, FOLDER_DATA_FILE, NULL);
    return g_file_test(file, G_FILE_TEST_EXISTS);
}

bool post_is_needed(const struct site *site)
{
    return site->config->broker.queues->len > 0 || has_journal(site);
}

/* A queue that is never started writes nothing. */
json_t *post_survey(const struct site *site, struct error *error)
{
    if (!has_journal(site))
        return json_array();
    g_autofree char *directory = site_queue_directory(site, JOURNAL_QUEUE);
    struct queue *journal =
        queue_open(&(struct queue_options){directory, JOURNAL_QUEUE, UINT64_MAX, NULL}, error);
    if (journal == NULL)
        return NULL;
    struct health *health = health_new("broker", site->node->name);
    struct broker *broker = broker_new(
        &(struct broker_options){&site->config->broker,
                                 &(struct broker_node){site->node->name, &site->node->grants, NULL},
                                 1,
                                 {.queue = journal},
                                 health});
    broker_set_time(broker, clock_now(), clock_wall());
    broker_open(broker);
    json_t *report = broker_report(broker);
    broker_free(broker);
    queue_close(journal);
    health_free(health);
    return report;
}

static GArray *make_lanes(const struct host *host, struct waker *waker)
{
    const GPtrArray *all = host->site->config->nodes;
    GArray *nodes = g_array_new(FALSE, FALSE, sizeof(struct broker_node));
    for (unsigned index = 0; index < all->len; index++) {
        const struct node_config *node = all->pdata[index];
        struct lane *lane = node != host->site->node ? host_lane(host, node, "broker", "") : NULL;
        if (lane != NULL)
            lane_set_user(lane, waker);
        g_array_append_val(nodes, ((struct broker_node){node->name, &node->grants, lane}));
    }
    return nodes;
}

struct post *post_new(struct host *host, struct error *error)
{
    const struct site *site = host->site;
    struct waker *waker = waker_new();
    struct queue *journal = host_queue(host, JOURNAL_QUEUE, 0, waker, error);
    if (journal == NULL) {
        waker_free(waker);
        return NULL;
    }
    struct post *post = g_new(struct post, 1);
    *post = (struct post){.site = site,
                          .waker = waker,
                          .health = host_health(host, "broker", NULL),
                          .journal = journal,
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    g_autoptr(GArray) nodes = make_lanes(host, waker);
    post->broker = broker_new(&(struct broker_options){&site->config->broker,
                                                       (struct broker_node *)(void *)nodes->data,
                                                       nodes->len,
                                                       {journal, site->database.state, waker},
                                                       post->health});
    post->desk = desk_new(post->broker, waker);
    post->triggers = triggers_new(site, waker);
    return post;
}

static uint64_t take_turn(struct post *post)
{
    uint64_t now = clock_now();
    broker_set_time(post->broker, now, clock_wall());
    desk_hear(post->desk);
    uint64_t due = broker_poll(post->broker);
    bool has_lost_clients = desk_answer(post->desk);
    uint64_t trigger_due = triggers_tend(post->triggers, post->broker, now);
    return has_lost_clients ? now : MIN(due, trigger_due);
}

static void check_for_loss(const struct post *post)
{
    g_autofree char *mark = NULL;
    struct error ignored; /* The node tells of its restart state. */
    state_get_text(post->site->database.state, JOURNAL_MARK, &mark, &ignored);
    if (mark != NULL && queue_report(post->journal).position == 0 &&
        !queue_report(post->journal).is_damaged)
        log_error("messages_gap", health_subject(post->health),
                  "its journal is gone, with any messages that it had, and a new one is begun");
}

/* Only a node that has left knows whether it still has messages, and it can no longer be asked. */
static void check_for_leavers(const struct post *post)
{
    const struct config *config = post->site->config;
    struct state *state = post->site->database.state;
    struct error ignored;
    g_autofree char *before = NULL;
    state_get_text(state, FELLOWS, &before, &ignored);
    g_auto(GStrv) names = g_strsplit(before != NULL ? before : "", "\n", -1);
    for (char **name = names; *name != NULL; name++) {
        if (**name != '\0' && config_node(config, *name, &ignored) == NULL)
            log_warning("queue_node_left", health_subject(post->health), POST_LEAVER_FORMAT, *name,
                        *name);
    }
    g_autoptr(GString) now = g_string_new("");
    for (unsigned index = 0; config->broker.queues->len > 0 && index < config->nodes->len; index++)
        g_string_append_printf(now, "%s\n",
                               ((const struct node_config *)config->nodes->pdata[index])->name);
    if (g_strcmp0(before, now->str) != 0)
        state_put_text(state, FELLOWS, now->str, &ignored);
}

static void mark_journal(struct post *post)
{
    struct error ignored;
    if (post->is_marked || queue_report(post->journal).durable_position == 0)
        return;
    state_put_text(post->site->database.state, JOURNAL_MARK, "yes", &ignored);
    post->is_marked = true;
}

static void *run_post(void *argument)
{
    struct post *post = argument;
    const struct halt *halt = post->site->database.halt;
    broker_set_time(post->broker, clock_now(), clock_wall());
    check_for_loss(post);
    check_for_leavers(post);
    broker_open(post->broker);
    while (!halt_raised(halt)) {
        waker_arm(post->waker);
        struct rest rest;
        pthread_mutex_lock(&post->lock);
        post->is_open = true;
        rest_start(&rest, take_turn(post));
        desk_rest(post->desk, &rest);
        pthread_mutex_unlock(&post->lock);
        mark_journal(post);
        rest_watch(&rest, halt_descriptor(halt), POLLIN);
        if (atomic_load(&post->orders) > 0)
            halt_pause(halt, ORDER_PAUSE);
        else if (rest.deadline > clock_now())
            waker_sleep(post->waker, &rest);
    }
    return NULL;
}

static void admit(void *context, int descriptor)
{
    struct post *post = context;
    g_auto(caller_handle) caller = caller_identify(post->site->config, descriptor);
    struct error error;
    if (caller_check_named(&caller, post->site->node->name, &error))
        desk_admit(post->desk, descriptor, &caller);
    else
        desk_turn_away(descriptor, TAILRACE_DENIED, error.text);
}

bool post_start(struct post *post, struct error *error)
{
    const struct site *site = post->site;
    queue_start(post->journal);
    thread_start(&post->thread, "broker", run_post, post);
    post->listener = listener_start(
        &(struct listener_options){site->node->data_dir, QUEUE_SOCKET_FILE,
                                   site->config->access->len > 0, site->database.halt, admit, post},
        error);
    return post->listener != NULL;
}

void post_stop(struct post *post)
{
    if (post == NULL)
        return;
    g_clear_pointer(&post->listener, listener_close);
    thread_join(&post->thread);
    triggers_stop(post->triggers);
    desk_close(post->desk);
}

void post_free(struct post *post)
{
    if (post == NULL)
        return;
    triggers_free(post->triggers);
    desk_free(post->desk);
    broker_free(post->broker);
    queue_close(post->journal);
    health_free(post->health);
    waker_free(post->waker);
    g_free(post);
}

json_t *post_report(const struct post *post, json_t *problems)
{
    if (post == NULL)
        return json_array();
    report_problem(problems, post->health);
    report_problem(problems, queue_health(post->journal));
    return broker_report(post->broker);
}

static int dial(void *context)
{
    const struct post_door *door = context;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0)
        return -1;
    desk_admit(door->post->desk, ends[1], door->caller);
    return ends[0];
}

struct dialer post_dialer(struct post_door *door)
{
    return (struct dialer){dial, door, halt_descriptor(door->post->site->database.halt)};
}

static void lock_for_order(struct post *post)
{
    atomic_fetch_add(&post->orders, 1);
    pthread_mutex_lock(&post->lock);
    atomic_fetch_sub(&post->orders, 1);
}

static bool is_settled(struct post *post, uint64_t mark)
{
    lock_for_order(post);
    bool is_safe = broker_is_settled(post->broker, mark);
    pthread_mutex_unlock(&post->lock);
    return is_safe;
}

bool post_order(struct post *post,
                bool (*order)(struct broker *broker, void *context, struct error *error),
                void *context, struct error *error)
{
    lock_for_order(post);
    bool is_done = post->is_open ? order(post->broker, context, error)
                                 : fail(error, ERROR_OPERATOR,
                                        "it is still reading its journal; try again in a moment");
    uint64_t mark = is_done ? broker_mark(post->broker) : 0;
    pthread_mutex_unlock(&post->lock);
    waker_wake(post->waker);
    for (uint64_t deadline = clock_now() + ORDER_PATIENCE; is_done && !is_settled(post, mark);) {
        if (clock_now() >= deadline || !halt_pause(post->site->database.halt, 5 * ORDER_PAUSE))
            return fail(error, ERROR_OPERATOR,
                        "it is ordered, but not yet on disk; see `tailrace status`");
    }
    return is_done;
}
