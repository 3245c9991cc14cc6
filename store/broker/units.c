/* A visit's unit: its puts, which wait in their requests, and the entries that it holds. */
#include <inttypes.h>

#include "store/broker/parts.h"

/* The letters of one request, for one queue. */
struct put {
    struct depot *depot;
    const char *topic; /* Or NULL. */
    struct message *frame;
    struct reader letters;
    uint64_t count;
};

void unit_free_put(void *put)
{
    struct put *self = put;
    self->depot->reserved -= self->count;
    self->depot->broker->loose_bytes -= self->frame->size;
    message_release(self->frame);
    g_free(self);
}

/* ---- Putting ---- */

static bool check_node(struct visit *visit, size_t size)
{
    struct broker *broker = visit->broker;
    struct error problem;
    if (broker_is_full(broker))
        visit_refuse(visit, TAILRACE_FULL,
                     "the messages on node %s have reached its queue_limit; get some, or run "
                     "tailrace set queue_limit SIZE",
                     broker->self->name);
    else if (health_read(queue_health(broker->queue), &problem) && problem.kind == ERROR_OPERATOR)
        visit_refuse(visit, TAILRACE_FULL, "node %s: %s", broker->self->name, problem.text);
    else if (broker->loose_bytes + size > LOOSE_SIZE_LIMIT)
        visit_refuse(visit, TAILRACE_FULL,
                     "node %s has 1GB of messages that are uncommitted or non-persistent, which is "
                     "the most; commit more often, or get some",
                     broker->self->name);
    else
        return true;
    return false;
}

/* Counts the letters into the put, and reserves their room. Answers if it fails. */
static bool admit(struct visit *visit, struct put *put)
{
    struct depot *depot = put->depot;
    const struct queue_rules *rules = depot->rules;
    routes_refresh(depot);
    for (struct reader letters = put->letters; letters.left > 0; put->count++, depot->reserved++) {
        struct tailrace_message letter = read_letter(&letters);
        if (letters.failed)
            visit_refuse(visit, TAILRACE_INVALID, "a message is malformed; use libtailrace");
        else if (letter.size > rules->max_size)
            visit_refuse(visit, TAILRACE_TOO_LARGE,
                         "a message of %zu bytes is over the %" PRIu64
                         " that queue %s takes; raise its `max_size`, or send less",
                         letter.size, rules->max_size, depot->name);
        else if (depot_room(depot, text_hash(letter.group)) == 0)
            visit_refuse(visit, TAILRACE_FULL,
                         "queue %s is full: it has no room for this under its `max_depth` of "
                         "%" PRIu64 ", or its host has none; get some messages, or raise that",
                         depot->name, rules->max_depth);
        else
            continue;
        return false;
    }
    return true;
}

static bool add_put(struct visit *visit, struct put model)
{
    struct put *put = g_memdup2(&model, sizeof model);
    message_retain(put->frame);
    visit->broker->loose_bytes += put->frame->size;
    g_ptr_array_add(visit->puts, put);
    return admit(visit, put);
}

static bool may_publish(struct visit *visit, const struct topic_rules *topic)
{
    const struct peer *const nodes[] = {visit->door, visit->broker->self};
    for (size_t index = 0; index < G_N_ELEMENTS(nodes); index++) {
        if (!g_strv_contains((const char *const *)topic->publishers, nodes[index]->name)) {
            visit_deny(visit, "publish to", topic->name, nodes[index]);
            return false;
        }
    }
    return true;
}

