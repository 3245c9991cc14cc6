#include "ctl/procedure/table_life.h"

#include <glib.h>

bool table_in_main_stream(enum table_phase phase)
{
    return phase == PHASE_JOINING || phase == PHASE_ACTIVE;
}

bool table_needs_copy(enum table_phase phase)
{
    return phase == PHASE_WAITING || phase == PHASE_COPYING;
}

static bool load_is_on(enum table_phase phase)
{
    return table_needs_copy(phase) || phase == PHASE_CATCHING_UP || phase == PHASE_FAILED;
}

/* A copy that is being made keeps its phase whatever the log says, since it will leave rows. Its
 * end compares its snapshot with the position. */
static struct table_life move(struct table_life life, enum table_phase phase, uint64_t position)
{
    return (struct table_life){life.phase == PHASE_COPYING ? PHASE_COPYING : phase, life.contents,
                               MAX(life.position, position)};
}

/* A load that is on has the operator's leave already, and a first load overwrites nothing. */
static struct table_life doubt(struct table_life life, uint64_t position, bool manual)
{
    if (life.phase == PHASE_FAILED)
        return move(life, PHASE_FAILED, position);
    bool ask = manual && life.contents == CONTENTS_OURS && !load_is_on(life.phase);
    return move(life, ask ? PHASE_OUTDATED : PHASE_WAITING, position);
}

static struct table_life exchange(struct table_life life)
{
    if (life.contents != CONTENTS_OURS)
        return life;
    bool stays = life.phase == PHASE_GONE || life.phase == PHASE_FAILED;
    return (struct table_life){stays ? life.phase : PHASE_WAITING, CONTENTS_FOREIGN, life.position};
}

/* A copy that has not met the main stream never will. */
static struct table_life rebase(struct table_life life)
{
    bool adrift = life.phase == PHASE_COPYING || life.phase == PHASE_CATCHING_UP ||
                  life.phase == PHASE_JOINING;
    return (struct table_life){adrift ? PHASE_WAITING : life.phase, life.contents, 0};
}

/* An interrupted copy was rolled back, so a row that can be seen is still the user's. */
static struct table_step choose(struct table_life life, uint64_t snapshot)
{
    static const unsigned requests[] = {[CONTENTS_FOREIGN] = TABLE_REQUIRE_EMPTY,
                                        [CONTENTS_BEGUN] = TABLE_REQUIRE_EMPTY | TABLE_TRUNCATE,
                                        [CONTENTS_OURS] = TABLE_REPLACE_ROWS};
    enum table_contents contents = life.contents == CONTENTS_OURS ? CONTENTS_OURS : CONTENTS_BEGUN;
    return (struct table_step){{PHASE_COPYING, contents, snapshot}, requests[life.contents]};
}

static struct table_life advance(struct table_life life, enum table_event event, uint64_t position)
{
    bool covered = life.position <= position;
    if (event == TABLE_UNLISTED && table_needs_copy(life.phase) && covered)
        return (struct table_life){PHASE_GONE, life.contents, position};
    if (event == TABLE_COPIED && life.phase == PHASE_COPYING)
        return (struct table_life){covered ? PHASE_CATCHING_UP : PHASE_WAITING, CONTENTS_OURS,
                                   life.position};
    if (event == TABLE_REFUSED && load_is_on(life.phase))
        return (struct table_life){PHASE_FAILED, life.contents, life.position};
    if (event == TABLE_RETRIED && life.phase == PHASE_FAILED)
        return move(life, PHASE_WAITING, 0);
    if (event == TABLE_JOINED && life.phase == PHASE_CATCHING_UP)
        return move(life, PHASE_JOINING, position);
    if (event == TABLE_REACHED && life.phase == PHASE_JOINING && covered)
        return move(life, PHASE_ACTIVE, 0);
    return life;
}

struct table_step table_step(struct table_life life, enum table_event event, uint64_t position,
                             bool manual)
{
    bool absent = life.phase == PHASE_UNKNOWN || life.phase == PHASE_GONE;
    switch (event) {
    case TABLE_LISTED:
        return (struct table_step){absent ? doubt(life, 0, manual) : life, 0};
    case TABLE_DOUBTED:
        return (struct table_step){doubt(life, position, manual), 0};
    case TABLE_STOPPED:
        return (struct table_step){doubt(life, position, true), 0};
    case TABLE_REBASED:
        return (struct table_step){rebase(life), 0};
    case TABLE_GONE:
        return (struct table_step){move(life, PHASE_GONE, position), 0};
    case TABLE_REQUESTED:
        return (struct table_step){absent ? life : move(life, PHASE_WAITING, 0), 0};
    case TABLE_EXCHANGED:
        return (struct table_step){exchange(life), 0};
    case TABLE_CHOSEN:
        return table_needs_copy(life.phase) && life.position <= position
                   ? choose(life, position)
                   : (struct table_step){life, 0};
    case TABLE_DESELECTED:
        return (struct table_step){0};
    default:
        return (struct table_step){advance(life, event, position), 0};
    }
}

/* ---- Names ---- */

static const char *const phase_names[] = {
    [PHASE_UNKNOWN] = "unknown",         [PHASE_WAITING] = "waiting",   [PHASE_COPYING] = "copying",
    [PHASE_CATCHING_UP] = "catching_up", [PHASE_JOINING] = "joining",   [PHASE_ACTIVE] = "active",
    [PHASE_FAILED] = "failed",           [PHASE_OUTDATED] = "outdated", [PHASE_GONE] = "gone",
};

static const char *const contents_names[] = {
    [CONTENTS_FOREIGN] = "foreign", [CONTENTS_BEGUN] = "begun", [CONTENTS_OURS] = "ours"};

static size_t find_name(const char *const *names, size_t count, const char *name)
{
    for (size_t index = 0; index < count; index++) {
        if (g_str_equal(names[index], name))
            return index;
    }
    return 0;
}

const char *table_state_name(enum table_phase phase)
{
    if (phase == PHASE_ACTIVE || phase == PHASE_FAILED)
        return phase_names[phase];
    return load_is_on(phase) || phase == PHASE_JOINING ? "loading" : "inactive";
}

const char *table_phase_name(enum table_phase phase)
{
    return phase_names[phase];
}

enum table_phase table_phase_parse(const char *name)
{
    return (enum table_phase)find_name(phase_names, G_N_ELEMENTS(phase_names), name);
}

const char *table_contents_name(enum table_contents contents)
{
    return contents_names[contents];
}

enum table_contents table_contents_parse(const char *name)
{
    return (enum table_contents)find_name(contents_names, G_N_ELEMENTS(contents_names), name);
}
