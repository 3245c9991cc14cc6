/* A client's connection: who it is, which node serves it, and its answers. */
#include <inttypes.h>

#include "dataplane/base/log.h"
#include "store/broker/parts.h"

enum {
    GUEST_LIMIT = 4096,
    NAME_LIMIT = 1000 /* Of one user, since their notes stay for good. */
};

struct visit *visit_new(struct broker *broker, struct peer *door, uint64_t number)
{
    struct visit *visit = g_new0(struct visit, 1);
    visit->broker = broker;
    visit->door = door;
    visit->number = number;
    visit->offers = offers_new();
    visit->puts = g_ptr_array_new_with_free_func(unit_free_put);
    g_hash_table_insert(door == broker->self ? broker->visits : door->guests, &visit->number,
                        visit);
    return visit;
}

struct visit *visit_begin(struct broker *broker, const char *user, const struct grants *grants,
                          void *owner)
{
    struct visit *visit = visit_new(broker, broker->self, ++broker->last_visit);
    visit->user = g_strdup(user);
    visit->grants =
        (struct grants){.puts = g_strdupv(grants->puts), .gets = g_strdupv(grants->gets)};
    visit->owner = owner;
    return visit;
}

void visit_free(struct visit *visit)
{
    struct broker *broker = visit->broker;
    if (visit->answer_link.data != NULL)
        g_queue_unlink(&broker->answers, &visit->answer_link);
    g_hash_table_remove(visit->owner != NULL ? broker->visits : visit->door->guests,
                        &visit->number);
    g_ptr_array_unref(visit->puts);
    g_tree_unref(visit->offers);
    buffer_free(&visit->answer);
    grants_clear(&visit->grants);
    g_free(visit->user);
    g_free(visit->key);
    g_free(visit);
}

static bool is_relayed(const struct visit *visit)
{
    return visit->home != NULL && visit->home != visit->broker->self;
}

static void wind_up(struct visit *visit)
{
    if (visit->is_over)
        return;
    visit->is_over = true;
    if (is_relayed(visit))
        relay_send(visit, BROKER_LEAVE, 0, (struct slice){0});
    if (visit->key != NULL)
        g_hash_table_remove(visit->broker->keyed, visit->key);
    unit_roll_back(visit);
    consumer_leave(visit);
}

void visit_end(struct visit *visit)
{
    wind_up(visit);
    visit_free(visit);
}

void visit_dismiss(struct visit *visit)
{
    wind_up(visit);
    buffer_free(&visit->answer);
    visit_post(visit, 0);
    if (visit->owner == NULL)
        visit_free(visit);
}

/* ---- Answers ---- */

void visit_post(struct visit *visit, uint64_t mark)
{
    visit->answer_mark = mark;
    if (visit->owner == NULL) {
        relay_send(visit, BROKER_ANSWER, mark, buffer_slice(&visit->answer));
        buffer_reset(&visit->answer);
        visit->is_busy = false;
    } else if (visit->answer_link.data == NULL) {
        visit->answer_link.data = visit;
        g_queue_push_tail_link(&visit->broker->answers, &visit->answer_link);
    }
}

static struct visit *find_answered(const struct broker *broker)
{
    for (const GList *link = broker->answers.head; link != NULL; link = link->next) {
        if (journal_is_safe(broker->journal, ((struct visit *)link->data)->answer_mark))
            return link->data;
    }
    return NULL;
}

bool visits_have_answer(const struct broker *broker)
{
    return find_answered(broker) != NULL;
}

void *broker_take_answer(struct broker *broker, struct buffer *frame)
{
    struct visit *visit = find_answered(broker);
    if (visit == NULL)
        return NULL;
    g_queue_unlink(&broker->answers, &visit->answer_link);
    visit->answer_link.data = NULL;
    *frame = visit->answer;
    visit->answer = (struct buffer){0};
    visit->is_busy = false;
    broker->expected += visit->answered_in != broker->gathering;
    visit->answered_in = broker->gathering;
    broker->answered_at = broker->now;
    return visit->owner;
}