void unit_put(struct visit *visit, struct message *frame, struct reader *request)
{
    struct broker *broker = visit->broker;
    g_autofree char *name = g_ascii_strdown(read_string(request), -1);
    name[MIN(strlen(name), TAILRACE_TEXT_LIMIT)] = '\0';
    const struct topic_rules *topic = rules_find_topic(broker->rules, name);
    const struct depot *depot = broker_depot(broker, name);
    if (!visit_may(visit, true, name) || (topic != NULL && !may_publish(visit, topic)))
        return;
    if (topic == NULL && (depot == NULL || depot->rules == NULL)) {
        visit_refuse(visit, TAILRACE_UNKNOWN_QUEUE,
                     "node %s has no queue or topic %s; `tailrace queue list` names the queues",
                     broker->self->name, name);
        return;
    }
    unsigned before = visit->puts->len;
    bool is_admitted = check_node(visit, frame->size);
    for (char **queue = topic != NULL ? topic->subscribers : (char *[]){name, NULL};
         is_admitted && *queue != NULL; queue++)
        is_admitted =
            add_put(visit, (struct put){broker_depot(broker, *queue),
                                        topic != NULL ? topic->name : NULL, frame, *request, 0});
    if (!is_admitted) {
        g_ptr_array_set_size(visit->puts, (int)before);
        return;
    }
    visit_begin_answer(visit);
    visit_give_answer(visit, 0);
}

/* ---- Ending ---- */

static void carry_out(const struct put *put)
{
    struct depot *depot = put->depot;
    routes_refresh(depot);
    for (struct reader letters = put->letters; letters.left > 0;) {
        struct tailrace_message letter = read_letter(&letters);
        letter.time = depot->broker->wall;
        letter.backouts = 0;
        letter.origin = put->topic;
        letter.reason = NULL;
        if (letter.lifetime_ms == 0)
            letter.lifetime_ms = depot->rules->expiry / MILLISECOND;
        entry_add(depot, &letter, false);
    }
    counter_add(&depot->gauges[GAUGE_PUT], put->count);
}

static void note_unit(struct visit *visit, uint64_t number, const char *bookmark, bool is_stored)
{
    struct reader earlier = note_read(visit->broker, visit->key);
    read_slice(&earlier, 3 * sizeof(uint64_t));
    struct buffer value = {0};
    put_u64(&value, (uint64_t)visit->broker->wall);
    put_u64(&value, visit->nonce);
    put_u64(&value, number);
    put_string(&value, bookmark[0] != '\0' ? bookmark : read_string(&earlier));
    note_set(visit->broker, visit->key, buffer_slice(&value), is_stored);
    buffer_free(&value);
}

/* A unit of non-persistent messages is undone by a restart, and so is its note. */
void unit_commit(struct visit *visit, struct reader *request)
{
    struct broker *broker = visit->broker;
    uint64_t number = read_u64(request);
    const char *bookmark = read_string(request);
    if (!reader_finished(request) || strlen(bookmark) > TAILRACE_TEXT_LIMIT) {
        visit_refuse(visit, TAILRACE_INVALID, "the commit is malformed; use libtailrace");
        return;
    }
    uint64_t operations = broker->operations;
    for (unsigned index = 0; index < visit->puts->len; index++)
        carry_out(visit->puts->pdata[index]);
    g_ptr_array_set_size(visit->puts, 0);
    if (visit->depot != NULL)
        counter_add(&visit->depot->gauges[GAUGE_GOT], visit->held.length);
    while (visit->held.length > 0)
        entry_remove(g_queue_pop_head_link(&visit->held)->data);
    bool is_stored = broker->operations != operations || bookmark[0] != '\0';
    note_unit(visit, number, bookmark, is_stored);
    visit_begin_answer(visit);
    visit_give_answer(visit, is_stored ? journal_mark(broker->journal) : 0);
}

/* The newest first, so that each goes back to the front of its group. */
void unit_roll_back(struct visit *visit)
{
    g_ptr_array_set_size(visit->puts, 0);
    while (visit->held.length > 0) {
        struct entry *entry = g_queue_pop_tail_link(&visit->held)->data;
        entry_move(entry, PLACE_NONE, NULL);
        if (visit->is_blameless) {
            visit->depot->returns++;
            route_follow(entry, route_choose(entry));
        } else if (!visit->broker->is_damaged) {
            entry_back_out(entry);
        }
        /* A transmit queue has it last, where it may not belong. */
        visit->depot->is_stale |= visit->depot->sheds || !visit->depot->are_slots_settled;
    }
}
