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

bool table_is_halted(enum table_phase phase)
{
    return phase == PHASE_STOPPED || phase == PHASE_REMOVED;
}

static bool load_is_on(enum table_phase phase)
{
    return table_needs_copy(phase) || phase == PHASE_CATCHING_UP || phase == PHASE_FAILED;
}

static bool is_absent(enum table_phase phase)
{
    return phase == PHASE_UNKNOWN || phase == PHASE_GONE;
}

static struct table_life force(struct table_life life, enum table_phase phase, uint64_t position)
{
    life.phase = phase;
    life.position = MAX(life.position, position);
    return life;
}

/* A copy that is being made keeps its phase whatever the log says, since it will leave rows. Its
 * end compares its snapshot with the position. */
static struct table_life move(struct table_life life, enum table_phase phase, uint64_t position)
{
    bool stays = life.phase == PHASE_COPYING || table_is_halted(life.phase);
    return force(life, stays ? life.phase : phase, position);
}

static struct table_life by_method(struct table_life life, enum table_method method)
{
    life.method = method;
    return life;
}

/* A load that is on has the operator's leave already, and a first load overwrites nothing. Rows
 * that were taken without a load may differ on purpose. */
static struct table_life doubt(struct table_life life, uint64_t position, struct table_rules rules)
{
    if (life.phase == PHASE_FAILED || life.phase == PHASE_AWAITED)
        return move(life, life.phase, position);
    if (is_absent(life.phase) && table_is_halted(rules.newcomers))
        return force(life, rules.newcomers, position);
    bool ask = life.contents == CONTENTS_OURS &&
               (life.method == METHOD_NONE ? life.phase != PHASE_WAITING
                                           : rules.manual && !load_is_on(life.phase));
    return move(life, ask ? PHASE_OUTDATED : PHASE_WAITING, position);
}

static struct table_life exchange(struct table_life life)
{
    if (life.contents < CONTENTS_PARTIAL)
        return life;
    bool stays =
        life.phase == PHASE_GONE || life.phase == PHASE_FAILED || table_is_halted(life.phase);
    bool was_waived = life.method == METHOD_NONE;
    return (struct table_life){stays ? life.phase : PHASE_WAITING, CONTENTS_FOREIGN, life.position,
                               was_waived ? METHOD_COPY : life.method};
}

/* A copy that has not met the main stream never will. */
static struct table_life rebase(struct table_life life)
{
    bool adrift = life.phase == PHASE_COPYING || life.phase == PHASE_CATCHING_UP ||
                  life.phase == PHASE_JOINING;
    return (struct table_life){adrift ? PHASE_WAITING : life.phase, life.contents, 0, life.method};
}

static struct table_step choose(struct table_life life, uint64_t snapshot)
{
    static const enum table_request copies[] = {[CONTENTS_FOREIGN] = TABLE_FILL,
                                                [CONTENTS_BEGUN] = TABLE_FILL,
                                                [CONTENTS_PARTIAL] = TABLE_REFILL,
                                                [CONTENTS_OURS] = TABLE_REPLACE};
    if (!table_needs_copy(life.phase) || life.position > snapshot)
        return (struct table_step){life, TABLE_LEAVE_ALONE};
    enum table_request other = life.method == METHOD_REPAIR ? TABLE_REPAIR : TABLE_ACCEPT;
    return (struct table_step){
        {PHASE_COPYING, MAX(life.contents, CONTENTS_BEGUN), snapshot, life.method},
        life.method == METHOD_COPY ? copies[life.contents] : other};
}

/* The operator may have stopped or removed it meanwhile. */
static struct table_life take_copy(struct table_life life, uint64_t snapshot)
{
    if (life.contents != CONTENTS_FOREIGN)
        life.contents = CONTENTS_OURS;
    if (life.phase != PHASE_COPYING)
        return life;
    life.method = life.method == METHOD_NONE ? METHOD_NONE : METHOD_COPY;
    return force(life, life.position <= snapshot ? PHASE_CATCHING_UP : PHASE_WAITING, 0);
}

static struct table_life start(struct table_life life, uint64_t position)
{
    if (!table_is_halted(life.phase) && life.phase != PHASE_OUTDATED)
        return life;
    if (life.contents != CONTENTS_OURS)
        return force(life, PHASE_WAITING, position);
    return life.method == METHOD_NONE
               ? force(life, PHASE_JOINING, position)
               : by_method(force(life, PHASE_WAITING, position), METHOD_REPAIR);
}

