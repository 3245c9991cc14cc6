/* The duties by which the writing role passes from one node to another. */
#include "apply/ddl/sequences.h"
#include "capture/capture.h"
#include "capture/schema/scope.h"
#include "ctl/duty/duties.h"
#include "ctl/monitor/wait.h"
#include "ctl/node/move/portrait.h"
#include "ctl/node/source.h"
#include "ctl/node/target/subscriber.h"
#include "dataplane/base/lsn.h"
#include "store/control/exceptions.h"
#include "store/control/fence.h"
#include "store/control/marker.h"
#include "store/control/moves.h"
#include "store/control/tables.h"

#define LOOK_PAUSE MILLISECOND

static struct subscriber *subscriber_of(const struct duty *duty)
{
    return node_subscriber(duty->node, duty->subscription->name);
}

static bool goes_on(const struct duty *duty, uint64_t start)
{
    return clock_now() - start < DUTY_PATIENCE && halt_pause(duty->site->database.halt, LOOK_PAUSE);
}

bool duty_capture(const struct duty *duty, struct error *error)
{
    struct source *source = node_source(duty->node);
    if (source == NULL)
        return fail(error, ERROR_OPERATOR, "node %s does not capture, and has kept no changes",
                    duty->site->node->name);
    const struct capture_counters *counters = capture_counters(source_capture(source));
    for (uint64_t start = clock_now(); counter_read(&counters->ready) == 0 && goes_on(duty, start);)
        continue;
    return source_reach_present(source, clock_now() + DUTY_PATIENCE, NULL, error);
}

bool duty_portray(const struct duty *duty, struct error *error)
{
    return portrait_take(duty->pg, duty->subscription, error);
}

bool duty_quieten(const struct duty *duty, struct error *error)
{
    return fence_await_writers(duty->pg, &duty->key, clock_now() + DUTY_PATIENCE, error);
}

bool duty_drain(const struct duty *duty, struct error *error)
{
    json_t *marks = json_deep_copy(json_object_get(duty->request, "marks"));
    uint64_t patience = member_count(duty->request, "patience");
    json_object_set_new(duty->outcome, "marks", marks);
    return wait_for_subscriptions(duty->node, marks, clock_now() + MAX(patience, LOOK_PAUSE),
                                  error);
}

/* Its commit flushes all before it, and no promotion loses that. */
static bool open_log(const struct duty *duty, struct error *error)
{
    struct source *source = node_source(duty->node);
    if (source != NULL && !portrait_take(duty->pg, duty->subscription, error))
        return false;
    g_autoptr(PGresult) row = pg_query(duty->pg, MARKER_EMIT_SQL ", pg_current_xact_id()",
                                       PG_ARGUMENTS(MARKER_WAIT), error);
    uint64_t opening = row != NULL ? lsn_parse(PQgetvalue(row, 0, 0)) : 0;
    if (row == NULL || (source != NULL &&
                        !capture_await_standbys(source_capture(source), duty->pg, opening, error)))
        return false;
    json_object_update_new(duty->outcome, json_pack("{so sI}", "opening", report_position(opening),
                                                    "first_xid", (json_int_t)pg_number(row, 0, 1)));
    return true;
}

/* A target that has crashed since the drain is found out by its progress row. An old source gets a
 * new one. */
bool duty_seal(const struct duty *duty, struct error *error)
{
    const struct move *move = &duty->course.move;
    struct subscriber *subscriber = subscriber_of(duty);
    uint64_t mark = member_position(duty->request, "mark");
    uint64_t visible = mark;
    uint64_t stored = 0;
    uint64_t sealed = 0;
    if (subscriber != NULL)
        subscriber_read_positions(subscriber, &visible, &stored);
    if ((subscriber == NULL && !tables_forget_subscription(duty->pg, &duty->key, error)) ||
        !moves_seal(duty->pg, &duty->key, move->ticket, &sealed, error))
        return false;
    if (visible < mark || sealed < stored)
        return fail(error, ERROR_UNAVAILABLE, "node %s has lost some of what it had applied",
                    duty->site->node->name);
    return mark == 0 || strcmp(move->heir, duty->site->node->name) != 0 || open_log(duty, error);
}

/* ---- A failover ---- */

