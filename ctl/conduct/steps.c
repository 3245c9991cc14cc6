/* What each step of a move does. The nodes have stored the course with that step by then. */
#include <inttypes.h>

#include "ctl/alert/shell.h"
#include "ctl/conduct/parts.h"
#include "ctl/node/report.h"

#define USUAL_PAUSE_LIMIT (30 * SECOND)
#define HOOK_PATIENCE (30 * SECOND)
/* A failover that is forced waits no longer for an apply that stands still. */
#define STANDSTILL_PATIENCE (5 * SECOND)
/* A drain's marks are set afresh after this. */
#define DRAIN_PATIENCE (10 * SECOND)
/* The targets are close once a drain is as quick as this, or drains no longer get quicker. */
#define CLOSE_SPAN (250 * MILLISECOND)

struct stepping {
    struct conductor *conductor;
    enum move_step step;
    struct leg *leg; /* The one at hand, or for a step that is taken once, the first. */
    const struct move *move;
};

static uint64_t timeout_of(const struct conductor *conductor, uint64_t usual)
{
    double timeout = conductor->wishes->timeout;
    return timeout < 0 ? usual : (uint64_t)(timeout * (double)SECOND);
}

uint64_t step_deadline(const struct conductor *conductor)
{
    return conductor->paused_at != 0
               ? conductor->paused_at + timeout_of(conductor, USUAL_PAUSE_LIMIT)
               : NEVER;
}

/* Takes over `more`, which may be NULL. The outcome is a new reference. */
static json_t *ask(const struct stepping *at, const char *node, const char *duty, json_t *more,
                   struct error *error)
{
    json_auto_t *held = more;
    return envoy_insist(at->conductor,
                        &(struct request){node, at->leg->subscription->name, duty, held},
                        step_deadline(at->conductor), error);
}

static void pass_on_notes(const struct stepping *at, const json_t *outcome)
{
    const json_t *notes = json_object_get(outcome, "notes");
    for (size_t index = 0; index < json_array_size(notes); index++)
        conductor_warn(at->conductor, "%s", json_string_value(json_array_get(notes, index)));
}

static bool have(const struct stepping *at, const char *node, const char *duty, json_t *more,
                 struct error *error)
{
    json_auto_t *outcome = ask(at, node, duty, more, error);
    pass_on_notes(at, outcome);
    return outcome != NULL;
}

/* ---- Before writes are held up ---- */

/* The backlog is whole once the primary is fenced, and its capture has read to the end. */
static bool complete_backlog(const struct stepping *at, struct error *error)
{
    const char *heir = at->move->heir;
    return have(at, heir, "keep_up", NULL, error) && have(at, heir, "quieten", NULL, error) &&
           have(at, heir, "capture", NULL, error);
}

/* The plan may have seen only a part of it. */
static bool require_only_rows(const struct stepping *at, struct error *error)
{
    if (at->move->kind == MOVE_DISCARD || at->conductor->wishes->forces)
        return true;
    json_auto_t *backlog =
        complete_backlog(at, error) ? ask(at, at->move->heir, "read_backlog", NULL, error) : NULL;
    return backlog != NULL && (member_count(backlog, "notices") == 0 ||
                               fail(error, ERROR_OPERATOR, UNMERGED_TEXT ", and --force goes on"));
}

static bool set_up(const struct stepping *at, struct error *error)
{
    const struct move *move = at->move;
    const struct member *heir = course_member(&at->leg->course, move->heir);
    bool returns = move_is_switchback(move->kind);
    const char *source = returns ? move->donor : move->heir;
    bool merges = move->kind == MOVE_MERGE_BOTH || move->kind == MOVE_MERGE_PRIMARY;
    return have(at, move->heir, "set_up", json_pack("{ss}", "source", source), error) &&
           (move_is_failover(move->kind) ||
            have(at, move->donor, "set_up", json_pack("{ss}", "source", source), error)) &&
           (!returns || require_only_rows(at, error)) &&
           (!merges || heir->entry != ENTRY_NONE || have(at, move->heir, "seal", NULL, error));
}

