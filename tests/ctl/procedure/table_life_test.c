#include "ctl/procedure/table_life.h"
#include "tests/support/test.h"

enum {
    STATE_COUNT = TABLE_ABSENT + 1,
    EVENT_COUNT = TABLE_DESELECTED + 1
};

/* Walks every sequence of events up to a length, knowing whether the table's rows are our copy. */
static void explore(enum table_state state, bool ours, int depth, bool *reached)
{
    reached[state] = true;
    for (int event = 0; depth > 0 && event < EVENT_COUNT; event++) {
        struct table_step step = table_step(state, (enum table_event)event);
        if ((step.requests & TABLE_REPLACE_ROWS) != 0)
            cr_assert(ours, "%s would delete the user's rows", table_state_name(state));
        if ((step.requests & TABLE_TRUNCATE) != 0)
            cr_assert(step.requests & TABLE_REQUIRE_EMPTY);
        if (event == TABLE_CHOSEN && table_needs_load(state))
            cr_assert(step.requests & (TABLE_REQUIRE_EMPTY | TABLE_REPLACE_ROWS),
                      "%s would be copied on top of other rows", table_state_name(state));
        bool activated = step.state == TABLE_ACTIVE && state != TABLE_ACTIVE;
        if (activated)
            cr_assert(event == TABLE_COPIED && (step.requests & TABLE_TAKE_POSITION) != 0);
        explore(step.state,
                (ours || activated) && event != TABLE_DESELECTED &&
                    !(event == TABLE_EXCHANGED && table_needs_load(state)),
                depth - 1, reached);
    }
}

Test(table_life, no_path_overwrites_the_users_rows_or_skips_the_copy)
{
    bool reached[STATE_COUNT] = {false};
    explore(TABLE_UNKNOWN, false, 7, reached);
    for (int state = 0; state < STATE_COUNT; state++)
        cr_assert(reached[state], "%s", table_state_name((enum table_state)state));
}

Test(table_life, a_doubt_always_leads_to_a_snapshot_that_settles_it)
{
    for (int index = 0; index < STATE_COUNT; index++) {
        enum table_state doubted = table_step((enum table_state)index, TABLE_DOUBTED).state;
        cr_assert(table_needs_load(doubted));
        struct table_step copied =
            table_step(table_step(doubted, TABLE_CHOSEN).state, TABLE_COPIED);
        cr_assert_eq(copied.state, TABLE_ACTIVE);
        struct table_step gone = table_step(doubted, TABLE_UNLISTED);
        cr_assert_not(table_needs_load(gone.state));
        cr_assert_eq(gone.requests, TABLE_TAKE_POSITION);
        cr_assert_eq(table_state_parse(table_state_name(doubted)), doubted);
    }
}
