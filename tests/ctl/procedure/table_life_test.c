#include "ctl/procedure/table_life.h"
#include "tests/support/test.h"

enum {
    POSITION_COUNT = 4,
    CONTENTS_COUNT = CONTENTS_OURS + 1,
    METHOD_COUNT = METHOD_NONE + 1
};

/* A life, and what is really so. */
struct world {
    struct table_life life;
    bool ours;     /* The table's rows are our copy, or a part of it. */
    bool given;    /* The user has ordered that its rows be made equal. */
    uint64_t owed; /* The latest change that no copy has, and that was passed over; or 0. */
    uint64_t snapshot;
};

typedef bool visits[PHASE_COUNT][CONTENTS_COUNT][METHOD_COUNT][POSITION_COUNT][2][2][POSITION_COUNT]
                   [POSITION_COUNT];

static struct world after(struct world world, enum table_event event, uint64_t position,
                          bool manual)
{
    struct table_step step =
        table_step(world.life, event, position, (struct table_rules){.manual = manual});
    const char *phase = table_phase_name(world.life.phase);
    if (step.request == TABLE_REPLACE || step.request == TABLE_REFILL)
        cr_assert(world.ours, "%s would delete the user's rows", phase);
    if (step.request == TABLE_REPAIR)
        cr_assert(world.ours || world.given, "%s would change the user's rows", phase);
    if (step.request != TABLE_LEAVE_ALONE)
        world.snapshot = position;
    if (event == TABLE_DOUBTED || event == TABLE_GONE || event == TABLE_REJECTED ||
        event == TABLE_STOPPED)
        world.owed = MAX(world.owed, position);
    if (event == TABLE_REBASED) /* Any snapshot from now on has it. */
        world.owed = MIN(world.owed, 1);
    if (event == TABLE_COPIED)
        world.owed = world.owed <= position ? 0 : world.owed;
    if (event == TABLE_INHERITED && world.life.phase == PHASE_UNKNOWN) /* It was the source. */
        world = (struct world){.ours = true, .given = world.given, .snapshot = world.snapshot};
    bool lets_go = event == TABLE_DESELECTED || event == TABLE_REMOVED;
    world.given =
        (world.given || event == TABLE_FILLED || (event == TABLE_STARTED && world.ours)) &&
        !lets_go;
    world.ours = (world.ours || event == TABLE_COPIED || event == TABLE_ADVANCED) && !lets_go &&
                 event != TABLE_EXCHANGED;
    world.owed = event == TABLE_DESELECTED ? 0 : world.owed;
    world.life = step.life;
    return world;
}

/* Walks every world that any sequence of events leads to. */
static void explore(struct world world, bool manual, visits seen, bool *reached)
{
    struct table_life life = world.life;
    bool *visit = &seen[life.phase][life.contents][life.method][life.position][world.ours]
                       [world.given][world.owed][world.snapshot];
    if (*visit)
        return;
    *visit = reached[life.phase] = true;
    if (table_in_main_stream(life.phase) || life.phase == PHASE_CATCHING_UP)
        cr_assert(world.ours && (world.owed == 0 || life.method == METHOD_NONE),
                  "%s would take changes on top of a wrong copy", table_phase_name(life.phase));
    for (int event = 0; event < TABLE_EVENT_COUNT; event++) {
        for (uint64_t position = 1; position < POSITION_COUNT; position++) {
            bool possible = event == TABLE_EXCHANGED
                                ? life.phase != PHASE_COPYING
                                : (event != TABLE_COPIED && event != TABLE_ADVANCED) ||
                                      (life.phase == PHASE_COPYING && position == world.snapshot);
            if (possible)
                explore(after(world, (enum table_event)event, position, manual), manual, seen,
                        reached);
        }
    }
}

Test(table_life, no_path_overwrites_the_users_rows_or_skips_a_copy)
{
    for (int manual = 0; manual < 2; manual++) {
        visits seen = {0};
        bool reached[PHASE_COUNT] = {false};
        explore((struct world){0}, manual, seen, reached);
        for (int phase = 0; phase < PHASE_COUNT; phase++)
            cr_assert(reached[phase], "%s", table_phase_name((enum table_phase)phase));
    }
}

static struct table_life step(struct table_life life, enum table_event event, uint64_t position)
{
    return table_step(life, event, position, (struct table_rules){.manual = true}).life;
}

Test(table_life, from_any_phase_an_order_leads_back_to_active)
{
    for (int phase = PHASE_WAITING; phase < PHASE_COUNT; phase++) {
        struct table_life life = {(enum table_phase)phase, CONTENTS_OURS, 5, METHOD_COPY};
        cr_assert_eq(table_phase_parse(table_phase_name(life.phase)), life.phase);
        life = step(step(step(life, TABLE_STARTED, 6), TABLE_LISTED, 0), TABLE_REQUESTED, 0);
        cr_assert_eq(step(life, TABLE_UNLISTED, 10).phase, PHASE_GONE);
        life = step(step(step(life, TABLE_CHOSEN, 10), TABLE_COPIED, 10), TABLE_JOINED, 20);
        cr_assert_str_eq(table_state_name(step(life, TABLE_REACHED, 19).phase), "loading");
        life = step(life, TABLE_REACHED, 20);
        cr_assert_str_eq(table_state_name(life.phase), "active");
        cr_assert_eq(life.position, 20);
    }
}

Test(table_life, manual_reloads_wait_but_a_first_load_does_not)
{
    const struct table_life active = {PHASE_ACTIVE, CONTENTS_OURS, 5, METHOD_COPY};
    cr_assert_eq(step(active, TABLE_DOUBTED, 9).phase, PHASE_OUTDATED);
    cr_assert_eq(step(step(active, TABLE_GONE, 7), TABLE_DOUBTED, 9).phase, PHASE_OUTDATED);
    cr_assert_eq(table_step(active, TABLE_DOUBTED, 9, (struct table_rules){0}).life.phase,
                 PHASE_WAITING);
    cr_assert_eq(table_step(active, TABLE_REJECTED, 9, (struct table_rules){0}).life.phase,
                 PHASE_OUTDATED);
    cr_assert_eq(step((struct table_life){0}, TABLE_DOUBTED, 9).phase, PHASE_WAITING);
}
