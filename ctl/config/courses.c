#include "ctl/config/courses.h"

#include <inttypes.h>

#include "ctl/config/publications.h"
#include "ctl/config/values.h"
#include "ctl/procedure/move.h"

static bool is_apart(const struct member *member)
{
    return member != NULL &&
           (member->membership == MEMBER_STRANDED || member->membership == MEMBER_FORGOTTEN);
}

static bool turn(const struct config *config, struct subscription_config *subscription,
                 struct error *error)
{
    const char *source = subscription->course.source;
    if (strcmp(source, subscription->source->name) == 0)
        return true;
    if (subscription->policy.mode != MODE_ONE_WAY || !subscription_turn(subscription, source))
        return fail(error, ERROR_USAGE,
                    "the writing role of subscription %s has moved to node %s; make that its "
                    "`source` in %s, or give the new subscription another name",
                    subscription->name, source, config->path);
    json_auto_t *owners = subscription->owners;
    subscription->owners = owners != NULL ? owners_invert(owners) : NULL;
    return true;
}

static void add_reserve(struct subscription_config *subscription, const struct node_config *node)
{
    struct subscription_config *reserve = g_memdup2(subscription, sizeof *subscription);
    reserve->source = node;
    reserve->targets = g_ptr_array_new();
    reserve->kept_for = subscription->source;
    g_ptr_array_add(subscription->reserves, reserve);
}

/* In a merge the secondary wins. A reload would replace what only the primary has. */
static void begin_merging(struct subscription_config *subscription)
{
    subscription->policy.on_conflict = ON_CONFLICT_FORCE;
    subscription->policy.on_error = ON_ERROR_RECORD;
    subscription->mappings.whole_rows = true;
    subscription->manual_reload |= subscription->course.move.kind == MOVE_MERGE_PRIMARY;
}

static void set_apart(struct subscription_config *subscription)
{
    const struct course *course = &subscription->course;
    for (unsigned index = subscription->targets->len; index-- > 0;) {
        const struct node_config *target = subscription->targets->pdata[index];
        if (course_has_reserve(course, target->name))
            add_reserve(subscription, target);
        if (course_keeps_changes_for(course, target->name))
            subscription->kept_for = target;
        if (is_apart(course_member(course, target->name)))
            g_ptr_array_remove_index(subscription->targets, index);
    }
    if (course_is_merging(course))
        begin_merging(subscription);
}

bool config_impose_courses(struct config *config, const json_t *courses, struct error *error)
{
    for (unsigned index = 0; index < config->subscriptions->len; index++) {
        struct subscription_config *subscription = config->subscriptions->pdata[index];
        if (!course_decode(json_object_get(courses, subscription->name), &subscription->course))
            continue;
        if (!turn(config, subscription, error))
            return false;
        if (subscription->policy.mode == MODE_ONE_WAY)
            set_apart(subscription);
    }
    publications_follow_courses(config);
    return true;
}

struct config *config_with_courses(const struct config *config, const json_t *courses,
                                   struct error *error)
{
    g_autoptr(config_handle) copy = config_copy(config, error);
    return copy != NULL && config_impose_courses(copy, courses, error) ? g_steal_pointer(&copy)
                                                                       : NULL;
}

json_t *config_courses(const struct config *config)
{
    json_t *courses = json_object();
    for (unsigned index = 0; index < config->subscriptions->len; index++) {
        const struct subscription_config *subscription = config->subscriptions->pdata[index];
        if (subscription->course.serial != 0)
            json_object_set_new(courses, subscription->name, course_encode(&subscription->course));
    }
    return courses;
}

char *courses_layout(const struct config *config, const json_t *courses,
                     const struct node_config *node)
{
    GString *layout = g_string_new(NULL);
    for (unsigned index = 0; index < config->subscriptions->len; index++) {
        const struct subscription_config *subscription = config->subscriptions->pdata[index];
        struct course course;
        course_decode(json_object_get(courses, subscription->name), &course);
        g_string_append_printf(
            layout, "%s %d:", course.serial != 0 ? course.source : subscription->source->name,
            course_has_reserve(&course, node->name));
        for (const struct member *member = course.members;
             member < course.members + course.member_count; member++) {
            if (member->ticket != 0)
                g_string_append_printf(layout, " %s %u %u %" PRIu64, member->node,
                                       member->membership, member->entry, member->ticket);
        }
    }
    return g_string_free(layout, FALSE);
}

const char *subscription_is_irreversible(const struct subscription_config *subscription)
{
    if (subscription->policy.mode != MODE_ONE_WAY)
        return "takes writes on every node already";
    if (subscription->mappings.in_place)
        return "has its source for a target";
    return subscription->mappings.all->len > 0
               ? "has [table] sections, whose filters and mappings cannot be reversed"
               : NULL;
}