static bool turn_dial(const struct duty *duty, enum dial_kind kind, bool to_zero,
                      struct error *error)
{
    struct dial *dial = dials_find(node_host(duty->node)->dials, kind, duty->subscription->name);
    uint64_t value = to_zero ? 0 : dial->configured;
    bool is_turned = atomic_load(&dial->value) == value ||
                     dial_turn(dial, duty->site->database.state, value, error);
    node_obey_dials(duty->node);
    return is_turned;
}

/* The queue's position is that of its last whole transaction. */
bool duty_empty(const struct duty *duty, struct error *error)
{
    struct subscriber *subscriber = subscriber_of(duty);
    if (subscriber == NULL)
        return true;
    if (!turn_dial(duty, DIAL_APPLY, true, error) || !turn_dial(duty, DIAL_DELAY, true, error))
        return false;
    json_auto_t *problems = json_array();
    json_auto_t *report = subscriber_report(subscriber, false, problems);
    uint64_t goal = member_position(json_object_get(report, "queue"), "position");
    uint64_t visible = 0;
    uint64_t stored = 0;
    uint64_t start = clock_now();
    do
        subscriber_read_positions(subscriber, &visible, &stored);
    while (visible < goal && goes_on(duty, start));
    const json_t *problem = json_array_get(problems, 0);
    return visible >= goal ||
           fail(error, ERROR_UNAVAILABLE,
                "node %s has applied up to " LSN_FORMAT ", of " LSN_FORMAT " received%s%s",
                duty->site->node->name, LSN_PARTS(visible), LSN_PARTS(goal),
                problem != NULL ? "; " : "", member_text(problem, "message"));
}

static bool read_parting(const struct duty *duty, struct subscriber *subscriber,
                         struct error *error)
{
    for (uint64_t start = clock_now(); !subscriber_is_holding(subscriber);) {
        if (!goes_on(duty, start))
            return fail(error, ERROR_UNAVAILABLE, "apply on node %s has not stopped yet",
                        duty->site->node->name);
    }
    struct progress progress = {0};
    uint64_t epoch = 0;
    if (!tables_claim(duty->pg, &duty->key, &epoch, error) ||
        !progress_flush(duty->pg, &duty->key, &progress, error) ||
        !turn_dial(duty, DIAL_DELAY, false, error))
        return false;
    /* Until it has taken up the donor's log, its position is in that of an earlier source. */
    const struct member *member = course_member(&duty->course, duty->site->node->name);
    bool is_in_step =
        member == NULL || member->entry == ENTRY_NONE || member->ticket == progress.ticket;
    json_auto_t *problems = json_array();
    json_auto_t *report = subscriber_report(subscriber, false, problems);
    json_object_update_new(
        duty->outcome,
        json_pack("{so sI sI sb}", "parting", report_position(is_in_step ? progress.position : 0),
                  "parted_at", (json_int_t)progress_anchor(&progress, progress.position).time,
                  "incarnation", (json_int_t)progress.incarnation, "is_short_of_rows",
                  progress.position == 0 ||
                      json_array_size(member_at(report, "tables/unready")) > 0));
    return true;
}

bool duty_leap_sequences(const struct duty *duty, struct pg *pg, bool only_if_behind,
                         struct error *error)
{
    const struct subscription_config *subscription = duty->subscription;
    const struct schema_scope scope = {subscription->selection, &subscription->mappings, NULL};
    json_t *notes = json_array();
    json_object_set_new(duty->outcome, "notes", notes);
    json_auto_t *batches = scope_list_sequences(&scope, pg, error);
    for (size_t index = 0; index < json_array_size(batches); index++) {
        if (!sequences_leap(pg, json_string_value(json_array_get(batches, index)),
                            subscription->sequence_margin, only_if_behind, notes, error))
            return false;
    }
    return batches != NULL;
}

bool duty_cut(const struct duty *duty, struct error *error)
{
    struct subscriber *subscriber = subscriber_of(duty);
    return (subscriber == NULL || read_parting(duty, subscriber, error)) &&
           duty_leap_sequences(duty, duty->pg, false, error) &&
           moves_forget_merged(duty->pg, &duty->key, error) && open_log(duty, error);
}

bool duty_count_exceptions(const struct duty *duty, struct error *error)
{
    struct exception_counts counts = {.last_id = -1};
    return exceptions_count(duty->pg, &duty->key, &counts, error) &&
           json_object_set_new(duty->outcome, "open", json_integer((json_int_t)counts.open)) == 0;
}
