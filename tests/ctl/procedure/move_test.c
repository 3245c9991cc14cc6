#include "ctl/procedure/move.h"
#include "tests/support/test.h"

enum {
    WALKS = 300,
    CHANGES_IN_A_WALK = 120
};

static const char *const nodes[] = {"east", "west", "north"};

static void begin(struct course *course, GRand *random)
{
    const char *targets[G_N_ELEMENTS(nodes)] = {NULL};
    for (unsigned index = 0, count = 0; index < G_N_ELEMENTS(nodes); index++) {
        if (!g_str_equal(nodes[index], course->source))
            targets[count++] = nodes[index];
    }
    const struct member *absentee = course_absentee(course);
    struct move move = {absentee != NULL
                            ? g_rand_int_range(random, MOVE_MERGE_BOTH, MOVE_KIND_COUNT)
                            : g_rand_int_range(random, MOVE_SWITCHOVER, MOVE_MERGE_BOTH),
                        .ticket = course->serial + 1};
    g_strlcpy(move.heir, absentee != NULL ? absentee->node : targets[g_rand_boolean(random)],
              sizeof move.heir);
    g_autofree char *source = g_strdup(course->source);
    cr_assert(move_begin(course, source, targets, &move));
}

/* As any command might. */
static void change(struct course *course, GRand *random)
{
    if (course->move.kind == MOVE_NONE)
        begin(course, random);
    else if (move_is_on(course) && !move_has_turned(course) && !course->move.is_undone &&
             g_rand_int_range(random, 0, 12) == 0)
        move_undo(course);
    else
        move_advance(course);
}

/* Any node may still be a change behind the others. */
static unsigned count_open(const struct course *before, const struct course *after)
{
    unsigned count = 0;
    for (unsigned index = 0; index < G_N_ELEMENTS(nodes); index++)
        count += course_fence(before, nodes[index], true) != FENCE_CLOSED ||
                 course_fence(after, nodes[index], true) != FENCE_CLOSED;
    return count;
}

static void assert_survives_storing(const struct course *course)
{
    json_auto_t *encoded = course_encode(course);
    struct course decoded;
    cr_assert(course_decode(encoded, &decoded));
    json_auto_t *again = course_encode(&decoded);
    cr_assert(json_equal(encoded, again));
}

Test(move, never_leaves_two_nodes_open_and_ends_with_one)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed());
    bool taken[STEP_COUNT] = {false};
    for (unsigned walk = 0; walk < WALKS; walk++) {
        struct course course = {.source = "east"};
        for (unsigned count = 0; count < CHANGES_IN_A_WALK; count++) {
            const struct course before = course;
            change(&course, random);
            taken[course.move.step] = true;
            cr_assert(course_is_later(&course, &before) && !course_is_later(&before, &course));
            cr_assert_leq(count_open(&before, &course), 1, "at %s", step_name(course.move.step));
            if (course.move.kind == MOVE_NONE)
                cr_assert_eq(course_fence(&course, course.source, true), FENCE_ABSENT);
            if (walk % 10 == 0)
                assert_survives_storing(&course);
        }
    }
    for (enum move_step step = STEP_NONE; step < STEP_COUNT; step++)
        cr_assert(taken[step], "no walk came to %s", step_name(step));
}

Test(move, a_failover_outranks_a_switchover_that_the_lost_node_has_finished)
{
    struct course lost = {0};
    struct course survivor = {0};
    const char *const *targets = STRINGS("west", "north");
    cr_assert(move_begin(&lost, "east", targets, &(struct move){MOVE_SWITCHOVER, .heir = "north"}));
    cr_assert(
        move_begin(&survivor, "east", targets, &(struct move){MOVE_FAILOVER, .heir = "west"}));
    while (lost.move.kind != MOVE_NONE)
        move_advance(&lost);
    while (!move_has_turned(&survivor))
        move_advance(&survivor);
    cr_assert(course_is_later(&survivor, &lost));
}

Test(move, a_damaged_file_of_courses_is_refused)
{
    const char *folder = scratch_folder();
    struct error error;
    json_auto_t *courses =
        json_pack("{so}", "orders", course_encode(&(struct course){.serial = 1, .source = "west"}));
    json_auto_t *found = json_object();
    cr_assert(courses_write(folder, "shop", courses, &error));
    cr_assert(courses_read(folder, "shop", found, &error) && json_equal(found, courses));
    cr_assert_not(courses_read(folder, "another", found, &error));
    g_autofree char *text = g_strdup(file_text(scratch_path(COURSES_FILE)));
    *strstr(text, "west") = 'b';
    scratch_write(COURSES_FILE, text);
    cr_assert_not(courses_read(folder, "shop", found, &error));
    assert_contains(error.text, "is damaged");
}
