#include "apply/peer/ruling.h"

static enum ruling rule_on_counters(const struct situation *situation, bool is_late)
{
    bool is_insert = situation->kind == CHANGE_INSERT;
    if (situation->kind == CHANGE_DELETE)
        return is_late ? RULING_BURY : RULING_DELETE;
    if (is_insert == situation->is_present && !situation->is_settled)
        return RULING_WAIT;
    if (!situation->is_present)
        return is_insert ? RULING_INSERT : RULING_MISS;
    return is_late ? RULING_ADD : RULING_MERGE;
}

enum ruling ruling_on(const struct situation *situation)
{
    bool is_late = stamp_beats(situation->known.latest, situation->given);
    if (situation->kind == CHANGE_DELETE && !situation->is_present)
        return RULING_NOTHING;
    if (stamp_beats(situation->truncated, situation->given) ||
        (situation->counts ? stamp_beats(situation->known.tombstone, situation->given) : is_late))
        return RULING_LOSE;
    if (situation->counts)
        return rule_on_counters(situation, is_late);
    if (situation->kind == CHANGE_DELETE)
        return RULING_DELETE;
    return situation->is_present ? RULING_OVERWRITE : RULING_INSERT;
}
