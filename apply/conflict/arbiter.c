#include "apply/conflict/arbiter.h"

#include "apply/conflict/force.h"
#include "apply/conflict/record.h"

enum {
    PART_LIMIT = 512
};

enum task {
    TASK_NONE, /* What the agent says is passed on. */
    TASK_STEPS,
    TASK_LOOK, /* For the row that a step has missed. */
    TASK_FORCE,
    TASK_RECORD,
};

struct arbiter {
    struct agent interface;
    struct agent *agent;
    const struct conflict_policy *policy;
    const struct progress_key *key;
    struct key_checks *key_checks;
    struct recorder *recorder;
    struct statement *save;
    struct statement *release;

    const struct batch *batch;
    uint64_t position;
    unsigned next;   /* The first step that is not done. */
    unsigned length; /* Of the next part. */
    bool has_suspects;

    enum task task;
    bool retreating; /* The task begins once that is done. */
    struct batch *part;
    bool saved;   /* There is a savepoint. */
    bool written; /* And something after it. */

    /* About step `next`, while it is being forced or recorded. */
    struct agent_event failure;
    const char *reason;
    enum record_form form;
    unsigned way;
    /* In two-way mode, a conflict is on record as forced even if that then fails. */
    struct agent_event conflict;
    bool was_to_be_forced;
};

static const struct step *step_at(const struct arbiter *arbiter, unsigned number)
{
    return batch_step(arbiter->batch, number);
}

static bool is_skipped(const struct step *step)
{
    return step->change != NULL && step->change->skipped;
}

/* A suspect's checks follow it, and are undone with it. */
static unsigned end_of_change(const struct arbiter *arbiter, unsigned end)
{
    while (end < arbiter->batch->steps->len && step_at(arbiter, end)->reference != NULL &&
           !step_at(arbiter, end)->asks)
        end++;
    return end;
}

/* ---- Parts ---- */

static void new_part(struct arbiter *arbiter)
{
    batch_free(arbiter->part);
    arbiter->part = batch_new_part(arbiter->batch);
}

/* The last savepoint is released only now: a wrong row count is no error to the server, and shows
 * only after the whole part has run. */
static void begin_part(struct arbiter *arbiter)
{
    new_part(arbiter);
    if (arbiter->saved && arbiter->written)
        batch_add_control(arbiter->part, arbiter->release);
    if (!arbiter->saved || arbiter->written)
        batch_add_control(arbiter->part, arbiter->save);
}

static void send_part(struct arbiter *arbiter, enum task task)
{
    arbiter->task = task;
    arbiter->saved |= task != TASK_NONE;
    arbiter->written &= task == TASK_NONE;
    arbiter->agent->operations->write(arbiter->agent, arbiter->part, SHARE_ALL, arbiter->position);
}

static void add_record(struct arbiter *arbiter, const struct step *step,
                       const struct agent_event *failure, const char *state)
{
    const char *cause =
        is_skipped(step) ? "its transaction was skipped, as ordered" : agent_failure_cause(failure);
    const char *reason = failure == &arbiter->conflict ? failure->reason : arbiter->reason;
    bool unforced =
        arbiter->policy->on_conflict == ON_CONFLICT_FORCE && step->kind != CHANGE_DELETE &&
        strcmp(state, EXCEPTION_FORCED) != 0 &&
        (strcmp(reason, REASON_DUPLICATE) == 0 || strcmp(reason, REASON_NOT_FOUND) == 0);
    g_autofree char *message =
        g_strconcat(cause,
                    unforced ? ". It cannot be forced, since the log lacks one of its large values "
                               "or another row has one of its unique ones; reload the table"
                             : "",
                    NULL);
    const struct exception exception = {
        arbiter->key, step->change,      step->binding, reason,
        state,        failure->sqlstate, message,       policy_rule_name(arbiter->policy),
        NULL};
    recorder_add(arbiter->recorder, &exception, arbiter->form, arbiter->part);
}

