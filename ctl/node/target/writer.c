#include "ctl/node/target/writer.h"

#include "apply/agent/pg_agent.h"
#include "apply/rejection.h"
#include "apply/session.h"
#include "ctl/node/target/columns.h"
#include "ctl/node/target/returns.h"
#include "dataplane/base/log.h"
#include "store/control/exceptions.h"

void writer_init(struct writer *writer, bool is_spill, const struct writer_options *options)
{
    const struct subscription_config *subscription = options->subscription;
    struct queue *queue = options->queue;
    struct waker *stages = runner_waker(options->runner);
    *writer = (struct writer){.is_spill = is_spill};
    writer->cursor =
        is_spill ? queue_disk_cursor(queue, "spill", stages) : queue_cursor(queue, "apply", stages);
    writer->apply = apply_new(&(struct apply_options){
        .cursor = writer->cursor,
        .source = subscription->source->name,
        .waker = stages,
        .owner = options->owner,
        .agents = subscription->agents,
        .memory = subscription->apply_memory,
        .eager = is_spill,
        .key = options->key,
        .policy = subscription->policy,
        .seat = is_spill ? NULL : options->seat,
        .queue = subscription->policy.mode != MODE_ONE_WAY ? queue_appender(queue) : NULL});
    runner_add(options->runner, apply_stage(writer->apply));
}

void writer_clear(struct writer *writer)
{
    apply_free(writer->apply);
    apply_outcome_clear(&writer->halt);
}

bool writer_start(struct writer *writer, const struct clerk *clerk, const struct progress *progress,
                  GArray *skips, struct error *error)
{
    struct agent *agent =
        pg_agent_new(pg_database(clerk->pg), clerk->key, progress->epoch, writer->is_spill, error);
    if (agent == NULL)
        return false;
    uint64_t position = writer->is_spill ? progress->spill_position : progress->position;
    apply_start(writer->apply, agent,
                &(struct apply_terms){
                    progress->incarnation, progress->forebear, progress_anchor(progress, position),
                    skips,
                    writer->is_spill ? 0 : book_find(clerk->book, LABEL_OF_SIGNALS).life.position});
    writer->epoch = progress->epoch;
    writer->running = true;
    return true;
}

void writer_hire(struct writer *writer, const struct clerk *clerk)
{
    if (!writer->running || !apply_wants_agent(writer->apply))
        return;
    struct error error;
    const struct database *database = pg_database(clerk->pg);
    struct agent *agent = NULL;
    if (session_require_spare_connection(clerk->pg, &error))
        agent = pg_agent_new(database, clerk->key, writer->epoch, writer->is_spill, &error);
    if (agent == NULL && !halt_raised(database->halt))
        log_warning("agents_short", clerk->subject,
                    "goes on with fewer connections than `agents` allows; lower that, or let the "
                    "target take more: %s",
                    error.text);
    apply_hire(writer->apply, agent);
}

static bool bind_and_answer(struct writer *writer, const struct clerk *clerk, struct table *table,
                            struct book_entry entry, struct error *error)
{
    g_autoptr(binding_handle) binding = NULL;
    bool usable = false;
    /* Why it does not fit is found out again if a change ever needs it. */
    if (clerk_bind(clerk, table, &binding, error) == FIT_UNKNOWN ||
        (binding != NULL && binding->oid == entry.oid &&
         !columns_are_known(clerk, binding, &usable, error)))
        return false;
    apply_answer(writer->apply, usable ? g_steal_pointer(&binding) : NULL, entry.life.position);
    return true;
}

static bool answer_for_ignored(struct writer *writer, const struct clerk *clerk,
                               struct table *table, struct error *error)
{
    struct binding *binding = NULL;
    if (clerk_bind(clerk, table, &binding, error) != FIT_GOOD)
        return false;
    apply_answer(writer->apply, binding, 0);
    return true;
}

static bool answer_for_return(struct writer *writer, const struct clerk *clerk, struct table *table,
                              struct error *error)
{
    struct apply_answer answer;
    if (!returns_answer(clerk, table, &answer, error))
        return false;
    if (answer.passed_over)
        apply_pass_over(writer->apply, UINT64_MAX);
    else
        apply_answer(writer->apply, answer.binding, answer.loaded_position);
    return true;
}

bool writer_answer(struct writer *writer, const struct clerk *clerk, struct error *error)
{
    struct table *table = writer->running ? apply_question(writer->apply) : NULL;
    if (table == NULL)
        return true;
    if (!writer->is_spill && table_records_ignored(table))
        return answer_for_ignored(writer, clerk, table, error);
    if (clerk->subscription->lead != NULL)
        return answer_for_return(writer, clerk, table, error);
    g_autofree char *label = qualified_name_text(table->shape.name);
    struct book_entry entry = book_find(clerk->book, label);
    enum table_phase phase = entry.life.phase;
    if (writer->is_spill ? phase == PHASE_CATCHING_UP : table_in_main_stream(phase))
        return bind_and_answer(writer, clerk, table, entry, error);
    if (writer->is_spill && !table_stands_for_all(table))
        apply_answer(writer->apply, NULL, UINT64_MAX);
    else if (writer->is_spill)
        apply_answer(writer->apply, NULL, 0);
    else if (phase == PHASE_UNKNOWN || phase == PHASE_GONE)
        apply_answer(writer->apply, NULL, entry.life.position);
    else
        apply_pass_over(writer->apply, entry.life.position);
    return true;
}

void writer_interrupt(struct writer *writer)
{
    if (writer->running)
        apply_interrupt(writer->apply);
}

bool writer_collect(struct writer *writer)
{
    if (!writer->running || !apply_collect(writer->apply, &writer->halt))
        return false;
    writer->running = false;
    writer->halted_at = writer_stored(writer);
    return true;
}

bool writer_conclude(struct writer *writer, const struct clerk *clerk, struct error *error)
{
    struct apply_outcome *outcome = &writer->halt;
    if (outcome->kind != APPLY_REJECTED && outcome->kind != APPLY_FAILED)
        return true;
    bool stops_table =
        writer->is_spill || (outcome->kind == APPLY_REJECTED &&
                             clerk->subscription->policy.on_error == ON_ERROR_STOP_TABLE);
    bool recorded = outcome->kind == APPLY_FAILED ||
                    rejection_record(outcome, clerk->pg, clerk->key,
                                     policy_rule_name(&clerk->subscription->policy),
                                     stops_table ? EXCEPTION_KEPT : EXCEPTION_STOPPED, error);
    if (recorded && stops_table && outcome->error.kind != ERROR_UNAVAILABLE)
        return true;
    if (recorded)
        *error = outcome->error;
    return false;
}

void writer_review_halt(struct writer *writer, const struct progress *progress)
{
    uint64_t position = writer->is_spill ? progress->spill_position : progress->position;
    if ((writer->halt.recaptured_at != 0 || writer->halt.has_signals ||
         writer->halt.has_alterations) &&
        (progress->epoch != writer->epoch + 1 || position != writer->halted_at))
        apply_outcome_clear(&writer->halt);
}

uint64_t writer_position(const struct writer *writer)
{
    return counter_read(&apply_counters(writer->apply)->position);
}

uint64_t writer_stored(const struct writer *writer)
{
    return counter_read(&apply_counters(writer->apply)->stored);
}
