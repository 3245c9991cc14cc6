#include "apply/crew.h"

#include "dataplane/base/clock.h"

/* A waiting agent checks after the first span, and then ever more rarely. */
#define FIRST_CHECK_SPAN (10 * MILLISECOND)
#define CHECK_SPAN_LIMIT (160 * MILLISECOND)

enum hand_state {
    HAND_FREE,
    /* These have a place in the line, and no order. */
    HAND_HELD,    /* Nothing is written. */
    HAND_WAITING, /* The early steps are. */
    HAND_BETWEEN, /* The head, awaiting the next batch of its transaction. */
    HAND_SPOILT,  /* Its transaction is of no more use. */
    /* These have an order. */
    HAND_EARLY,
    HAND_CHECKING,
    HAND_LATE,
    HAND_ROLLING_BACK,
};

struct hand {
    struct agent *agent;
    enum hand_state state;
    struct batch *batch;
    struct batch *next;     /* Of the same transaction. */
    struct batch_span span; /* Of the latest of its batches. */
    unsigned tables;
    uint64_t check_span;
    uint64_t next_check;
};

struct crew {
    struct apply_counters *counters;
    uint64_t position;
    struct hand hands[APPLY_AGENT_LIMIT];
    unsigned size;
    struct hand *line[APPLY_AGENT_LIMIT];
    unsigned length;
    bool open;     /* The last in line has not had the batch that commits. */
    bool dropping; /* All in line. */
};

struct crew *crew_new(struct apply_counters *counters, uint64_t position)
{
    struct crew *crew = g_new0(struct crew, 1);
    crew->counters = counters;
    crew->position = position;
    return crew;
}

void crew_free(struct crew *crew)
{
    for (struct hand *hand = crew->hands; hand < crew->hands + crew->size; hand++) {
        hand->agent->operations->free(hand->agent);
        batch_free(hand->batch);
        batch_free(hand->next);
    }
    g_free(crew);
}

void crew_add(struct crew *crew, struct agent *agent)
{
    crew->hands[crew->size++].agent = agent;
    counter_set(&crew->counters->agents, crew->size);
}

unsigned crew_size(const struct crew *crew)
{
    return crew->size;
}

enum crew_room crew_room(const struct crew *crew)
{
    if (crew->length == 0)
        return CREW_AT_THE_HEAD;
    if (crew->open) /* Only the head holds two batches, which bounds the memory. */
        return crew->length == 1 && crew->line[0]->next == NULL ? CREW_CONTINUING : CREW_FULL;
    unsigned tables = 0;
    for (unsigned place = 0; place < crew->length; place++)
        tables += crew->line[place]->tables;
    if (tables >= BATCH_TABLE_LIMIT)
        return CREW_FULL;
    return crew->length < crew->size ? CREW_IN_LINE : CREW_SHORT_HANDED;
}

const struct batch_span *crew_oldest(const struct crew *crew)
{
    return crew->length > 0 ? &crew->line[0]->span : NULL;
}

bool crew_is_quiet(const struct crew *crew)
{
    return crew->length == 0 || (crew->line[0]->state == HAND_BETWEEN && !crew->dropping);
}

/* ---- Orders ---- */

static void write_share(struct crew *crew, struct hand *hand, enum share share)
{
    hand->state = share == SHARE_EARLY ? HAND_EARLY : HAND_LATE;
    hand->agent->operations->write(hand->agent, hand->batch, share, crew->position);
}

static void roll_back(struct hand *hand)
{
    hand->state = HAND_ROLLING_BACK;
    hand->agent->operations->roll_back(hand->agent);
}

static void release(struct hand *hand)
{
    batch_free(hand->batch);
    batch_free(hand->next);
    *hand = (struct hand){.agent = hand->agent};
}

static void drop_line(struct crew *crew)
{
    bool all_held = true;
    for (unsigned place = 0; place < crew->length; place++) {
        struct hand *hand = crew->line[place];
        if (hand->state > HAND_HELD && hand->state < HAND_EARLY)
            roll_back(hand);
        all_held &= hand->state == HAND_HELD;
    }
    while (all_held && crew->length > 0)
        release(crew->line[--crew->length]);
    crew->open &= !all_held;
    crew->dropping = !all_held;
}

static void direct_head(struct crew *crew)
{
    struct hand *head = crew->line[0];
    if (head->state == HAND_BETWEEN && head->next != NULL) {
        head->batch = g_steal_pointer(&head->next);
        write_share(crew, head, SHARE_ALL);
    } else if (head->state == HAND_HELD || head->state == HAND_WAITING) {
        write_share(crew, head, head->state == HAND_HELD ? SHARE_ALL : SHARE_LATE);
    }
}

static void direct(struct crew *crew)
{
    if (crew->dropping)
        drop_line(crew);
    else if (crew->length > 0)
        direct_head(crew);
}

