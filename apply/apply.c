#include "apply/apply.h"

#include "apply/run.h"

enum vacancy {
    VACANCY_NONE,
    VACANCY_OPEN,
    VACANCY_ANSWERED
};

/* Each mailbox is filled by one thread and emptied by the other, and its flag passes it over. */
struct apply {
    struct apply_options options;
    struct apply_counters counters;

    _Atomic(struct run *) started;
    _Atomic(struct table *) question;
    atomic_bool answered;
    struct apply_answer answer;
    _Atomic(enum vacancy) vacancy;
    struct agent *hired;
    atomic_bool interrupted;
    atomic_bool ended;
    struct apply_outcome outcome;

    struct table *asked; /* The owner's reference. */
    struct run *run;     /* The stage's. */
    bool asking;
};

struct apply *apply_new(const struct apply_options *options)
{
    struct apply *apply = g_new0(struct apply, 1);
    apply->options = *options;
    return apply;
}

static void close_vacancy(struct apply *apply)
{
    if (atomic_exchange(&apply->vacancy, VACANCY_NONE) == VACANCY_ANSWERED && apply->hired != NULL)
        apply->hired->operations->free(apply->hired);
}

static void empty_mailboxes(struct apply *apply)
{
    close_vacancy(apply);
    table_release(atomic_exchange(&apply->question, NULL));
    g_clear_pointer(&apply->asked, table_release);
    g_clear_pointer(&apply->answer.binding, binding_free);
    atomic_store(&apply->answered, false);
    atomic_store(&apply->interrupted, false);
}

void apply_free(struct apply *apply)
{
    if (apply == NULL)
        return;
    empty_mailboxes(apply);
    run_free(apply->run);
    run_free(atomic_load(&apply->started));
    apply_outcome_clear(&apply->outcome);
    g_free(apply);
}

const struct apply_counters *apply_counters(const struct apply *apply)
{
    return &apply->counters;
}

void apply_start(struct apply *apply, struct agent *agent, const struct apply_terms *terms)
{
    uint64_t position = terms->anchor.position;
    empty_mailboxes(apply);
    counter_set(&apply->counters.going, 0);
    counter_set(&apply->counters.position, position);
    counter_set(&apply->counters.stored, position);
    atomic_store(&apply->started, run_new(&apply->options, &apply->counters, agent, terms));
    waker_wake(apply->options.waker);
}

void apply_fall_back(struct apply *apply, uint64_t position)
{
    uint64_t shown = counter_read(&apply->counters.position);
    counter_set(&apply->counters.position, shown != 0 ? MIN(shown, position) : position);
    counter_set(&apply->counters.stored, position);
    counter_set(&apply->counters.next, 0);
    counter_set(&apply->counters.begun, position);
}

void apply_resize(struct apply *apply, unsigned agents, uint64_t memory)
{
    apply->options.agents = agents;
    apply->options.memory = memory;
}

void apply_set_offsets(struct apply *apply, int64_t node, int64_t database)
{
    atomic_store(&apply->counters.latencies.node_offset, node);
    atomic_store(&apply->counters.latencies.database_offset, database);
}

void apply_set_delay(struct apply *apply, uint64_t span)
{
    counter_set(&apply->counters.delay, span);
    waker_wake(apply->options.waker);
}

void apply_set_ceiling(struct apply *apply, uint64_t position)
{
    counter_set(&apply->counters.ceiling, position);
    waker_wake(apply->options.waker);
}

bool apply_wants_agent(const struct apply *apply)
{
    return atomic_load(&apply->vacancy) == VACANCY_OPEN;
}

void apply_hire(struct apply *apply, struct agent *agent)
{
    apply->hired = agent;
    atomic_store(&apply->vacancy, VACANCY_ANSWERED);
    waker_wake(apply->options.waker);
}

struct table *apply_question(struct apply *apply)
{
    if (apply->asked == NULL)
        apply->asked = atomic_exchange(&apply->question, NULL);
    return apply->asked;
}

static void post_answer(struct apply *apply, struct apply_answer answer)
{
    g_clear_pointer(&apply->asked, table_release);
    apply->answer = answer;
    atomic_store(&apply->answered, true);
    waker_wake(apply->options.waker);
}

void apply_answer(struct apply *apply, struct binding *binding, uint64_t loaded_position)
{
    post_answer(apply, (struct apply_answer){binding, loaded_position, false});
}

void apply_pass_over(struct apply *apply, uint64_t loaded_position)
{
    post_answer(apply, (struct apply_answer){NULL, loaded_position, true});
}

void apply_interrupt(struct apply *apply)
{
    atomic_store(&apply->interrupted, true);
    waker_wake(apply->options.waker);
}

bool apply_collect(struct apply *apply, struct apply_outcome *outcome)
{
    if (!atomic_exchange(&apply->ended, false))
        return false;
    close_vacancy(apply);
    apply_outcome_move(outcome, &apply->outcome);
    return true;
}

static unsigned pass_questions(struct apply *apply)
{
    if (apply->asking && atomic_load(&apply->answered)) {
        run_answer(apply->run, apply->answer);
        apply->answer.binding = NULL;
        atomic_store(&apply->answered, false);
        apply->asking = false;
        return 1;
    }
    if (!apply->asking && run_question(apply->run) != NULL) {
        atomic_store(&apply->question, table_retain(run_question(apply->run)));
        apply->asking = true;
        waker_wake(apply->options.owner);
    }
    return 0;
}

static unsigned pass_vacancy(struct apply *apply, uint64_t now)
{
    enum vacancy vacancy = atomic_load(&apply->vacancy);
    if (vacancy == VACANCY_ANSWERED) {
        run_hire(apply->run, apply->hired, now);
        atomic_store(&apply->vacancy, VACANCY_NONE);
        return 1;
    }
    if (vacancy == VACANCY_NONE && run_wants_agent(apply->run)) {
        atomic_store(&apply->vacancy, VACANCY_OPEN);
        waker_wake(apply->options.owner);
    }
    return 0;
}

static unsigned apply_poll(void *self, uint64_t now)
{
    struct apply *apply = self;
    if (apply->run == NULL && atomic_load(&apply->started) != NULL)
        apply->run = atomic_exchange(&apply->started, NULL);
    if (apply->run == NULL)
        return 0;
    if (atomic_load(&apply->interrupted)) {
        apply_outcome_clear(&apply->outcome);
    } else {
        unsigned work = run_poll(apply->run, now);
        if (!run_take_outcome(apply->run, &apply->outcome))
            return work + pass_questions(apply) + pass_vacancy(apply, now);
    }
    g_clear_pointer(&apply->run, run_free);
    counter_set(&apply->counters.agents, 0);
    apply->asking = false;
    atomic_store(&apply->ended, true);
    waker_wake(apply->options.owner);
    return 1;
}

static void apply_rest(void *self, uint64_t now, struct rest *rest)
{
    (void)now;
    struct apply *apply = self;
    if (apply->run != NULL)
        run_rest(apply->run, rest);
}

struct stage apply_stage(struct apply *apply)
{
    return (struct stage){.self = apply, .poll = apply_poll, .rest = apply_rest};
}