static bool capture(const struct stepping *at, struct error *error)
{
    return have(at, at->move->heir, "capture", NULL, error) &&
           (move_is_failover(at->move->kind) || have(at, at->move->heir, "keep_up", NULL, error));
}

static bool merge(const struct stepping *at, struct error *error)
{
    const struct move *move = at->move;
    return (at->step == STEP_RECHECK || complete_backlog(at, error)) &&
           have(at, move->donor, "merge", json_pack("{sb}", "judges", at->step != STEP_MERGE),
                error);
}

static bool spread(const struct stepping *at, struct error *error)
{
    return performance_spread(at->conductor, at->leg, at->step == STEP_TIDY ? "tidy" : "await",
                              error);
}

json_t *step_drain(const struct conductor *conductor, enum move_step step, uint64_t deadline,
                   struct error *error)
{
    json_t *marks = json_object();
    const struct leg *first = NULL;
    for (unsigned index = conductor->legs->len; index-- > 0;) {
        const struct leg *leg = leg_at(conductor, index);
        if (step == STEP_NONE || leg->course.move.step == step) {
            json_object_set_new(marks, leg->subscription->name, json_null());
            first = leg;
        }
    }
    uint64_t patience = MIN(DRAIN_PATIENCE, deadline - MIN(deadline, clock_now()));
    json_auto_t *more = json_pack("{so sI}", "marks", marks, "patience", (json_int_t)patience);
    g_assert(first != NULL);
    json_auto_t *outcome = envoy_insist(
        conductor,
        &(struct request){first->course.move.heir, first->subscription->name, "drain", more},
        deadline, error);
    return json_incref(json_object_get(outcome, "marks"));
}

static bool for_each_leg(const struct stepping *first,
                         bool (*take)(const struct stepping *, struct error *), struct error *error)
{
    for (unsigned index = 0; index < first->conductor->legs->len; index++) {
        struct leg *leg = leg_at(first->conductor, index);
        const struct stepping at = {first->conductor, first->step, leg, &leg->course.move};
        if (at.move->step == at.step && !take(&at, error))
            return false;
    }
    return true;
}

/* All that can be is done ahead of the pause: the triggers, and the bulk of the portrait. */
static bool get_ready(const struct stepping *at, struct error *error)
{
    bool turns = at->move->kind != MOVE_MERGE_BOTH;
    return !turns || (have(at, at->move->donor, "keep_up", NULL, error) &&
                      have(at, at->move->heir, "portray", NULL, error));
}

static bool catch_up(const struct stepping *at, struct error *error)
{
    if (!for_each_leg(at, get_ready, error))
        return false;
    for (uint64_t last = NEVER;;) {
        uint64_t start = clock_now();
        json_auto_t *marks = step_drain(at->conductor, at->step, NEVER, error);
        uint64_t span = clock_now() - start;
        if (marks == NULL || span <= CLOSE_SPAN || span >= last / 4 * 3)
            return marks != NULL;
        last = span;
    }
}

static bool require_settled(const struct stepping *at, struct error *error)
{
    json_auto_t *of_donor = ask(at, at->move->donor, "count_exceptions", NULL, error);
    json_auto_t *of_heir =
        of_donor != NULL ? ask(at, at->move->heir, "count_exceptions", NULL, error) : NULL;
    return of_heir != NULL &&
           (member_count(of_donor, "open") + member_count(of_heir, "open") == 0 ||
            fail(error, ERROR_OPERATOR,
                 "both nodes have written some rows of %s, and the secondary's stand. That leaves "
                 "open exceptions: %" PRIu64 " on node %s and %" PRIu64
                 " on node %s. See `tailrace "
                 "exceptions`, and `retry` or `dismiss` each%s",
                 at->leg->subscription->name, member_count(of_donor, "open"), at->move->donor,
                 member_count(of_heir, "open"), at->move->heir,
                 at->move->kind == MOVE_MERGE_PRIMARY ? ". In this way, a change that the primary "
                                                        "could not take is lost if you dismiss it"
                                                      : ""));
}