void crew_abort(struct crew *crew)
{
    drop_line(crew);
}

/* The first that is free, so that a light load keeps to one connection and its warm caches. */
static struct hand *enlist(struct crew *crew)
{
    struct hand *hand = crew->hands;
    while (hand->state != HAND_FREE)
        hand++;
    hand->state = HAND_HELD;
    crew->line[crew->length++] = hand;
    return hand;
}

void crew_submit(struct crew *crew, struct batch *batch)
{
    bool continues = crew->open;
    struct hand *hand = continues ? crew->line[crew->length - 1] : enlist(crew);
    *(continues ? &hand->next : &hand->batch) = batch;
    hand->span = batch->span;
    hand->tables = MAX(hand->tables, batch->tables);
    crew->open = !batch->commits;
    if (!continues && crew->length > 1 && batch->has_early_steps) {
        counter_add(&crew->counters->overlaps, 1);
        write_share(crew, hand, SHARE_EARLY);
    }
    direct(crew);
}

/* ---- Answers ---- */

static void wait_in_line(struct hand *hand, uint64_t now)
{
    hand->state = HAND_WAITING;
    hand->check_span = CLAMP(2 * hand->check_span, FIRST_CHECK_SPAN, CHECK_SPAN_LIMIT);
    hand->next_check = now + hand->check_span;
}

static enum crew_event_kind finish_batch(struct crew *crew, struct hand *head)
{
    if (!head->batch->commits) {
        g_clear_pointer(&head->batch, batch_free);
        head->state = HAND_BETWEEN;
        return CREW_WORKED;
    }
    crew->position = head->span.through.position;
    release(head);
    crew->length--;
    for (unsigned place = 0; place < crew->length; place++)
        crew->line[place] = crew->line[place + 1];
    return CREW_COMMITTED;
}

static enum crew_event_kind on_done(struct crew *crew, struct hand *hand, uint64_t now)
{
    if (hand->state == HAND_LATE)
        return finish_batch(crew, hand);
    if (hand->state == HAND_ROLLING_BACK)
        hand->state = HAND_HELD;
    else
        wait_in_line(hand, now);
    return CREW_WORKED;
}

static enum crew_event_kind on_failure(struct crew *crew, struct hand *hand,
                                       const struct agent_event *cause)
{
    if (hand->state == HAND_ROLLING_BACK)
        return CREW_DISCONNECTED;
    if (hand->state == HAND_LATE) {
        hand->state = HAND_SPOILT;
        crew->dropping = true;
        return CREW_FAILED;
    }
    bool yields = hand->state == HAND_CHECKING && cause->wrong_count;
    if (yields && hand == crew->line[0]) {
        hand->state = HAND_WAITING; /* Its turn has come meanwhile. */
        return CREW_WORKED;
    }
    counter_add(yields ? &crew->counters->yields : &crew->counters->retries, 1);
    roll_back(hand);
    return yields ? CREW_WORKED : CREW_STUMBLED;
}

static enum crew_event_kind hear(struct crew *crew, struct hand *hand, uint64_t now,
                                 struct crew_event *event)
{
    if (hand->state == HAND_WAITING && now >= hand->next_check) {
        hand->state = HAND_CHECKING;
        hand->agent->operations->check(hand->agent);
    }
    hand->agent->operations->poll(hand->agent, &event->cause);
    if (event->cause.kind < AGENT_DONE)
        return event->cause.kind == AGENT_WORKED ? CREW_WORKED : CREW_NOTHING;
    if (event->cause.kind == AGENT_DISCONNECTED)
        return CREW_DISCONNECTED;
    event->span = hand->batch != NULL ? hand->batch->span : hand->span;
    enum crew_event_kind kind = event->cause.kind == AGENT_DONE
                                    ? on_done(crew, hand, now)
                                    : on_failure(crew, hand, &event->cause);
    direct(crew);
    return kind;
}

/* Of the idle agents one is enough to tell that the server has gone. */
static bool is_watched(const struct crew *crew, const struct hand *hand)
{
    return hand->state != HAND_FREE || hand == crew->hands;
}

void crew_poll(struct crew *crew, uint64_t now, struct crew_event *event)
{
    event->kind = CREW_NOTHING;
    for (unsigned index = 0; index < crew->size && event->kind <= CREW_WORKED; index++) {
        if (!is_watched(crew, &crew->hands[index]))
            continue;
        enum crew_event_kind kind = hear(crew, &crew->hands[index], now, event);
        event->kind = MAX(event->kind, kind);
    }
}

void crew_rest(struct crew *crew, struct rest *rest)
{
    for (struct hand *hand = crew->hands; hand < crew->hands + crew->size; hand++) {
        if (is_watched(crew, hand))
            hand->agent->operations->rest(hand->agent, rest);
        if (hand->state == HAND_WAITING)
            rest_no_later_than(rest, hand->next_check);
    }
}
