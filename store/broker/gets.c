/* Consumers, their gets, and browsing. */
#include "store/broker/parts.h"

enum {
    /* A message can pass from a node that has yet to answer to one that has, but hardly twice. */
    PROBE_ROUNDS = 2
};

/* ---- Consumers ---- */

/* An exclusive one waits for all that came before it, and all that come after it wait for it. */
static void give_turns(struct depot *depot)
{
    bool is_barred = false;
    for (GList *link = depot->consumers.head; link != NULL; link = link->next) {
        struct visit *visit = link->data;
        is_barred |= depot->rules->is_exclusive || (visit->flags & TAILRACE_EXCLUSIVE) != 0;
        visit->has_turn = link->prev == NULL || !is_barred;
    }
    counter_set(&depot->gauges[GAUGE_CONSUMERS], depot->consumers.length);
    depot_touch(depot);
}

void consumer_join(struct visit *visit)
{
    visit->consumer_link.data = visit;
    g_queue_push_tail_link(&visit->depot->consumers, &visit->consumer_link);
    give_turns(visit->depot);
}

static void end_ask(struct visit *visit)
{
    if (g_steal_pointer(&visit->ask_link.data) != NULL)
        g_queue_unlink(&visit->depot->askers, &visit->ask_link);
}

void consumer_leave(struct visit *visit)
{
    end_ask(visit);
    if (g_steal_pointer(&visit->consumer_link.data) == NULL)
        return;
    g_queue_unlink(&visit->depot->consumers, &visit->consumer_link);
    give_turns(visit->depot);
}

/* ---- Gets ---- */

void get_begin(struct visit *visit, struct reader *request)
{
    struct depot *depot = visit->depot;
    int32_t wait = (int32_t)read_u32(request);
    struct ask ask = {.limit = read_u32(request)};
    ask.id = text_hash(read_string(request));
    ask.correlation = text_hash(read_string(request));
    if (!reader_finished(request) || ask.limit == 0 || visit->consumer_link.data == NULL) {
        visit_refuse(visit, TAILRACE_INVALID, "%s",
                     visit->consumer_link.data == NULL ? "this connection is only for browsing"
                                                       : "the get is malformed; use libtailrace");
        return;
    }
    ask.deadline = wait < 0 ? NEVER : depot->broker->now + (uint64_t)wait * MILLISECOND;
    if (wait == TAILRACE_WHILE_COMING) {
        ask.deadline = depot->broker->now + COMING_PATIENCE_MS * MILLISECOND;
        ask.probes_left = PROBE_ROUNDS;
    }
    visit->ask = ask;
    visit->ask_link.data = visit;
    g_queue_push_tail_link(&depot->askers, &visit->ask_link);
    depot_touch(depot);
}

/* One that has been rolled back goes alone, so that a poison message takes no others with it. The
 * next of a group must not be seen while a crash could bring the last one back. */
static bool serve(struct visit *visit)
{
    const struct ask *ask = &visit->ask;
    struct entry *entry = visit->has_turn ? depot_choose(visit, ask->id, ask->correlation) : NULL;
    if (entry == NULL)
        return false;
    struct buffer *answer = visit_begin_answer(visit);
    uint64_t likely = MIN(ask->limit, depot_count(visit->depot, PLACE_WAITING)) * entry->size;
    buffer_grow(answer, (size_t)MIN(likely + likely / 8, BATCH_SIZE));
    uint64_t mark = 0;
    struct tailrace_message letter;
    for (uint32_t count = 1; entry_read(entry, &letter); count++) {
        put_letter(answer, &letter);
        mark = MAX(mark, entry->group != 0 ? journal_mark(visit->broker->journal) : entry->mark);
        entry_hold(entry, visit);
        entry = count < ask->limit && letter.backouts == 0
                    ? depot_choose(visit, ask->id, ask->correlation)
                    : NULL;
        if (entry == NULL || entry->backouts > 0 || answer->size + entry->size > BATCH_SIZE) {
            end_ask(visit);
            visit_give_answer(visit, mark);
            break;
        }
    }
    return true;
}

static bool is_anything_coming(const struct depot *depot, uint64_t probe)
{
    for (unsigned index = 0; index < depot->broker->peers->len; index++) {
        const struct route *route = &depot->routes[index];
        if (route->has_heard && (route->heard.echo < probe || route->heard.coming > 0))
            return true;
    }
    return depot_count(depot, PLACE_PARKED) > 0;
}

static bool is_in_vain(struct visit *visit)
{
    struct depot *depot = visit->depot;
    struct ask *ask = &visit->ask;
    while (ask->probes_left > 0 && (ask->probe == 0 || !is_anything_coming(depot, ask->probe))) {
        if (!visit->has_turn || (ask->probe != 0 && --ask->probes_left == 0))
            return true;
        ask->probe = ++depot->probe;
    }
    return depot->broker->now >= ask->deadline;
}

/* Its library connects again at once, and is then passed on to an instance that gets messages. */
static bool is_misplaced(const struct visit *visit)
{
    const struct depot *depot = visit->depot;
    return depot->sheds && depot_count(depot, GAUGE_DRAINED) != 0 && !visit->is_pinned &&
           visit->held.length == 0 && visit->puts->len == 0;
}

void gets_tend(struct depot *depot)
{
    for (GList *link = depot->askers.head, *next = NULL; link != NULL && !depot->broker->is_damaged;
         link = next) {
        struct visit *visit = link->data;
        next = link->next;
        if (serve(visit))
            continue;
        if (is_misplaced(visit)) {
            visit_dismiss(visit);
        } else if (is_in_vain(visit)) {
            end_ask(visit);
            visit_refuse(visit, TAILRACE_EMPTY, "%s",
                         visit->has_turn ? "no message is waiting"
                                         : "this consumer waits its turn, as one is exclusive");
        } else {
            depot_look_by(depot, visit->ask.deadline);
        }
    }
}

/* ---- Browsing ---- */

void get_browse(struct visit *visit, struct reader *request)
{
    struct entry place = {.serial = read_u64(request)};
    uint32_t limit = read_u32(request);
    struct buffer *answer = visit_begin_answer(visit);
    uint64_t mark = 0;
    uint32_t count = 0;
    routes_refresh(visit->depot);
    for (GTreeNode *node = g_tree_upper_bound(visit->depot->entries, &place);
         node != NULL && count < limit; node = g_tree_node_next(node)) {
        struct entry *entry = g_tree_node_key(node);
        struct tailrace_message letter;
        if (entry->place != PLACE_WAITING)
            continue;
        if (count > 0 && answer->size + entry->size > BATCH_SIZE)
            break;
        if (!entry_read(entry, &letter))
            return;
        put_letter(answer, &letter);
        place.serial = entry->serial;
        mark = MAX(mark, entry->mark);
        count++;
    }
    put_u64(answer, place.serial);
    if (count > 0)
        visit_give_answer(visit, mark);
    else
        visit_refuse(visit, TAILRACE_EMPTY, "no more messages are waiting");
}