struct buffer *visit_begin_answer(struct visit *visit)
{
    frame_begin(&visit->answer, TAILRACE_OK);
    put_string(&visit->answer, "");
    return &visit->answer;
}

void visit_give_answer(struct visit *visit, uint64_t mark)
{
    frame_end(&visit->answer);
    visit_post(visit, mark);
}

void visit_refuse(struct visit *visit, enum tailrace_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    struct error tidy;
    fail(&tidy, ERROR_OPERATOR, "%s", text);
    frame_begin(&visit->answer, (uint8_t)status);
    put_string(&visit->answer, tidy.text);
    visit_give_answer(visit, 0);
}

/* ---- Rights ---- */

void visit_deny(struct visit *visit, const char *act, const char *name, const struct peer *node)
{
    g_autofree char *who = node != NULL ? g_strconcat("node ", node->name, NULL)
                                        : g_strconcat("user ", visit->user, NULL);
    g_autofree char *text = g_strdup_printf("refused user %s on node %s: %s may not %s %s",
                                            visit->user, visit->door->name, who, act, name);
    log_refusal(health_subject(visit->broker->health), text);
    const char *key = act[0] == 'g' ? "get" : "put";
    if (strcmp(act, "publish to") == 0)
        visit_refuse(visit, TAILRACE_DENIED, "%s may not %s %s; add it to the topic's `publishers`",
                     who, act, name);
    else
        visit_refuse(visit, TAILRACE_DENIED, "%s may not %s %s; grant that with `%s` in %s", who,
                     act, name, key, node != NULL ? "its [node] section" : "an [access] section");
}

bool visit_may(struct visit *visit, bool puts, const char *name)
{
    const struct peer *const nodes[] = {NULL, visit->door,
                                        puts ? visit->broker->self : visit->door};
    for (size_t index = 0; index < G_N_ELEMENTS(nodes); index++) {
        const struct grants *grants = nodes[index] != NULL ? nodes[index]->grants : &visit->grants;
        if (!grants_cover(puts ? grants->puts : grants->gets, name)) {
            visit_deny(visit, puts ? "put to" : "get from", name, nodes[index]);
            return false;
        }
    }
    return true;
}

/* ---- The hello ---- */

struct hello {
    uint8_t flags;
    uint64_t nonce;
    const char *name;
    const char *queue;
    const char *host;
};

/* Its own node if that will do, and else an instance that lacks a consumer. */
static struct peer *choose_host(const struct depot *depot)
{
    const struct route *best = NULL;
    unsigned best_rank = 0;
    for (unsigned index = 0; index < depot->broker->peers->len; index++) {
        const struct route *route = &depot->routes[index];
        if (route->host == NULL || (route != depot->own && !route->has_heard))
            continue;
        unsigned rank = 1U + !route_is_served(route, depot) + 2U * route->host->priority +
                        (route == depot->own ? 1U << 16 : 0) +
                        (route_is_usable(route, depot) ? 1U << 17 : 0);
        best = rank > best_rank ? route : best;
        best_rank = MAX(rank, best_rank);
    }
    return best != NULL ? best->peer : NULL;
}

/* NULL once it has answered. */
static struct peer *choose_home(struct visit *visit, const struct depot *depot, const char *host)
{
    struct broker *broker = visit->broker;
    struct peer *home = broker->self;
    if (visit->owner != NULL && (host[0] != '\0' || depot != NULL))
        home = host[0] != '\0' ? peer_find(broker, host) : choose_host(depot);
    if (home == NULL && (host[0] != '\0' || depot == NULL))
        visit_refuse(visit, TAILRACE_INVALID, "there is no node %s", host);
    else if (home == NULL)
        visit_refuse(
            visit, TAILRACE_UNAVAILABLE,
            "no node that hosts queue %s can be reached from node %s; see `tailrace status`",
            depot->name, broker->self->name);
    else if (depot != NULL && depot->routes[home->index].host == NULL)
        visit_refuse(visit, TAILRACE_INVALID, "node %s is not among the `nodes` of queue %s",
                     home->name, depot->name);
    else if (home != broker->self && !peer_is_linked(home))
        visit_refuse(visit, TAILRACE_UNAVAILABLE,
                     "node %s cannot be reached from node %s; see `tailrace status`", home->name,
                     broker->self->name);
    else
        return home;
    return NULL;
}