/* How many steps go in the next part, all of which are skipped or not. */
static unsigned count_alike(const struct arbiter *arbiter, bool skipped)
{
    unsigned count = 0;
    while (count < arbiter->length && arbiter->next + count < arbiter->batch->steps->len &&
           is_skipped(step_at(arbiter, arbiter->next + count)) == skipped)
        count++;
    return count;
}

static void send_steps(struct arbiter *arbiter)
{
    begin_part(arbiter);
    unsigned end = end_of_change(arbiter, arbiter->next + count_alike(arbiter, false));
    arbiter->length = end - arbiter->next;
    for (unsigned number = arbiter->next; number < end; number++)
        batch_copy_step(arbiter->part, arbiter->batch, number);
    send_part(arbiter, TASK_STEPS);
}

/* The row that it was to delete is gone, which is all that force could bring about. */
static bool is_moot(const struct arbiter *arbiter)
{
    return arbiter->policy->on_conflict == ON_CONFLICT_FORCE &&
           step_at(arbiter, arbiter->next)->kind == CHANGE_DELETE &&
           strcmp(arbiter->reason, REASON_NOT_FOUND) == 0;
}

static void send_record(struct arbiter *arbiter)
{
    bool counts_as_forced = arbiter->policy->mode == MODE_TWO_WAY && is_moot(arbiter);
    begin_part(arbiter);
    if (arbiter->was_to_be_forced)
        add_record(arbiter, step_at(arbiter, arbiter->next), &arbiter->conflict, EXCEPTION_FORCED);
    arbiter->length = MAX(count_alike(arbiter, true), 1);
    for (unsigned number = arbiter->next; number < arbiter->next + arbiter->length; number++)
        add_record(arbiter, step_at(arbiter, number), &arbiter->failure,
                   counts_as_forced ? EXCEPTION_FORCED : EXCEPTION_KEPT);
    send_part(arbiter, TASK_RECORD);
}

static void go_on(struct arbiter *arbiter)
{
    arbiter->form = 0;
    arbiter->way = 0;
    arbiter->was_to_be_forced = false;
    if (arbiter->next == arbiter->batch->steps->len) {
        new_part(arbiter);
        arbiter->part->commits = arbiter->batch->commits;
        arbiter->saved &= !arbiter->batch->commits;
        send_part(arbiter, TASK_NONE);
    } else if (is_skipped(step_at(arbiter, arbiter->next))) {
        arbiter->reason = REASON_SKIPPED;
        arbiter->failure.sqlstate[0] = '\0';
        send_record(arbiter);
    } else {
        send_steps(arbiter);
    }
}

/* ---- Rulings ---- */

/* The record comes first, since it is to show the row as it was. */
static bool try_to_force(struct arbiter *arbiter)
{
    if (arbiter->policy->on_conflict != ON_CONFLICT_FORCE || !policy_is_conflict(arbiter->reason))
        return false;
    begin_part(arbiter);
    arbiter->length = 1;
    add_record(arbiter, step_at(arbiter, arbiter->next), &arbiter->failure, EXCEPTION_FORCED);
    if (!force_write(arbiter->failure.step.change, arbiter->reason, arbiter->policy->mode,
                     arbiter->way, arbiter->part))
        return false;
    send_part(arbiter, TASK_FORCE);
    return true;
}

/* For the failed step, once it has been rolled back. False if apply has to stop. */
static bool rule(struct arbiter *arbiter)
{
    const struct agent_event *failure = &arbiter->failure;
    if (failure->wrong_count && failure->step.statement->compares && failure->reason == NULL) {
        begin_part(arbiter);
        force_look_for(failure->step.change, arbiter->part);
        send_part(arbiter, TASK_LOOK);
        return true;
    }
    if (try_to_force(arbiter))
        return true;
    const char *excuse = is_moot(arbiter)
                             ? arbiter->reason
                             : policy_excuse(arbiter->policy, arbiter->reason, failure->sqlstate);
    if (excuse == NULL)
        return false;
    arbiter->reason = excuse;
    send_record(arbiter);
    return true;
}

