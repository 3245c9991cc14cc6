/* What commands ask of an instance. */
#include "ctl/ha/parts.h"
#include "ctl/node/report.h"
#include "dataplane/base/clock.h"

#define HEIR_PATIENCE (10 * SECOND)

/* ---- Reports ---- */

static void add_problem(json_t *problems, const char *part, json_t *message)
{
    json_array_append_new(problems,
                          json_pack("{ss ss ss so}", "part", part, "code", "mirror_retrying",
                                    "kind", "retrying", "message", message));
}

static const char *describe_mirror(const struct instance *instance, unsigned index,
                                   const struct sibling *sibling)
{
    if (!sibling->is_heard)
        return "unreachable";
    if (sibling->is_active)
        return "active";
    if (!instance->is_active)
        return "mirror";
    if ((instance->fresh & instance->office.synchronous & 1U << index) != 0)
        return "synchronous";
    bool is_distant = (instance->office.synchronous & 1U << index) == 0;
    return is_distant && sibling->keeps_up && sibling->serial != 0 ? "asynchronous" : "catching up";
}

/* With the lock. None of a mirror's problems keeps rows from flowing, so none needs an operator. */
static json_t *report_contact(struct instance *instance, unsigned index,
                              const struct sibling *sibling, json_t *problems)
{
    const struct contact *contact = &instance->contacts[index];
    const char *name = instance_name(instance, index);
    const char *part = health_subject(contact->health);
    const char *said = member_text(contact->greeting, "problem");
    struct error problem;
    if (health_read(link_health(contact->link), &problem) || health_read(contact->health, &problem))
        add_problem(problems, part, json_string(problem.text));
    else if (sibling->is_heard && said[0] != '\0')
        add_problem(problems, part, json_sprintf("%s says: %s", name, said));
    json_t *report =
        json_pack("{ss ss ss}", "name", name, "state", describe_mirror(instance, index, sibling),
                  "version", member_text(contact->greeting, "version"));
    if (contact->feeder == NULL)
        return report;
    const struct feeder_counters *counters = feeder_counters(contact->feeder);
    uint64_t current_at = counter_read(&counters->current_at);
    json_object_update_new(
        report, json_pack("{so so}", "exposure_seconds",
                          current_at != 0 ? report_span(clock_now() - current_at) : json_null(),
                          "exposure_bytes",
                          current_at != 0 ? report_count(&counters->behind) : json_null()));
    return report;
}

static void add_vacancy(const struct instance *instance, const json_t *report, json_t *problems)
{
    if (find_by_member(json_object_get(report, "instances"), "state", "active") != NULL)
        return;
    const char *time = member_text(report, "copy_time");
    add_problem(
        problems, member_text(report, "name"),
        json_sprintf("hears no active instance of node %s, and %s%s; if none takes over, run "
                     "`tailrace promote` on the one with the latest copy",
                     instance->site->node->name,
                     time[0] != '\0' ? "its copy has all from before " : "has no copy from one",
                     time));
}

json_t *instance_report(struct instance *instance, json_t *problems)
{
    struct sibling siblings[INSTANCE_LIMIT];
    greetings_read(instance, siblings, clock_now());
    const char *own = instance_name(instance, instance->office.self);
    json_t *instances = json_array();
    bool is_held = false;
    pthread_mutex_lock(&instance->lock);
    for (unsigned index = 0; index < instance->site->node->instances->len; index++) {
        json_array_append_new(instances,
                              index != instance->office.self
                                  ? report_contact(instance, index, &siblings[index], problems)
                                  : json_pack("{ss ss ss}", "name", own, "state",
                                              instance->is_active ? "active" : "mirror", "version",
                                              TAILRACE_VERSION));
        is_held |= (atomic_load(&instance->office.awaited) & 1U << index) != 0 &&
                   !siblings[index].keeps_up;
    }
    json_t *report = json_pack(
        "{ss sI so so}", "name", own, "epoch", (json_int_t)instance->tenure.epoch, "copy_time",
        instance->is_active ? json_null() : report_time(instance->tenure.time), "instances",
        instances);
    pthread_mutex_unlock(&instance->lock);
    add_vacancy(instance, report, problems);
    report_problem(problems, instance->health);
    report_problem(problems, instance->etcd_health);
    struct error problem;
    if (is_held && health_read(instance->etcd_health, &problem))
        add_problem(problems, own,
                    json_string("reaches neither a synchronous mirror nor etcd, so it releases no "
                                "WAL and no queued message; bring either back"));
    return report;
}

bool instance_counts_on(struct instance *instance, unsigned mirror)
{
    struct sibling siblings[INSTANCE_LIMIT];
    greetings_read(instance, siblings, clock_now());
    return siblings[mirror].is_heard ||
           (atomic_load(&instance->office.awaited) & 1U << mirror) != 0;
}

/* ---- A handover ---- */

