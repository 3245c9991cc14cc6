/* `queue get`, `browse` and `retry`. A message is removed only once it has been written out. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>

#include "ctl/cli/messages.h"
#include "ctl/config/values.h"
#include "ctl/node/report.h"
#include "dataplane/base/clock.h"

enum {
    BATCH_COUNT = 1000,
    /* Between looks at whether the client of the command socket is still there. */
    LOOK_MILLISECONDS = 500,
};

struct taking {
    struct delivery *delivery;
    uint64_t limit;
    struct tailrace_selector selector;
    struct tailrace_message batch[BATCH_COUNT];
    size_t count;
    uint64_t shown;
    GHashTable *absent;    /* The hosts that could not be reached. */
    struct error omission; /* Why some messages are left out, which is told at the end. */
    GPtrArray *ids;        /* Of the dead letters that are yet to be put back. */
};

static bool begin_taking(struct delivery *delivery, struct taking *taking)
{
    const struct invocation *invocation = delivery->invocation;
    taking->delivery = delivery;
    taking->limit = delivery->client >= 0 ? USUAL_LIMIT : UINT64_MAX;
    taking->selector = (struct tailrace_selector){invocation->id, invocation->correlation};
    if (g_strcmp0(invocation->id, "") == 0 || g_strcmp0(invocation->correlation, "") == 0)
        return fail(&delivery->outcome->error, ERROR_USAGE,
                    "an empty --id or --correlation would select every message; give it a value");
    return delivery_read_number(delivery, "limit", invocation->limit,
                                delivery->client >= 0 ? BATCH_COUNT : UINT32_MAX, &taking->limit);
}

static size_t room_of(const struct taking *taking)
{
    const struct delivery *delivery = taking->delivery;
    return (size_t)MIN(taking->limit - delivery->count,
                       delivery->invocation->exec != NULL ? 1 : BATCH_COUNT);
}

/* ---- Showing ---- */

static json_t *describe(const struct tailrace_message *message)
{
    bool is_text = g_utf8_validate_len(message->body, message->size, NULL);
    g_autofree char *encoded = is_text ? NULL : g_base64_encode(message->body, message->size);
    return json_pack("{ss ss ss ss ss si sb so sI sI ss ss}", is_text ? "body" : "body_base64",
                     is_text ? (const char *)message->body : encoded, "id", message->id,
                     "correlation", message->correlation, "reply_to", message->reply_to, "group",
                     message->group, "priority", (int)message->priority, "persistent",
                     (message->flags & TAILRACE_NON_PERSISTENT) == 0, "time",
                     report_time(message->time), "lifetime_ms", (json_int_t)message->lifetime_ms,
                     "backouts", (json_int_t)message->backouts, "origin", message->origin, "reason",
                     message->reason);
}

static void begin_showing(const struct delivery *delivery)
{
    if (delivery->client >= 0) {
        json_object_set_new(delivery->outcome->report, "messages", json_array());
    } else if (delivery->invocation->json) {
        fputs("{\n  \"messages\": [", stdout);
        delivery->outcome->has_open_list = true;
    }
}

static void show(struct taking *taking, const struct tailrace_message *message)
{
    const struct delivery *delivery = taking->delivery;
    if (delivery->client >= 0) {
        json_array_append_new(json_object_get(delivery->outcome->report, "messages"),
                              describe(message));
    } else if (delivery->invocation->json) {
        json_auto_t *description = describe(message);
        fputs(taking->shown > 0 ? ",\n    " : "\n    ", stdout);
        json_dumpf(description, stdout, JSON_COMPACT);
    } else {
        fwrite(message->body, 1, message->size, stdout);
        putchar('\n');
    }
    taking->shown++;
}

