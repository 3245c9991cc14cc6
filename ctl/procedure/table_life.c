#include "ctl/procedure/table_life.h"

#include <glib.h>

static const struct transition {
    enum table_state from;
    enum table_event event;
    struct table_step step;
} transitions[] = {
    {TABLE_UNKNOWN, TABLE_LISTED, {TABLE_WAITING, 0}},
    {TABLE_UNKNOWN, TABLE_DOUBTED, {TABLE_WAITING, 0}},
    {TABLE_UNKNOWN, TABLE_GONE, {TABLE_ABSENT, TABLE_TAKE_POSITION}},

    {TABLE_WAITING, TABLE_CHOSEN, {TABLE_LOADING, TABLE_REQUIRE_EMPTY}},
    {TABLE_WAITING, TABLE_UNLISTED, {TABLE_ABSENT, TABLE_TAKE_POSITION}},

    /* An interrupted load was rolled back, so a row that can be seen is still the user's. */
    {TABLE_LOADING, TABLE_CHOSEN, {TABLE_LOADING, TABLE_REQUIRE_EMPTY | TABLE_TRUNCATE}},
    {TABLE_LOADING, TABLE_COPIED, {TABLE_ACTIVE, TABLE_TAKE_POSITION}},
    {TABLE_LOADING, TABLE_UNLISTED, {TABLE_ABSENT, TABLE_TAKE_POSITION}},

    /* Not being listed does not end it: the log may still have changes from before the drop. */
    {TABLE_ACTIVE, TABLE_DOUBTED, {TABLE_RELOADING, 0}},
    {TABLE_ACTIVE, TABLE_GONE, {TABLE_DROPPED, TABLE_TAKE_POSITION}},

    {TABLE_RELOADING, TABLE_EXCHANGED, {TABLE_WAITING, 0}},
    {TABLE_RELOADING, TABLE_CHOSEN, {TABLE_RELOADING, TABLE_REPLACE_ROWS}},
    {TABLE_RELOADING, TABLE_COPIED, {TABLE_ACTIVE, TABLE_TAKE_POSITION}},
    {TABLE_RELOADING, TABLE_UNLISTED, {TABLE_DROPPED, TABLE_TAKE_POSITION}},

    {TABLE_DROPPED, TABLE_LISTED, {TABLE_RELOADING, 0}},
    {TABLE_DROPPED, TABLE_DOUBTED, {TABLE_RELOADING, 0}},
    {TABLE_DROPPED, TABLE_GONE, {TABLE_DROPPED, TABLE_TAKE_POSITION}},

    {TABLE_ABSENT, TABLE_LISTED, {TABLE_WAITING, 0}},
    {TABLE_ABSENT, TABLE_DOUBTED, {TABLE_WAITING, 0}},
    {TABLE_ABSENT, TABLE_GONE, {TABLE_ABSENT, TABLE_TAKE_POSITION}},
};

static const char *const names[] = {
    [TABLE_UNKNOWN] = "unknown", [TABLE_WAITING] = "waiting",     [TABLE_LOADING] = "loading",
    [TABLE_ACTIVE] = "active",   [TABLE_RELOADING] = "reloading", [TABLE_DROPPED] = "dropped",
    [TABLE_ABSENT] = "absent",
};

struct table_step table_step(enum table_state state, enum table_event event)
{
    if (event == TABLE_DESELECTED)
        return (struct table_step){TABLE_UNKNOWN, 0};
    for (size_t index = 0; index < G_N_ELEMENTS(transitions); index++) {
        if (transitions[index].from == state && transitions[index].event == event)
            return transitions[index].step;
    }
    return (struct table_step){state, 0};
}

bool table_needs_load(enum table_state state)
{
    return state == TABLE_WAITING || state == TABLE_LOADING || state == TABLE_RELOADING;
}

const char *table_state_name(enum table_state state)
{
    return names[state];
}

enum table_state table_state_parse(const char *name)
{
    for (size_t index = 0; index < G_N_ELEMENTS(names); index++) {
        if (g_str_equal(names[index], name))
            return (enum table_state)index;
    }
    return TABLE_UNKNOWN;
}