static void note_failure(struct arbiter *arbiter, const struct agent_event *event)
{
    arbiter->failure = *event;
    arbiter->failure.step = *step_at(arbiter, arbiter->next);
    arbiter->failure.parameters = batch_parameters(arbiter->batch, arbiter->next);
    arbiter->reason = policy_reason(arbiter->failure.step.kind, event->sqlstate);
}

static void weigh_force(struct arbiter *arbiter, const struct agent_event *event)
{
    arbiter->way++;
    if (arbiter->policy->mode == MODE_TWO_WAY && !event->wrong_count) {
        arbiter->conflict = arbiter->failure;
        arbiter->conflict.reason = arbiter->reason;
        arbiter->was_to_be_forced = true;
    }
    if (arbiter->was_to_be_forced ||
        !policy_is_conflict(policy_reason(CHANGE_UPDATE, event->sqlstate)))
        note_failure(arbiter, event); /* The row itself is refused. */
}

/* Sets the task that follows the retreat. False if the failure is not for the policy. */
static bool weigh(struct arbiter *arbiter, const struct agent_event *event)
{
    const struct statement *statement = event->step.statement;
    if (event->error.kind == ERROR_UNAVAILABLE || statement == NULL || statement == arbiter->save ||
        statement == arbiter->release || event->step.kind == CHANGE_TRUNCATE || event->step.asks)
        return false;
    if (arbiter->task != TASK_STEPS && event->step.binding == NULL) {
        arbiter->form += arbiter->length == 1;
        arbiter->length = 1;
        return arbiter->form < RECORD_FORM_COUNT;
    }
    if (arbiter->task == TASK_FORCE) {
        weigh_force(arbiter, event);
        return true;
    }
    unsigned good = 0;
    while (step_at(arbiter, arbiter->next + good)->change != event->step.change)
        good++;
    if (good == 0) {
        note_failure(arbiter, event);
        arbiter->task = TASK_FORCE;
    }
    arbiter->length = good;
    return true;
}

/* False if apply has to stop at the failure. */
static bool after_retreat(struct arbiter *arbiter)
{
    arbiter->retreating = false;
    if (arbiter->task == TASK_FORCE)
        return rule(arbiter);
    if (arbiter->task == TASK_RECORD)
        send_record(arbiter);
    else
        send_steps(arbiter);
    return true;
}

static void note_suspects(struct arbiter *arbiter)
{
    for (unsigned number = 0; number < arbiter->part->steps->len; number++) {
        const struct step *step = batch_step(arbiter->part, number);
        if (step->answer != NULL)
            key_checks_suspect(arbiter->key_checks, step->position, step->ordinal);
        arbiter->has_suspects |= step->answer != NULL;
    }
}

/* False if apply has to stop at the failure. */
static bool after_look(struct arbiter *arbiter)
{
    bool found = batch_step(arbiter->part, arbiter->part->steps->len - 1)->answer != NULL;
    arbiter->reason = arbiter->failure.reason = found ? REASON_CHECK_FAILED : REASON_NOT_FOUND;
    return rule(arbiter);
}

/* False if the transaction has to be written again. */
static bool after_part(struct arbiter *arbiter)
{
    bool was_smooth = arbiter->task == TASK_STEPS ||
                      (is_skipped(step_at(arbiter, arbiter->next)) && arbiter->form == 0);
    note_suspects(arbiter);
    arbiter->written = true;
    arbiter->next = end_of_change(arbiter, arbiter->next + arbiter->length);
    arbiter->length = was_smooth ? MIN(2 * arbiter->length, (unsigned)PART_LIMIT) : 1;
    if (arbiter->has_suspects && arbiter->next == arbiter->batch->steps->len) {
        agent_fail(&arbiter->failure, AGENT_AGAIN_SQLSTATE, "it has broken a foreign key");
        return false;
    }
    go_on(arbiter);
    return true;
}