static bool check_reader(const struct delivery *delivery)
{
    struct pollfd client = {.fd = delivery->client};
    if (delivery->client >= 0)
        return poll(&client, 1, 0) == 0 ||
               fail(&delivery->outcome->error, ERROR_UNAVAILABLE, "the client has gone");
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           fail(&delivery->outcome->error, ERROR_OPERATOR,
                "cannot write to the standard output: %s; the last messages stay on the queue",
                strerror(errno));
}

/* ---- Getting ---- */

static bool read_wait(const struct delivery *delivery, uint64_t *span)
{
    const char *text = delivery->invocation->wait;
    char *end = NULL;
    double seconds = text != NULL ? g_ascii_strtod(text, &end) : 0;
    bool is_endless = text != NULL && g_ascii_strcasecmp(text, "forever") == 0;
    struct error ignored;
    if (text != NULL && parse_span(text, span, &ignored))
        return true;
    if (text != NULL && !is_endless &&
        (end == text || *end != '\0' || isnan(seconds) || seconds < 0 || seconds > 1e9))
        return fail(&delivery->outcome->error, ERROR_USAGE,
                    "--wait takes a number of seconds or `forever`, not \"%s\"", text);
    *span = is_endless ? NEVER : (uint64_t)(seconds * (double)SECOND);
    return true;
}

/* Ctrl-C is how an endless wait ends, and must not leave the messages taken in half a document. */
static void defer_interruption(const struct delivery *delivery)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    if (delivery->client < 0 && delivery->invocation->json && delivery->invocation->exec == NULL)
        pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

static bool is_interrupted(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM);
}

static enum tailrace_status get_batch(struct taking *taking, uint64_t span)
{
    uint64_t start = clock_now();
    enum tailrace_status status;
    uint64_t waited = 0;
    do {
        int wait = (int)MIN((span - waited) / MILLISECOND, LOOK_MILLISECONDS);
        taking->count = room_of(taking);
        status =
            tailrace_get(taking->delivery->connection, &taking->selector,
                         span == 0 ? TAILRACE_WHILE_COMING : wait, taking->batch, &taking->count);
        waited = clock_now() - start;
    } while (status == TAILRACE_EMPTY && waited < span && !is_interrupted() &&
             check_reader(taking->delivery));
    return status;
}

/* On the socket the answer comes only at the end, so one batch is all that it can safely take. */
bool delivery_get(struct delivery *delivery)
{
    g_autofree struct taking *taking = g_new0(struct taking, 1);
    unsigned flags = delivery->invocation->exclusive ? TAILRACE_EXCLUSIVE : 0;
    uint64_t span = 0;
    defer_interruption(delivery);
    if (!begin_taking(delivery, taking) || !read_wait(delivery, &span) ||
        !delivery_connect(delivery,
                          (struct tailrace_options){.queue = delivery->queue, .flags = flags}))
        return false;
    bool executes = delivery->invocation->exec != NULL;
    if (!executes)
        begin_showing(delivery);
    while (room_of(taking) > 0 && (delivery->client < 0 || taking->shown == 0) &&
           !is_interrupted()) {
        enum tailrace_status status = get_batch(taking, span);
        if (status != TAILRACE_OK)
            return status == TAILRACE_EMPTY || delivery_fail(delivery, status);
        for (size_t index = 0; index < taking->count && !executes; index++)
            show(taking, &taking->batch[index]);
        if (executes ? !delivery_execute(delivery, taking->batch) : !check_reader(delivery))
            return false;
        status = tailrace_commit(delivery->connection);
        if (status == TAILRACE_OK)
            delivery->count += taking->count;
        else if (status == TAILRACE_ROLLED_BACK && delivery->client < 0)
            fprintf(stderr, "tailrace: %s, and will come again\n",
                    tailrace_error(delivery->connection));
        else
            return delivery_fail(delivery, status);
    }
    return true;
}

/* ---- Browsing and retrying ---- */