static bool check_queue(struct visit *visit, const struct depot *depot, const struct hello *hello)
{
    g_autofree char *name = g_ascii_strdown(hello->queue, -1);
    if (!visit_may(visit, false, name))
        return false;
    if (rules_find_topic(visit->broker->rules, name) != NULL)
        visit_refuse(visit, TAILRACE_INVALID, "%s is a topic; get from one of its `subscribers`",
                     name);
    else if (depot == NULL || depot->rules == NULL)
        visit_refuse(visit, TAILRACE_UNKNOWN_QUEUE,
                     "node %s has no queue %s; `tailrace queue list` names those that it has",
                     visit->broker->self->name, name);
    else if ((hello->flags & TAILRACE_EXCLUSIVE) != 0 && depot->rules->hosts->len > 1)
        visit_refuse(visit, TAILRACE_INVALID,
                     "queue %s is on several nodes, so no consumer can be exclusive; keep order "
                     "with groups",
                     name);
    else
        return true;
    return false;
}

static bool has_room_for_name(const struct visit *visit, const char *key)
{
    if (g_hash_table_contains(visit->broker->notes, key))
        return true;
    g_autofree char *prefix = g_strdup_printf(NOTE_CLIENT " %s/", visit->user);
    g_autoptr(GList) keys = g_hash_table_get_keys(visit->broker->notes);
    unsigned count = 0;
    for (const GList *each = keys; each != NULL; each = each->next)
        count += g_str_has_prefix(each->data, prefix) != FALSE;
    return count < NAME_LIMIT;
}

/* The same nonce is the same client, which has given its earlier connection up. */
static bool take_key(struct visit *visit, const struct hello *hello)
{
    struct broker *broker = visit->broker;
    visit->has_name = hello->name[0] != '\0';
    visit->nonce = hello->nonce;
    g_autofree char *key =
        visit->has_name
            ? g_strdup_printf(NOTE_CLIENT " %s/%s", visit->user, hello->name)
            : g_strdup_printf(NOTE_CLIENT " /%016" PRIx64 " %s", hello->nonce, visit->user);
    if (visit->has_name && !has_room_for_name(visit, key)) {
        visit_refuse(visit, TAILRACE_FULL,
                     "user %s has committed under %d names on this node, which is the most; use "
                     "one of those again",
                     visit->user, NAME_LIMIT);
        return false;
    }
    struct visit *earlier = g_hash_table_lookup(broker->keyed, key);
    if (earlier != NULL && earlier->nonce != hello->nonce) {
        visit_refuse(visit, TAILRACE_UNAVAILABLE,
                     "another connection has the name %s; close that, or give each its own",
                     hello->name);
        return false;
    }
    if (earlier != NULL)
        visit_dismiss(earlier);
    visit->key = g_steal_pointer(&key);
    g_hash_table_insert(broker->keyed, visit->key, visit);
    return true;
}

static void welcome(struct visit *visit, struct depot *depot, const struct hello *hello)
{
    struct broker *broker = visit->broker;
    if (!take_key(visit, hello))
        return;
    visit->home = broker->self;
    visit->depot = depot;
    visit->flags = hello->flags;
    visit->is_pinned = hello->host[0] != '\0';
    if (depot != NULL && (hello->flags & TAILRACE_BROWSE_ONLY) == 0)
        consumer_join(visit);
    struct reader note = note_read(broker, visit->key);
    struct buffer *answer = visit_begin_answer(visit);
    read_u64(&note);
    put_string(answer, broker->self->name);
    put_u64(answer, read_u64(&note));
    put_u64(answer, read_u64(&note));
    put_string(answer, read_string(&note));
    visit_give_answer(visit, journal_mark(broker->journal));
}