/* On the node whose rows the other is to get. */
static bool require_parents(const struct stepping *at, struct error *error)
{
    const struct move *move = at->move;
    const char *node = move->kind == MOVE_MERGE_PRIMARY ? move->heir : move->donor;
    return at->conductor->wishes->forces || have(at, node, "check_keys", NULL, error) ||
           fail(error, error->kind, "%s. Mend that on node %s, or add --force", error->text,
                move->donor);
}

static bool settle(const struct stepping *at, struct error *error)
{
    return require_settled(at, error) && require_parents(at, error) &&
           (at->move->kind != MOVE_MERGE_PRIMARY || at->conductor->wishes->forces ||
            briefing_compare_schemas(at->conductor, at->leg, error));
}

static bool compare(const struct stepping *at, const char *command, struct error *error)
{
    bool has_turned = move_has_turned(&at->leg->course);
    g_autofree char *line =
        g_strdup_printf("%s --limit 1 --subscription=%s --to=%s", command,
                        at->leg->subscription->name, has_turned ? at->move->donor : at->move->heir);
    json_auto_t *answer = envoy_command(at->conductor, line, error);
    return answer != NULL && (member_flag(answer, "ok") ||
                              fail(error, ERROR_OPERATOR, "%s", member_text(answer, "error")));
}

/* After the turn both nodes are fenced, so there must be a way past a node that is lost. */
static bool verify(const struct stepping *at, struct error *error)
{
    bool has_turned = move_has_turned(&at->leg->course);
    if (has_turned && at->conductor->wishes->forces && at->leg->resumed_at == STEP_VERIFY) {
        conductor_warn(at->conductor, "the copies have not been compared; run `tailrace diff`");
        return true;
    }
    if (has_turned)
        fputs("        writes wait for this; to do without it, interrupt, and add --force\n",
              stderr);
    json_auto_t *marks = step_drain(at->conductor, at->step, NEVER, error);
    return marks != NULL && (compare(at, "diff", error) ||
                             (compare(at, "repair --yes", error) && compare(at, "diff", error)));
}

/* ---- Hooks ---- */

static json_t *list_legs(const struct conductor *conductor, size_t place)
{
    g_autoptr(GString) list = g_string_new(NULL);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned index = 0; index < conductor->legs->len; index++) {
        struct leg *leg = leg_at(conductor, index);
        char *const names[] = {leg->course.move.donor, leg->course.move.heir,
                               leg->subscription->name};
        if (leg->course.move.kind != MOVE_NONE && g_hash_table_add(seen, names[place]))
            g_string_append_printf(list, "%s%s", list->len > 0 ? "," : "", names[place]);
    }
    return json_string(list->str);
}

static bool run_hook(const struct stepping *at, struct error *error)
{
    const struct conductor *conductor = at->conductor;
    enum hook hook = at->step == STEP_PAUSE                               ? HOOK_PAUSE
                     : at->step == STEP_POINT || at->step == STEP_UNPOINT ? HOOK_POINT
                                                                          : HOOK_RESUME;
    const struct hook_config *config = &conductor->config->hooks[hook];
    bool undoes = at->move->is_undone;
    *error = config->problem;
    if (conductor->wishes->skips_hooks || (config->command == NULL && error->kind == ERROR_NONE))
        return true;
    json_auto_t *about = json_pack("{ss ss so so so ss}", "move", move_command(at->move->kind),
                                   "hook", hook_names[hook], "from", list_legs(conductor, undoes),
                                   "to", list_legs(conductor, !undoes), "subscriptions",
                                   list_legs(conductor, 2), "undo", undoes ? "1" : "");
    const struct shell_job job = {config->command, about, "TAILRACE_",
                                  MAX(timeout_of(conductor, HOOK_PATIENCE), SECOND), NULL};
    if (config->command != NULL && shell_run(&job, error))
        return true;
    fail(error, ERROR_OPERATOR, "the hook `%s` has failed (%s); mend it, or add --no-hooks",
         hook_names[hook], error->text);
    bool goes_on = undoes || (move_is_failover(at->move->kind) && conductor->wishes->forces);
    if (goes_on)
        conductor_warn(conductor, "%s. Make sure that the application reaches node %s", error->text,
                       undoes ? at->move->donor : at->move->heir);
    return goes_on;
}