static bool after_task(struct arbiter *arbiter)
{
    if (arbiter->retreating)
        return after_retreat(arbiter);
    return arbiter->task == TASK_LOOK ? after_look(arbiter) : after_part(arbiter);
}

/* ---- The interface ---- */

static void arbiter_poll(struct agent *interface, struct agent_event *event)
{
    struct arbiter *arbiter = (struct arbiter *)interface;
    arbiter->agent->operations->poll(arbiter->agent, event);
    if (arbiter->task == TASK_NONE || (event->kind != AGENT_DONE && event->kind != AGENT_FAILED))
        return;
    if (event->kind == AGENT_FAILED) {
        arbiter->retreating = !arbiter->retreating && weigh(arbiter, event);
        if (!arbiter->retreating) {
            arbiter->task = TASK_NONE;
            return;
        }
        arbiter->agent->operations->retreat(arbiter->agent);
    } else if (!after_task(arbiter)) {
        arbiter->task = TASK_NONE;
        *event = arbiter->failure;
        return;
    }
    event->kind = AGENT_WORKED;
}

static void arbiter_write(struct agent *interface, const struct batch *batch, enum share share,
                          uint64_t position)
{
    struct arbiter *arbiter = (struct arbiter *)interface;
    if (!batch->guarded) {
        arbiter->saved &= !batch->commits;
        arbiter->agent->operations->write(arbiter->agent, batch, share, position);
        return;
    }
    arbiter->batch = batch;
    arbiter->position = position;
    arbiter->next = 0;
    arbiter->length = PART_LIMIT;
    arbiter->has_suspects = false;
    go_on(arbiter);
}

static void arbiter_check(struct agent *interface)
{
    struct agent *agent = ((struct arbiter *)interface)->agent;
    agent->operations->check(agent);
}

static void arbiter_roll_back(struct agent *interface)
{
    struct arbiter *arbiter = (struct arbiter *)interface;
    arbiter->saved = false;
    arbiter->agent->operations->roll_back(arbiter->agent);
}

static void arbiter_retreat(struct agent *interface)
{
    struct agent *agent = ((struct arbiter *)interface)->agent;
    agent->operations->retreat(agent);
}

static void arbiter_rest(struct agent *interface, struct rest *rest)
{
    struct agent *agent = ((struct arbiter *)interface)->agent;
    agent->operations->rest(agent, rest);
}

static void arbiter_free(struct agent *interface)
{
    struct arbiter *arbiter = (struct arbiter *)interface;
    arbiter->agent->operations->free(arbiter->agent);
    batch_free(arbiter->part);
    recorder_free(arbiter->recorder);
    statement_free(arbiter->save);
    statement_free(arbiter->release);
    g_free(arbiter);
}

struct agent *arbiter_new(struct agent *agent, const struct conflict_policy *policy,
                          const struct progress_key *key, struct key_checks *key_checks)
{
    static const struct agent_operations operations = {.write = arbiter_write,
                                                       .check = arbiter_check,
                                                       .roll_back = arbiter_roll_back,
                                                       .retreat = arbiter_retreat,
                                                       .poll = arbiter_poll,
                                                       .rest = arbiter_rest,
                                                       .free = arbiter_free};
    struct arbiter *arbiter = g_new0(struct arbiter, 1);
    arbiter->interface.operations = &operations;
    arbiter->agent = agent;
    arbiter->policy = policy;
    arbiter->key = key;
    arbiter->key_checks = key_checks;
    arbiter->recorder = recorder_new('x');
    arbiter->save = statement_new("save", "SAVEPOINT " AGENT_SAVEPOINT, NULL);
    arbiter->release = statement_new("release", "RELEASE " AGENT_SAVEPOINT, NULL);
    return &arbiter->interface;
}