static void hear_hello(struct visit *visit, const struct message *frame, struct reader *request)
{
    uint32_t version = read_u32(request);
    struct hello hello = {.flags = read_u8(request)};
    hello.nonce = read_u64(request);
    hello.name = read_string(request);
    hello.queue = read_string(request);
    hello.host = read_string(request);
    if (version != WIRE_VERSION || !reader_finished(request) ||
        frame->size > (size_t)4 * TAILRACE_TEXT_LIMIT) {
        visit_refuse(
            visit, TAILRACE_INVALID,
            "the node cannot read this client's hello; use the libtailrace of its release");
        return;
    }
    if (visit->grants.puts[0] == NULL && visit->grants.gets[0] == NULL) {
        visit_deny(visit, hello.queue[0] != '\0' ? "get from" : "put to", "any queue", NULL);
        return;
    }
    struct depot *depot = broker_depot(visit->broker, hello.queue);
    if (hello.queue[0] != '\0' && !check_queue(visit, depot, &hello))
        return;
    struct peer *home = choose_home(visit, depot, hello.host);
    if (home == visit->broker->self) {
        welcome(visit, depot, &hello);
    } else if (home != NULL) {
        visit->home = home;
        relay_open(visit);
        relay_send(visit, BROKER_REQUEST, 0, (struct slice){frame->bytes, frame->size});
    }
}

/* ---- Requests ---- */

static void hear_goodbye(struct visit *visit)
{
    if (visit->key != NULL && !visit->has_name && !visit->broker->is_damaged)
        note_set(visit->broker, visit->key, (struct slice){0}, true);
    visit_dismiss(visit);
}

static void obey(struct visit *visit, enum request kind, struct message *frame,
                 struct reader *request)
{
    if (visit->home == NULL && kind == REQUEST_HELLO) {
        hear_hello(visit, frame, request);
    } else if (visit->home != NULL && kind == REQUEST_PUT) {
        unit_put(visit, frame, request);
    } else if (visit->depot != NULL && kind == REQUEST_GET) {
        get_begin(visit, request);
    } else if (visit->depot != NULL && kind == REQUEST_BROWSE) {
        get_browse(visit, request);
    } else if (visit->home != NULL && kind == REQUEST_COMMIT) {
        unit_commit(visit, request);
    } else if (visit->home != NULL && kind == REQUEST_ROLLBACK) {
        visit->is_blameless = read_u8(request) != 0;
        unit_roll_back(visit);
        visit->is_blameless = false;
        visit_begin_answer(visit);
        visit_give_answer(visit, 0);
    } else {
        visit_refuse(visit, TAILRACE_INVALID, "that request makes no sense now; use libtailrace");
    }
}

void visit_hear(struct visit *visit, struct message *request)
{
    struct broker *broker = visit->broker;
    struct reader reader = {request->bytes, request->size, false};
    enum request kind = read_u8(&reader);
    struct error problem;
    if (visit->is_over)
        return;
    if (visit->is_busy || reader.failed ||
        (visit->owner == NULL && g_hash_table_size(visit->door->guests) > GUEST_LIMIT)) {
        visit_dismiss(visit);
        return;
    }
    visit->is_busy = true;
    broker->expected -= visit->answered_in == broker->gathering;
    visit->answered_in = 0;
    if (is_relayed(visit))
        relay_send(visit, BROKER_REQUEST, 0, (struct slice){request->bytes, request->size});
    else if (kind == REQUEST_GOODBYE)
        hear_goodbye(visit);
    else if (broker->is_damaged && health_read(broker->health, &problem))
        visit_refuse(visit, TAILRACE_UNAVAILABLE, "node %s: %s", broker->self->name, problem.text);
    else
        obey(visit, kind, request, &reader);
}

void visits_forget_old_units(struct broker *broker)
{
    g_autoptr(GList) keys = g_hash_table_get_keys(broker->notes);
    for (const GList *each = keys; each != NULL; each = each->next) {
        struct reader note = note_read(broker, each->data);
        if (!g_str_has_prefix(each->data, NOTE_CLIENT " /") ||
            (int64_t)read_u64(&note) > broker->wall - UNIT_MEMORY_HOURS * G_TIME_SPAN_HOUR)
            continue;
        g_autofree char *key = g_strdup(each->data);
        note_set(broker, key, (struct slice){0}, true);
    }
}