/* ---- While writes are held up ---- */

/* Nothing must keep a failover from its end. */
static void try_to_fence_heir(const struct stepping *at)
{
    struct request request = {at->move->heir, at->leg->subscription->name, "keep_up", NULL};
    uint64_t deadline = clock_now() + STANDSTILL_PATIENCE;
    struct error fault;
    json_auto_t *fenced = envoy_insist(at->conductor, &request, deadline, &fault);
    request.duty = "quieten";
    json_auto_t *quiet =
        fenced != NULL ? envoy_insist(at->conductor, &request, deadline, &fault) : NULL;
    if (quiet == NULL)
        conductor_warn(at->conductor,
                       "a merge may undo what is written to node %s before it is opened (%s)",
                       at->move->heir, fault.text);
}

/* A table may have been made while the last writers were ending. */
static bool fence(const struct stepping *at, struct error *error)
{
    const char *donor = at->move->donor;
    if (!move_is_failover(at->move->kind))
        return have(at, donor, "keep_up", NULL, error) && have(at, donor, "quieten", NULL, error) &&
               have(at, donor, "keep_up", NULL, error) && have(at, donor, "quieten", NULL, error);
    try_to_fence_heir(at);
    json_auto_t *outcome =
        conductor_lacks(at->conductor, donor)
            ? NULL
            : envoy_insist(at->conductor,
                           &(struct request){donor, at->leg->subscription->name, "keep_up", NULL},
                           clock_now(), error);
    if (outcome == NULL)
        conductor_warn(at->conductor,
                       "the database of node %s cannot be fenced now. It is as soon as that node "
                       "reaches both it and node %s; until then, keep the application away from it",
                       donor, at->move->heir);
    return true;
}

static bool seal(const struct stepping *at, const json_t *marks, struct error *error)
{
    struct course *course = &at->leg->course;
    const char *name = at->leg->subscription->name;
    json_auto_t *more = json_pack("{sO}", "mark", json_object_get(marks, name));
    for (unsigned index = 0; index <= course->member_count; index++) {
        const struct member *member = index < course->member_count ? &course->members[index] : NULL;
        if (member != NULL && member->membership == MEMBER_FORGOTTEN)
            continue;
        const char *node = member != NULL ? member->node : at->move->donor;
        json_auto_t *outcome =
            envoy_ask(at->conductor, &(struct request){node, name, "seal", more}, error);
        if (outcome == NULL)
            return false;
        if (strcmp(node, at->move->heir) == 0)
            course->move.junction =
                (struct junction){.parting = member_position(marks, name),
                                  .opening = member_position(outcome, "opening")};
    }
    return true;
}

static bool drain_once(const struct stepping *first, struct error *error)
{
    struct conductor *conductor = first->conductor;
    json_auto_t *marks = step_drain(conductor, first->step, step_deadline(conductor), error);
    bool is_sealed = marks != NULL;
    error->kind = is_sealed ? error->kind : ERROR_OPERATOR;
    for (unsigned index = 0; is_sealed && index < conductor->legs->len; index++) {
        struct leg *leg = leg_at(conductor, index);
        is_sealed =
            leg->course.move.step != first->step ||
            seal(&(struct stepping){conductor, first->step, leg, &leg->course.move}, marks, error);
    }
    return is_sealed;
}

static bool drain(const struct stepping *at, struct error *error)
{
    struct patience patience = {0};
    while (!drain_once(at, error)) {
        if (!envoy_waits(&patience, step_deadline(at->conductor), error))
            return false;
    }
    return true;
}