/* Each cause is told once. */
static void omit(struct taking *taking, enum error_kind kind, char *cause)
{
    struct error *told = &taking->omission;
    if (told->kind == ERROR_NONE)
        fail(told, kind, "%s", cause);
    else if (strstr(told->text, cause) == NULL)
        fail(told, MAX(kind, told->kind), "%s. Also, %s", told->text, cause);
    g_free(cause);
}

/* Calls `act` with a connection to each instance that can be reached. Without a configuration, to
 * one. */
static bool visit_instances(struct taking *taking, unsigned flags,
                            bool (*act)(struct taking *taking))
{
    struct delivery *delivery = taking->delivery;
    const struct queue_rules *queue =
        delivery->config != NULL ? rules_find_queue(&delivery->config->broker, delivery->queue)
                                 : NULL;
    for (unsigned index = 0; index < (queue != NULL ? queue->hosts->len : 1); index++) {
        char *host =
            queue != NULL ? g_array_index(queue->hosts, struct host_rules, index).node : NULL;
        const struct tailrace_options options = {
            .queue = delivery->queue, .host = host, .flags = flags};
        if (g_hash_table_contains(taking->absent, host) ||
            (delivery_connect(delivery, options) && act(taking)))
            continue;
        if (delivery->outcome->error.kind != ERROR_UNAVAILABLE || queue == NULL ||
            queue->hosts->len == 1)
            return false;
        g_hash_table_add(taking->absent, host);
        omit(taking, ERROR_UNAVAILABLE,
             g_strdup_printf("what node %s has is left out: %s. If it is gone for good, take it "
                             "out of the queue's `nodes`",
                             host, delivery->outcome->error.text));
    }
    return true;
}

/* Runs `work`, which visits instances, and fails at the end if it left any message out. */
static bool tour(struct delivery *delivery, bool (*work)(struct taking *taking))
{
    g_autofree struct taking *taking = g_new0(struct taking, 1);
    taking->absent = g_hash_table_new(NULL, NULL);
    taking->ids = g_ptr_array_new_with_free_func(g_free);
    bool is_done = begin_taking(delivery, taking) && work(taking);
    if (is_done)
        delivery->outcome->error = taking->omission;
    g_hash_table_unref(taking->absent);
    g_ptr_array_unref(taking->ids);
    return is_done && taking->omission.kind == ERROR_NONE;
}

static bool is_selected(const struct taking *taking, const struct tailrace_message *message)
{
    const struct tailrace_selector *selector = &taking->selector;
    return (selector->id == NULL || strcmp(selector->id, message->id) == 0) &&
           (selector->correlation == NULL ||
            strcmp(selector->correlation, message->correlation) == 0);
}

static bool browse(struct taking *taking)
{
    struct delivery *delivery = taking->delivery;
    while (room_of(taking) > 0) {
        taking->count = BATCH_COUNT;
        enum tailrace_status status =
            tailrace_browse(delivery->connection, taking->batch, &taking->count);
        if (status != TAILRACE_OK)
            return status == TAILRACE_EMPTY || delivery_fail(delivery, status);
        for (size_t index = 0; index < taking->count && room_of(taking) > 0; index++) {
            if (is_selected(taking, &taking->batch[index]))
                show(taking, &taking->batch[index]);
            delivery->count = taking->shown;
        }
        if (!check_reader(delivery))
            return false;
    }
    return true;
}

static bool browse_all(struct taking *taking)
{
    begin_showing(taking->delivery);
    return visit_instances(taking, TAILRACE_BROWSE_ONLY, browse);
}

bool delivery_browse(struct delivery *delivery)
{
    return tour(delivery, browse_all);
}

