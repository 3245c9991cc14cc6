/* The commands that move the writing role: which subscriptions each is for, and what it says. */
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "ctl/conduct/parts.h"
#include "ctl/config/values.h"
#include "ctl/monitor/readiness.h"
#include "dataplane/base/lsn.h"

typedef bool (*leg_chooser)(struct conductor *conductor, const struct subscription_config *,
                            struct error *error);

/* ---- Legs ---- */

/* Its nodes as the file has them, but for the source. For g_free, which leaves the names. */
static const char **list_others(const struct conductor *conductor,
                                const struct subscription_config *subscription)
{
    const GPtrArray *nodes = conductor->config->nodes;
    const char **names = g_new0(const char *, nodes->len + 1);
    for (unsigned index = 0, count = 0; index < nodes->len; index++) {
        const struct node_config *node = nodes->pdata[index];
        const struct member *member = course_member(&subscription->course, node->name);
        if (subscription_has_target(subscription, node) ||
            (member != NULL && member->membership != MEMBER_FOLLOWS))
            names[count++] = node->name;
    }
    return names;
}

static bool add_new_leg(struct conductor *conductor, const struct subscription_config *subscription,
                        enum move_kind kind, const char *heir, struct error *error)
{
    struct leg leg = {subscription, subscription->course, true, STEP_NONE};
    struct move move = {kind, .ticket = conductor->ticket};
    g_strlcpy(move.heir, heir, sizeof move.heir);
    g_autofree const char **others = list_others(conductor, subscription);
    if (!move_begin(&leg.course, subscription->source->name, others, &move))
        return fail(error, ERROR_OPERATOR, "subscription %s has over %d targets, too many to move",
                    subscription->name, COURSE_MEMBER_LIMIT);
    g_array_append_val(conductor->legs, leg);
    return true;
}

static bool add_old_leg(struct conductor *conductor, const struct subscription_config *subscription)
{
    struct leg leg = {subscription, subscription->course, false, subscription->course.move.step};
    g_array_append_val(conductor->legs, leg);
    return true;
}

static bool fail_unfinished(const struct subscription_config *subscription, struct error *error)
{
    g_autofree char *command = readiness_name_command(&subscription->course);
    return fail(error, ERROR_OPERATOR,
                "another move of subscription %s is not finished; run `%s` again, or with --abort",
                subscription->name, command);
}

/* Sets `*heir` to the one of the --to nodes that the subscription has, or to NULL. */
static bool find_heir(const struct conductor *conductor,
                      const struct subscription_config *subscription, const char **heir,
                      struct error *error)
{
    const char *to = conductor->wishes->to;
    g_auto(GStrv) names = parse_names(to != NULL ? to : "");
    g_autofree const char **others = list_others(conductor, subscription);
    *heir = NULL;
    for (char **name = names; *name != NULL; name++) {
        const struct node_config *node = config_node(conductor->config, *name, error);
        if (node == NULL)
            return false;
        if (node != subscription->source && !g_strv_contains(others, node->name))
            continue;
        if (*heir != NULL && *heir != node->name)
            return fail(error, ERROR_USAGE, "nodes %s and %s are both in subscription %s; name one",
                        *heir, node->name, subscription->name);
        *heir = node->name;
    }
    return true;
}

static bool note_done(struct conductor *conductor, const struct subscription_config *subscription)
{
    json_array_append_new(json_object_get(conductor->report, "moves"),
                          json_pack("{ss ss sb}", "subscription", subscription->name, "source",
                                    subscription->source->name, "moved", false));
    g_string_append_printf(conductor->text, "Node %s is the source of %s already.\n",
                           subscription->source->name, subscription->name);
    return true;
}

/* Only a failover can cut another move short. */
static bool choose_by_heir(struct conductor *conductor,
                           const struct subscription_config *subscription, enum move_kind kind,
                           struct error *error)
{
    const struct move *move = &subscription->course.move;
    const char *heir = NULL;
    if (!find_heir(conductor, subscription, &heir, error))
        return false;
    bool is_alike = move->kind != MOVE_NONE && !move_is_switchback(move->kind) &&
                    (move_is_failover(move->kind) == (kind == MOVE_FAILOVER) ||
                     move_has_turned(&subscription->course));
    bool is_meant = conductor->wishes->to == NULL || g_strcmp0(heir, move->heir) == 0;
    if (is_alike && is_meant)
        return add_old_leg(conductor, subscription);
    if (heir == NULL || conductor->wishes->aborts)
        return true;
    if (move->kind != MOVE_NONE && (kind != MOVE_FAILOVER || heir == subscription->source->name))
        return fail_unfinished(subscription, error);
    return heir == subscription->source->name
               ? note_done(conductor, subscription)
               : add_new_leg(conductor, subscription, kind, heir, error);
}