/* Each try takes a second, and its failure says how far apply has got. */
static bool empty(const struct stepping *at, struct error *error)
{
    const struct conductor *conductor = at->conductor;
    const struct request request = {at->move->heir, at->leg->subscription->name, "empty", NULL};
    uint64_t span =
        timeout_of(conductor, conductor->wishes->forces ? STANDSTILL_PATIENCE : USUAL_PAUSE_LIMIT);
    struct patience patience = {0};
    struct error last = {0};
    for (uint64_t moved_at = clock_now();;) {
        json_auto_t *outcome = envoy_ask(conductor, &request, error);
        if (outcome != NULL)
            return true;
        moved_at = strcmp(last.text, error->text) != 0 ? clock_now() : moved_at;
        last = *error;
        if (!envoy_waits(&patience, moved_at + span, error))
            break;
    }
    if (!conductor->wishes->forces || g_str_has_prefix(error->text, "interrupted"))
        return fail(error, ERROR_OPERATOR, "%s. With --force the rest is left stranded",
                    error->text);
    conductor_warn(conductor, "%s. The rest is left stranded", last.text);
    return true;
}

/* An heir that was stranded itself has had none of the donor's writes. */
static bool cut(const struct stepping *at, struct error *error)
{
    struct course *course = &at->leg->course;
    json_auto_t *outcome = ask(at, at->move->heir, "cut", NULL, error);
    pass_on_notes(at, outcome);
    uint64_t parting = member_position(outcome, "parting");
    course->move.junction =
        (struct junction){parting != 0 ? parting : course->junction.opening,
                          member_count(outcome, "parted_at"),
                          parting != 0 ? member_count(outcome, "incarnation") : 0,
                          member_position(outcome, "opening"),
                          member_count(outcome, "first_xid"),
                          member_flag(outcome, "is_short_of_rows")};
    return outcome != NULL;
}

static bool recheck(const struct stepping *at, struct error *error)
{
    return merge(at, error) && require_settled(at, error) && require_parents(at, error);
}

static bool open_source(const struct stepping *at, struct error *error)
{
    bool is_lost = at->step == STEP_UNFENCE && move_is_failover(at->move->kind);
    struct error ignored;
    json_auto_t *outcome =
        is_lost ? envoy_ask(at->conductor,
                            &(struct request){at->move->donor, at->leg->subscription->name,
                                              "keep_up", NULL},
                            &ignored)
                : ask(at, at->leg->course.source, "keep_up", NULL, error);
    return is_lost || outcome != NULL;
}

/* ---- Afterwards ---- */

/* Only the replica role, or an owner who turns a trigger off, gets past a fence. */
static bool audit(const struct stepping *at, struct error *error)
{
    const char *donor = at->move->donor;
    const char *name = at->leg->subscription->name;
    json_auto_t *more = json_pack("{sb}", "followed", true);
    json_auto_t *outcome =
        envoy_ask(at->conductor, &(struct request){donor, name, "read_backlog", more}, error);
    uint64_t count = member_count(outcome, "transactions");
    if (outcome == NULL || json_object_get(outcome, "incomplete") != NULL)
        conductor_warn(at->conductor,
                       "it cannot be told whether node %s was written past its fence, so run "
                       "`tailrace diff` (%s)",
                       donor, outcome == NULL ? error->text : member_text(outcome, "incomplete"));
    if (count == 0)
        return true;
    conductor_warn(at->conductor,
                   "node %s has committed transactions past its fence (%" PRIu64 "), which node %s "
                   "may not have; `tailrace diff` shows their rows",
                   donor, count, at->move->heir);
    json_object_set_new(at->conductor->report, "breached", json_true());
    return have(at, donor, "note_breach", NULL, error);
}

/* The writes are safe by now, so a target that is slow to follow is no failure. */
static bool reverse(const struct stepping *at, struct error *error)
{
    if (!for_each_leg(at, spread, error))
        return false;
    if (at->move->kind != MOVE_SWITCHOVER)
        return true;
    json_auto_t *marks = step_drain(at->conductor, at->step, clock_now() + DRAIN_PATIENCE, error);
    if (marks == NULL)
        conductor_warn(
            at->conductor,
            "the targets have not caught up with node %s yet; see `tailrace status` (%s)",
            at->move->heir, error->text);
    return true;
}