static struct table_life obey(struct table_life life, enum table_event event, uint64_t position)
{
    switch (event) {
    case TABLE_REQUESTED:
        return is_absent(life.phase) ? life : by_method(move(life, PHASE_WAITING, 0), METHOD_COPY);
    case TABLE_FILLED:
        return life.phase == PHASE_COPYING || life.phase == PHASE_GONE
                   ? life
                   : by_method(force(life, PHASE_WAITING, 0), METHOD_REPAIR);
    case TABLE_AWAITED:
        return life.phase == PHASE_WAITING && life.contents == CONTENTS_FOREIGN
                   ? force(life, PHASE_AWAITED, 0)
                   : life;
    case TABLE_WAIVED:
        return table_needs_copy(life.phase) ? by_method(life, METHOD_NONE) : life;
    case TABLE_STOPPED:
        return force(life, life.phase == PHASE_REMOVED ? PHASE_REMOVED : PHASE_STOPPED, position);
    case TABLE_REMOVED:
        return (struct table_life){PHASE_REMOVED, CONTENTS_FOREIGN, MAX(life.position, position),
                                   METHOD_COPY};
    case TABLE_STARTED:
        return start(life, position);
    default:
        return life;
    }
}

static struct table_life advance(struct table_life life, enum table_event event, uint64_t position)
{
    bool covered = life.position <= position;
    if (event == TABLE_UNLISTED && table_needs_copy(life.phase) && covered)
        return force(life, PHASE_GONE, position);
    if (event == TABLE_ADVANCED && life.contents == CONTENTS_BEGUN)
        life.contents = CONTENTS_PARTIAL;
    if (event == TABLE_REFUSED && load_is_on(life.phase))
        return force(life, PHASE_FAILED, 0);
    if (event == TABLE_RETRIED && life.phase == PHASE_FAILED)
        return move(life, PHASE_WAITING, 0);
    if (event == TABLE_JOINED && life.phase == PHASE_CATCHING_UP)
        return move(life, PHASE_JOINING, position);
    if (event == TABLE_REACHED && life.phase == PHASE_JOINING && covered)
        return move(life, PHASE_ACTIVE, 0);
    return obey(life, event, position);
}

static struct table_life next_life(struct table_life life, enum table_event event,
                                   uint64_t position, struct table_rules rules)
{
    switch (event) {
    case TABLE_LISTED:
        return is_absent(life.phase) ? doubt(life, 0, rules) : life;
    case TABLE_DOUBTED:
        return doubt(life, position, rules);
    case TABLE_REJECTED:
        return doubt(life, position, (struct table_rules){true, rules.newcomers});
    case TABLE_ALTERED:
        return table_in_main_stream(life.phase) ? force(life, PHASE_JOINING, position) : life;
    case TABLE_REBASED:
        return rebase(life);
    case TABLE_GONE:
        return move(life, PHASE_GONE, position);
    case TABLE_EXCHANGED:
        return exchange(life);
    case TABLE_COPIED:
        return take_copy(life, position);
    case TABLE_INHERITED:
        return life.phase == PHASE_UNKNOWN
                   ? (struct table_life){PHASE_ACTIVE, CONTENTS_OURS, 0, METHOD_COPY}
                   : life;
    case TABLE_DESELECTED:
        return (struct table_life){0};
    default:
        return advance(life, event, position);
    }
}

struct table_step table_step(struct table_life life, enum table_event event, uint64_t position,
                             struct table_rules rules)
{
    return event == TABLE_CHOSEN
               ? choose(life, position)
               : (struct table_step){next_life(life, event, position, rules), TABLE_LEAVE_ALONE};
}

/* ---- Names ---- */

static const char *const phase_names[] = {
    [PHASE_UNKNOWN] = "unknown",         [PHASE_WAITING] = "waiting",   [PHASE_COPYING] = "copying",
    [PHASE_CATCHING_UP] = "catching_up", [PHASE_JOINING] = "joining",   [PHASE_ACTIVE] = "active",
    [PHASE_FAILED] = "failed",           [PHASE_OUTDATED] = "outdated", [PHASE_GONE] = "gone",
    [PHASE_AWAITED] = "awaited",         [PHASE_STOPPED] = "stopped",   [PHASE_REMOVED] = "removed",
};

static const char *const contents_names[] = {[CONTENTS_FOREIGN] = "foreign",
                                             [CONTENTS_BEGUN] = "begun",
                                             [CONTENTS_PARTIAL] = "partial",
                                             [CONTENTS_OURS] = "ours"};

static const char *const method_names[] = {
    [METHOD_COPY] = "copy", [METHOD_REPAIR] = "repair", [METHOD_NONE] = "none"};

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
    return load_is_on(phase) || phase == PHASE_JOINING || phase == PHASE_AWAITED ? "loading"
                                                                                 : "inactive";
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

const char *table_method_name(enum table_method method)
{
    return method_names[method];
}

enum table_method table_method_parse(const char *name)
{
    return (enum table_method)find_name(method_names, G_N_ELEMENTS(method_names), name);
}
