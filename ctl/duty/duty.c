#include "ctl/duty/duty.h"

#include "ctl/duty/duties.h"
#include "ctl/errand/errand.h"
#include "ctl/node/report.h"

static bool give_courses(const struct duty *duty, struct error *error)
{
    (void)error;
    json_object_set_new(duty->outcome, "courses", steward_courses(duty->steward));
    return true;
}

static bool store_course(const struct duty *duty, struct error *error)
{
    struct course course;
    return course_decode(json_object_get(duty->request, "course"), &course)
               ? steward_store(duty->steward, duty->subscription->name, &course, error)
               : fail(error, ERROR_OPERATOR, "node %s cannot read that course; " FIX_SAME_RELEASE,
                      duty->site->node->name);
}

static bool keep_up(const struct duty *duty, struct error *error)
{
    return steward_keep_up(duty->steward, error);
}

static bool note_breach(const struct duty *duty, struct error *error)
{
    return steward_note_breach(duty->steward, duty->subscription->name, true, error);
}

static bool do_nothing(const struct duty *duty, struct error *error)
{
    (void)duty, (void)error;
    return true;
}

enum need {
    NEEDS_NO_SUBSCRIPTION, /* It is about the node as a whole. */
    NEEDS_NOTHING,
    NEEDS_START,
    NEEDS_PARTS /* Those that the latest courses call for. */
};

static const struct duty_kind {
    const char *name;
    bool (*perform)(const struct duty *duty, struct error *error);
    enum need need;
    bool borrows; /* The steward's connection. */
} kinds[] = {
    {"courses", give_courses, NEEDS_NOTHING, false},
    {"store", store_course, NEEDS_NOTHING, false},
    {"keep_up", keep_up, NEEDS_START, false},
    {"tidy", keep_up, NEEDS_PARTS, false},
    {"await", do_nothing, NEEDS_PARTS, false},
    {"note_breach", note_breach, NEEDS_NOTHING, false},
    {"rehearse", duty_rehearse, NEEDS_START, false},
    {"set_up", duty_set_up, NEEDS_START, true},
    {"capture", duty_capture, NEEDS_PARTS, false},
    {"portray", duty_portray, NEEDS_START, true},
    {"quieten", duty_quieten, NEEDS_START, true},
    {"drain", duty_drain, NEEDS_PARTS, false},
    {"seal", duty_seal, NEEDS_PARTS, true},
    {"empty", duty_empty, NEEDS_PARTS, false},
    {"cut", duty_cut, NEEDS_PARTS, true},
    {"count_exceptions", duty_count_exceptions, NEEDS_START, true},
    {"merge", duty_merge, NEEDS_PARTS, false},
    {"check_keys", duty_check_keys, NEEDS_START, false},
    {"read_backlog", duty_read_backlog, NEEDS_START, false},
    {"plan_migration", duty_plan_migration, NEEDS_NO_SUBSCRIPTION, false},
    {"migrate", duty_migrate, NEEDS_NO_SUBSCRIPTION, false},
};

bool duty_is_meant(const json_t *request)
{
    return json_object_get(request, "duty") != NULL;
}

static bool perform(const struct duty_kind *kind, struct duty *duty, struct error *error)
{
    const char *name = duty->site->node->name;
    if (kind->need == NEEDS_NO_SUBSCRIPTION)
        return kind->perform(duty, error);
    duty->subscription =
        config_subscription(duty->site->config, member_text(duty->request, "subscription"), error);
    if (duty->subscription == NULL)
        return fail(error, ERROR_OPERATOR, "node %s has another configuration file: %s", name,
                    error->text);
    duty->key = (struct progress_key){duty->site->config->cluster, duty->subscription->name};
    if (kind->need != NEEDS_NOTHING && !node_has_started(duty->node))
        return fail(error, ERROR_UNAVAILABLE, "node %s is still starting", name);
    if (kind->need == NEEDS_PARTS && !steward_is_current(duty->steward))
        return fail(error, ERROR_UNAVAILABLE, "node %s is about to start again", name);
    duty->pg = kind->borrows ? steward_borrow(duty->steward, error) : NULL;
    duty->course = steward_course(duty->steward, duty->subscription);
    bool is_done = (!kind->borrows || duty->pg != NULL) && kind->perform(duty, error);
    if (kind->borrows)
        steward_give_back(duty->steward, !is_done);
    return is_done;
}

static json_t *report_failure(const struct error *error)
{
    return json_pack("{ss sb}", "error", error->text, "passes", error->kind == ERROR_UNAVAILABLE);
}

static json_t *find_and_perform(struct node *node, const json_t *request)
{
    const struct site *site = node_site(node);
    struct error error;
    json_auto_t *outcome = json_pack("{sb}", "done", true);
    struct duty duty = {node, site, node_steward(node), .request = request, .outcome = outcome};
    fail(&error, ERROR_OPERATOR, "node %s does not know that duty; " FIX_SAME_RELEASE,
         site->node->name);
    for (size_t index = 0; index < G_N_ELEMENTS(kinds); index++) {
        if (strcmp(kinds[index].name, member_text(request, "duty")) == 0 &&
            perform(&kinds[index], &duty, &error))
            return json_incref(outcome);
    }
    error.kind = halt_raised(site->database.halt) ? ERROR_UNAVAILABLE : error.kind;
    return report_failure(&error);
}

json_t *duty_perform(struct node *node, const json_t *request)
{
    json_auto_t *outcome = find_and_perform(node, request);
    struct error error;
    if (json_dumpb(outcome, NULL, 0, JSON_COMPACT) <= OUTCOME_SIZE_LIMIT)
        return json_incref(outcome);
    fail(&error, ERROR_OPERATOR, "the answer is over %d MB; run this on the machine of node %s",
         OUTCOME_SIZE_LIMIT >> 20, node_site(node)->node->name);
    return report_failure(&error);
}

json_t *duty_relay(struct node *node, json_t *request)
{
    struct error error;
    const struct node_config *whom =
        config_node(node_site(node)->config, member_text(request, "node"), &error);
    if (whom == node_site(node)->node)
        return find_and_perform(node, request);
    g_autofree char *id = g_uuid_string_random();
    json_object_set_new(request, "id", json_string(id));
    json_t *outcome = whom != NULL ? errand_deliver(node, whom, request, &error) : NULL;
    return outcome != NULL ? outcome : report_failure(&error);
}