/* ---- The table ---- */

static const struct {
    bool (*take)(const struct stepping *at, struct error *error);
    bool is_for_all; /* It is taken once, for all legs. */
    const char *description;
} steps[STEP_COUNT] = {
    [STEP_SET_UP] = {set_up, false, "set the nodes up for their new roles"},
    [STEP_CAPTURE] = {capture, false, "start to capture on <heir>, for the way back"},
    [STEP_MERGE] = {merge, false,
                    "merge the stranded transactions of <heir> into <donor>, whose own rows win"},
    [STEP_JUDGE] = {merge, false, "record the stranded changes that <donor> has written over"},
    [STEP_REJOIN] = {spread, false, "have <heir> take the changes of <donor>"},
    [STEP_CATCH_UP] = {catch_up, true, "wait until <heir> is close behind"},
    [STEP_SETTLE] = {settle, false, "stop here while an exception is open, or a key broken"},
    [STEP_VERIFY] = {verify, false, "repair the rows that differ, and prove the copies equal"},
    [STEP_PAUSE] = {run_hook, true, "run the hook `pause`, if there is one"},
    [STEP_FENCE] = {fence, false, "fence <donor>, which then takes no writes"},
    [STEP_DRAIN] = {drain, true, "bring its last commits and its sequences to <heir>"},
    [STEP_EMPTY] =
        {empty, false,
         "apply each whole transaction that <heir> has received, despite any pause or delay"},
    [STEP_CUT] = {cut, false, "stop there, and move the sequences past what <donor> may have used"},
    [STEP_RECHECK] = {recheck, false, "go back if that has written over more stranded changes"},
    [STEP_POINT] = {run_hook, true, "run the hook `point`; after this there is no going back"},
    [STEP_OPEN] = {open_source, false, "open <heir> to writes"},
    [STEP_RESUME] = {run_hook, true, "run the hook `resume`"},
    [STEP_AUDIT] = {audit, false, "check that nothing has got past the fence of <donor>"},
    [STEP_REVERSE] = {reverse, true, "make node <heir> the source"},
    [STEP_TIDY] = {spread, false, "take away the slots, queues and triggers that are left over"},
    [STEP_UNPOINT] = {run_hook, true, "run the hook `point`, back to <donor>"},
    [STEP_UNFENCE] = {open_source, false, "open <donor> to writes again"},
    [STEP_UNPAUSE] = {run_hook, true, "run the hook `resume`"},
};

char *step_describe(const struct course *course, enum move_step step)
{
    const struct move *move = &course->move;
    bool refreshes = move->kind == MOVE_MERGE_SECONDARY || move->kind == MOVE_DISCARD;
    const char *description =
        step == STEP_REJOIN && refreshes ? "replace the rows of <heir> by those of <donor>"
        : step == STEP_FENCE && move_is_failover(move->kind)
            ? "fence <donor> if it can be reached, or else once it is back"
        : step == STEP_REVERSE && move->kind == MOVE_MERGE_PRIMARY
            ? "make node <heir> the source, and replace the rows of <donor> by its own"
            : steps[step].description;
    GString *text = g_string_new(description);
    g_string_replace(text, "<donor>", move->donor, 0);
    g_string_replace(text, "<heir>", move->heir, 0);
    return g_string_free(text, FALSE);
}

bool step_take(struct conductor *conductor, enum move_step step, struct error *error)
{
    for (unsigned index = 0; index < conductor->legs->len; index++) {
        struct leg *leg = leg_at(conductor, index);
        const struct stepping at = {conductor, step, leg, &leg->course.move};
        if (at.move->step == step)
            return steps[step].is_for_all ? steps[step].take(&at, error)
                                          : for_each_leg(&at, steps[step].take, error);
    }
    return true;
}