static bool choose_switchover(struct conductor *conductor,
                              const struct subscription_config *subscription, struct error *error)
{
    return choose_by_heir(conductor, subscription, MOVE_SWITCHOVER, error);
}

static bool choose_failover(struct conductor *conductor,
                            const struct subscription_config *subscription, struct error *error)
{
    return choose_by_heir(conductor, subscription, MOVE_FAILOVER, error);
}

/* NULL if it has nowhere to go back to. */
static bool find_home(const struct conductor *conductor,
                      const struct subscription_config *subscription, const char **home,
                      struct error *error)
{
    g_autofree const char **others = list_others(conductor, subscription);
    const char *stored = subscription->course.home;
    *home = g_strv_contains(others, stored) ? stored : NULL;
    return conductor->wishes->to == NULL || find_heir(conductor, subscription, home, error);
}

static bool choose_rejoining(struct conductor *conductor,
                             const struct subscription_config *subscription, struct error *error)
{
    const struct move *move = &subscription->course.move;
    enum move_kind way = conductor->wishes->way;
    const char *home = NULL;
    if (!find_home(conductor, subscription, &home, error))
        return false;
    if (move_is_failover(move->kind) ||
        (move_is_switchback(move->kind) && way != MOVE_NONE && way != move->kind &&
         !move->is_undone && !conductor->wishes->aborts))
        return fail_unfinished(subscription, error);
    if (move_is_switchback(move->kind))
        return add_old_leg(conductor, subscription);
    const struct member *member = home != NULL ? course_member(&subscription->course, home) : NULL;
    return member == NULL || member->membership == MEMBER_FOLLOWS || move->kind != MOVE_NONE ||
           conductor->wishes->aborts ||
           add_new_leg(conductor, subscription, way != MOVE_NONE ? way : MOVE_MERGE_BOTH, home,
                       error);
}

static bool choose_return(struct conductor *conductor,
                          const struct subscription_config *subscription, struct error *error)
{
    const struct course *course = &subscription->course;
    const char *home = NULL;
    if (!find_home(conductor, subscription, &home, error))
        return false;
    if (course->move.kind == MOVE_SWITCHOVER &&
        (g_strcmp0(home, course->move.heir) == 0 || (move_has_turned(course) && home == NULL)))
        return add_old_leg(conductor, subscription);
    if (home == NULL || strcmp(home, subscription->source->name) == 0 || conductor->wishes->aborts)
        return true;
    return course->move.kind != MOVE_NONE
               ? fail_unfinished(subscription, error)
               : add_new_leg(conductor, subscription, MOVE_SWITCHOVER, home, error);
}

/* Subscriptions that began to move together go on together, whichever of them is named. */
static void add_companions(struct conductor *conductor)
{
    for (unsigned index = 0; index < conductor->config->subscriptions->len; index++) {
        const struct subscription_config *each = conductor->config->subscriptions->pdata[index];
        bool is_companion = false;
        bool is_chosen = false;
        for (unsigned place = 0; place < conductor->legs->len; place++) {
            is_companion |=
                leg_at(conductor, place)->course.move.ticket == each->course.move.ticket;
            is_chosen |= leg_at(conductor, place)->subscription == each;
        }
        if (is_companion && !is_chosen)
            add_old_leg(conductor, each);
    }
}

static bool choose_legs(struct conductor *conductor, const struct config *config,
                        leg_chooser choose, struct error *error)
{
    const char *only = conductor->wishes->subscription;
    const struct subscription_config *named = NULL;
    conductor->ticket = (uint64_t)g_get_real_time();
    if (!conductor_gather(conductor, config, error) ||
        (only != NULL && (named = config_subscription(conductor->config, only, error)) == NULL))
        return false;
    for (unsigned index = 0; index < conductor->config->subscriptions->len; index++) {
        const struct subscription_config *each = conductor->config->subscriptions->pdata[index];
        if ((named == NULL || named == each) && each->policy.mode == MODE_ONE_WAY &&
            !each->mappings.in_place && !choose(conductor, each, error))
            return false;
    }
    add_companions(conductor);
    return true;
}

/* ---- Outcomes ---- */