/* Only those that are there at the start, since a poison message comes straight back. */
static bool list_dead_letters(struct taking *taking)
{
    for (;;) {
        taking->count = BATCH_COUNT;
        enum tailrace_status status =
            tailrace_browse(taking->delivery->connection, taking->batch, &taking->count);
        if (status != TAILRACE_OK)
            return status == TAILRACE_EMPTY || delivery_fail(taking->delivery, status);
        for (size_t index = 0; index < taking->count; index++) {
            const struct tailrace_message *message = &taking->batch[index];
            if (!is_selected(taking, message))
                continue;
            if (message->reason[0] != '\0')
                g_ptr_array_add(taking->ids, g_strdup(message->id));
            else
                omit(
                    taking, ERROR_OPERATOR,
                    g_strdup_printf("messages that were put straight on %s stay, since they are no "
                                    "dead letters; those of a queue are usually in NAME.dead",
                                    taking->delivery->queue));
        }
    }
}

/* A commit for each, so that a queue which is full rolls back no others. */
static enum tailrace_status put_back(struct taking *taking, const char *id, int wait)
{
    struct tailrace *connection = taking->delivery->connection;
    struct tailrace_message *message = taking->batch;
    const struct tailrace_selector selector = {id, taking->selector.correlation};
    enum tailrace_status status = tailrace_get(connection, &selector, wait, message, &(size_t){1});
    if (status != TAILRACE_OK)
        return status;
    g_autofree char *origin = g_strdup(message->origin);
    status = tailrace_put(connection, origin, message, 1);
    if (status == TAILRACE_OK) {
        status = tailrace_commit(connection);
        taking->delivery->count += status == TAILRACE_OK;
        return status;
    }
    if (status == TAILRACE_UNAVAILABLE || status == TAILRACE_ROLLED_BACK)
        return status;
    omit(taking, ERROR_OPERATOR,
         g_strdup_printf("the dead letters of %s stay: %s", origin, tailrace_error(connection)));
    return client_roll_back(connection, true);
}

/* Being a consumer draws the other instances' messages here, so the first that is missing is
 * waited for. */
static bool retry(struct taking *taking)
{
    g_autoptr(GPtrArray) ids = taking->ids;
    enum tailrace_status status = TAILRACE_OK;
    taking->ids = g_ptr_array_new_with_free_func(g_free);
    for (unsigned index = 0; index < ids->len && room_of(taking) > 0; index++) {
        status =
            put_back(taking, ids->pdata[index], taking->ids->len == 0 ? TAILRACE_WHILE_COMING : 0);
        if (status == TAILRACE_EMPTY)
            g_ptr_array_add(taking->ids, g_steal_pointer(&ids->pdata[index]));
        else if (status != TAILRACE_OK)
            return delivery_fail(taking->delivery, status);
    }
    return true;
}

static bool retry_all(struct taking *taking)
{
    if (!visit_instances(taking, TAILRACE_BROWSE_ONLY, list_dead_letters))
        return false;
    for (unsigned before = UINT_MAX; taking->ids->len > 0 && taking->ids->len < before;) {
        before = taking->ids->len;
        if (!visit_instances(taking, 0, retry))
            return false;
    }
    if (taking->ids->len > 0)
        omit(taking, ERROR_OPERATOR,
             g_strdup_printf("%u others are on their way between nodes, or another "
                             "consumer has them; run this again",
                             taking->ids->len));
    return true;
}

bool delivery_retry(struct delivery *delivery)
{
    const struct queue_rules *queue =
        delivery->config != NULL ? rules_find_queue(&delivery->config->broker, delivery->queue)
                                 : NULL;
    bool holds_dead = false;
    for (unsigned index = 0; queue != NULL && index < delivery->config->broker.queues->len;
         index++) {
        const struct queue_rules *other = delivery->config->broker.queues->pdata[index];
        holds_dead |= g_strcmp0(other->dead_letter, queue->name) == 0;
    }
    if (queue != NULL && !holds_dead)
        return fail(&delivery->outcome->error, ERROR_USAGE,
                    "the dead letters of queue %s are in another; run: tailrace queue retry %s",
                    queue->name, queue->dead_letter);
    bool is_done = tour(delivery, retry_all);
    g_string_printf(delivery->outcome->text, "Dead letters put back: %" PRIu64 ".\n",
                    delivery->count);
    return is_done;
}