static bool choose_heir(struct instance *instance, const char *name, unsigned *heir,
                        struct error *error)
{
    const struct node_config *node = instance->site->node;
    struct sibling siblings[INSTANCE_LIMIT];
    greetings_read(instance, siblings, clock_now());
    *heir = name != NULL ? node_find_instance(node, name) : INSTANCE_LIMIT;
    if (name != NULL && (*heir == INSTANCE_LIMIT || *heir == instance->office.self))
        return fail(error, ERROR_USAGE,
                    "%s is not a mirror of node %s now; `tailrace status` lists them", name,
                    node->name);
    for (unsigned index = node->instances->len; name == NULL && index-- > 0;) {
        if (siblings[index].is_heard && siblings[index].is_close &&
            (*heir == INSTANCE_LIMIT || node_instance(node, index)->is_synchronous))
            *heir = index;
    }
    return (*heir != INSTANCE_LIMIT && siblings[*heir].is_heard) ||
           fail(
               error, ERROR_OPERATOR,
               "node %s has no %s that is ready to take over; start one, and see `tailrace status`",
               node->name, name != NULL ? "such mirror" : "standby or mirror");
}

static void name_heir(struct instance *instance, unsigned heir)
{
    pthread_mutex_lock(&instance->office_lock);
    instance->office.heir = heir;
    pthread_mutex_unlock(&instance->office_lock);
    waker_wake(instance->officer_waker);
}

static bool tell_if_fresh(struct instance *instance, unsigned heir)
{
    pthread_mutex_lock(&instance->lock);
    instance->told_at = instance->told == 0 ? clock_now() : instance->told_at;
    instance->told = instance->fresh & heir;
    bool is_told = instance->told != 0;
    pthread_mutex_unlock(&instance->lock);
    waker_wake(instance->copier_waker);
    return is_told;
}

/* This one goes on until the heir has begun, so the pause is only what that takes to connect. */
const char *instance_hand_over(struct instance *instance, const char *name, struct error *error)
{
    const struct halt *halt = instance->site->database.halt;
    unsigned heir = 0;
    if (!choose_heir(instance, name, &heir, error))
        return NULL;
    name_heir(instance, 1U << heir);
    state_ticket(instance->office.state); /* For a round at once. */
    bool is_told = false;
    for (uint64_t deadline = clock_now() + HEIR_PATIENCE; clock_now() < deadline;) {
        is_told |= tell_if_fresh(instance, 1U << heir);
        if (instance_wants_restart(instance))
            return instance_name(instance, heir);
        if (!halt_pause(halt, MILLISECOND))
            break;
    }
    if (instance_wants_restart(instance))
        return instance_name(instance, heir);
    tell_if_fresh(instance, 0);
    name_heir(instance, 0);
    fail(error, ERROR_OPERATOR, "%s has not %s; see its log, and `tailrace status`",
         instance_name(instance, heir), is_told ? "taken over" : "caught up");
    return NULL;
}

/* ---- A promotion ---- */

/* Only etcd can say that the active instance has not gone on without this one. */
static bool is_fresh(struct instance *instance, bool *is_leased)
{
    struct office *office = &instance->office;
    struct charter charter;
    struct error ignored;
    pthread_mutex_lock(&instance->office_lock);
    bool is_read = office->registry != NULL &&
                   office->registry->operations->read(office->registry, &charter, &ignored);
    *is_leased = is_read && charter.lease == LEASE_ANOTHERS;
    bool is_named = is_read && (charter.fresh & 1U << office->self) != 0 &&
                    charter.epoch == office->tenure.epoch && office->tenure.is_whole;
    pthread_mutex_unlock(&instance->office_lock);
    return is_named;
}

struct appraisal instance_appraise(struct instance *instance)
{
    struct appraisal appraisal = {0};
    struct sibling siblings[INSTANCE_LIMIT];
    appraisal.is_fresh = is_fresh(instance, &appraisal.has_rival);
    greetings_read(instance, siblings, clock_now());
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++)
        appraisal.has_rival |= siblings[index].is_heard && siblings[index].is_active;
    pthread_mutex_lock(&instance->replica_lock);
    appraisal.tenure = replica_tenure(instance->replica);
    pthread_mutex_unlock(&instance->replica_lock);
    return appraisal;
}

uint64_t instance_position(struct instance *instance, const char *queue)
{
    pthread_mutex_lock(&instance->replica_lock);
    uint64_t position = replica_position(instance->replica, queue);
    pthread_mutex_unlock(&instance->replica_lock);
    return position;
}

bool instance_promote(struct instance *instance, bool is_forced, struct error *error)
{
    pthread_mutex_lock(&instance->office_lock);
    bool is_promoted = instance_wants_restart(instance);
    if (!is_promoted) {
        instance_refresh_tenure(instance);
        is_promoted = office_seize(&instance->office, is_forced, clock_wall());
        if (is_promoted)
            instance_change_role(instance);
        else
            fail(error, ERROR_OPERATOR, "%s. To take over without it, add --force",
                 instance->office.problem.text);
    }
    pthread_mutex_unlock(&instance->office_lock);
    return is_promoted;
}