static void tell_of_failover(const struct conductor *conductor, const struct leg *leg,
                             json_t *entry)
{
    const struct course *course = &leg->course;
    const struct junction *junction = &course->junction;
    json_object_set_new(entry, "last_commit",
                        json_pack("{so so}", "position", report_position(junction->parting), "time",
                                  report_time((int64_t)junction->parted_at)));
    const char *time = member_text(json_object_get(entry, "last_commit"), "time");
    g_string_append_printf(conductor->text,
                           "The last commit of node %s that it has is at " LSN_FORMAT "%s%s. Any "
                           "later ones are stranded there.\n",
                           course->home, LSN_PARTS(junction->parting),
                           time[0] != '\0' ? ", of " : "", time);
    if (course_keeps_changes_for(course, course->home))
        g_string_append_printf(conductor->text,
                               "Its own changes are kept for `tailrace switchback`, or until "
                               "`tailrace forget %s`.\n",
                               course->home);
}

static void tell_of_leg(const struct conductor *conductor, const struct leg *leg,
                        const struct move *move)
{
    const struct course *course = &leg->course;
    const char *name = leg->subscription->name;
    bool has_moved = strcmp(course->source, move->heir) == 0;
    json_t *entry =
        json_pack("{ss ss sb}", "subscription", name, "source", course->source, "moved", has_moved);
    json_array_append_new(json_object_get(conductor->report, "moves"), entry);
    if (!has_moved)
        g_string_append_printf(conductor->text,
                               "Node %s is equal to node %s in %s, and follows it.\n", move->heir,
                               course->source, name);
    else if (move_is_failover(move->kind))
        g_string_append_printf(conductor->text, "Node %s now takes the writes of %s.\n",
                               course->source, name);
    else
        g_string_append_printf(conductor->text,
                               "Node %s now takes the writes of %s. Node %s is fenced, and follows "
                               "it.\n",
                               course->source, name, move->donor);
    if (move_is_failover(move->kind))
        tell_of_failover(conductor, leg, entry);
}

/* ---- Going ahead, or back ---- */

static bool require_undoable(const struct conductor *conductor, struct error *error)
{
    for (unsigned index = 0; index < conductor->legs->len; index++) {
        const struct course *course = &leg_at(conductor, index)->course;
        g_autofree char *command = readiness_name_command(course);
        if (move_has_turned(course) || (course->move.step == STEP_TIDY && !course->move.is_undone))
            return fail(error, ERROR_OPERATOR,
                        "it is past the point of no return; run `%s` to finish it", command);
        if (move_is_failover(course->move.kind) && !conductor->wishes->forces &&
            conductor_lacks(conductor, course->move.heir))
            return fail(
                error, ERROR_OPERATOR,
                "node %s cannot be reached, and may have been opened to writes; start it, or "
                "if it is lost, add --force",
                course->move.heir);
        if (course->move.step == STEP_MERGE)
            return fail(
                error, ERROR_OPERATOR,
                "node %s may have only a part of the stranded transactions; run `%s` to get "
                "past that, or `tailrace forget %s` if that node is lost",
                course->move.donor, command, course->move.heir);
    }
    return true;
}

static bool take_back(struct conductor *conductor, struct error *error)
{
    const struct wishes *wishes = conductor->wishes;
    g_autoptr(GString) told = g_string_new(NULL);
    if (!require_undoable(conductor, error))
        return false;
    for (unsigned index = 0; index < conductor->legs->len; index++) {
        const struct leg *leg = leg_at(conductor, index);
        const struct move *move = &leg->course.move;
        fprintf(stderr, "Tailrace will take back the %s of %s to node %s.\n",
                move_command(move->kind), leg->subscription->name, move->heir);
        g_string_append_printf(told, "Node %s is still the source of %s%s.%s\n", move->donor,
                               leg->subscription->name,
                               move_is_switchback(move->kind) ? ", which stays failed over" : "",
                               move_has_reached(move, STEP_MERGE) ? " What was merged stays." : "");
    }
    if (wishes->is_dry)
        return true;
    if ((wishes->ask != NULL && !conductor->has_asked && !wishes->ask(NULL, error)) ||
        !performance_undo(conductor, error))
        return false;
    json_object_set_new(conductor->report, "rolled_back", json_true());
    g_string_append(conductor->text, wishes->aborts ? told->str : "");
    return true;
}

static bool is_half_undone(const struct conductor *conductor)
{
    for (unsigned index = 0; index < conductor->legs->len; index++) {
        if (leg_at(conductor, index)->course.move.is_undone)
            return true;
    }
    return false;
}

static bool go_ahead(struct conductor *conductor, struct error *error)
{
    if (!briefing_hold(conductor, error))
        return false;
    if (conductor->wishes->is_dry) {
        g_string_append(conductor->text, "Nothing stands in the way. Nothing was changed.\n");
        return true;
    }
    g_autoptr(GArray) before = g_array_copy(conductor->legs);
    if (!performance_run(conductor, error))
        return false;
    for (unsigned index = 0; index < conductor->legs->len; index++)
        tell_of_leg(conductor, leg_at(conductor, index),
                    &g_array_index(before, struct leg, index).course.move);
    double paused = member_number(conductor->report, "paused_seconds");
    if (paused >= 0)
        g_string_append_printf(conductor->text, "Writes were held up for %.0f ms.\n",
                               paused * 1000);
    return json_object_get(conductor->report, "breached") == NULL ||
           fail(error, ERROR_OPERATOR,
                "it is done, but a fence was written past; run `tailrace diff`");
}

/* One that was being taken back is first taken all the way back. Adds its legs to the count. */
static bool conduct(struct conductor *conductor, const struct config *config, leg_chooser choose,
                    unsigned *count, struct error *error)
{
    const struct wishes *wishes = conductor->wishes;
    if (!choose_legs(conductor, config, choose, error))
        return false;
    *count += conductor->legs->len;
    if (conductor->legs->len == 0)
        return true;
    if (!wishes->aborts && !is_half_undone(conductor))
        return go_ahead(conductor, error);
    if (!take_back(conductor, error))
        return false;
    if (wishes->aborts || wishes->is_dry)
        return true;
    json_object_del(conductor->report, "rolled_back");
    return choose_legs(conductor, config, choose, error) &&
           (conductor->legs->len == 0 || go_ahead(conductor, error));
}

/* Two commands on one machine would run the hooks twice. Elsewhere the nodes refuse the second. */
static int lock_out_others(const struct config *config, const struct wishes *wishes,
                           struct error *error)
{
    int file = open(config->path, O_RDONLY | O_CLOEXEC);
    if (file >= 0 && (wishes->is_dry || flock(file, LOCK_EX | LOCK_NB) == 0))
        return file;
    fail(error, ERROR_OPERATOR, "another command with %s is moving the writes; wait for its end",
         config->path);
    close(file);
    return -1;
}

/* A dry run cannot look past a step that it has not taken. */
static bool conduct_all(const struct config *config, struct conductor *conductor,
                        const leg_chooser *choosers, struct error *error)
{
    const struct wishes *wishes = conductor->wishes;
    json_object_update_new(conductor->report, json_pack("{s[] s[]}", "moves", "warnings"));
    int lock = lock_out_others(config, wishes, error);
    unsigned count = 0;
    bool is_done = lock >= 0;
    for (; is_done && *choosers != NULL && !(wishes->is_dry && count > 0); choosers++)
        is_done = conduct(conductor, config, *choosers, &count, error);
    close(lock);
    conductor_clear(conductor);
    if (!is_done || count > 0 || conductor->text->len > 0)
        return is_done;
    if (wishes->to != NULL && !wishes->aborts && !wishes->stays)
        return fail(error, ERROR_OPERATOR, "no one-way subscription has node %s to move to",
                    wishes->to);
    g_string_append(conductor->text, wishes->aborts ? "No such move is under way.\n"
                                                    : "There is nothing to switch back.\n");
    return true;
}

bool conduct_switchover(const struct config *config, const struct wishes *wishes, json_t *report,
                        GString *text, struct error *error)
{
    return conduct_all(config, &(struct conductor){wishes, .report = report, .text = text},
                       (const leg_chooser[]){choose_switchover, NULL}, error);
}

bool conduct_failover(const struct config *config, const struct wishes *wishes, json_t *report,
                      GString *text, struct error *error)
{
    return conduct_all(config, &(struct conductor){wishes, .report = report, .text = text},
                       (const leg_chooser[]){choose_failover, NULL}, error);
}

bool conduct_switchback(const struct config *config, const struct wishes *wishes, json_t *report,
                        GString *text, struct error *error)
{
    return conduct_all(
        config, &(struct conductor){wishes, .report = report, .text = text},
        (const leg_chooser[]){choose_rejoining, wishes->stays ? NULL : choose_return, NULL}, error);
}
