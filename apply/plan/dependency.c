#include "apply/plan/dependency.h"

#include <xxhash.h>

#include "dataplane/message/row.h"

enum {
    /* A stamp is a turn's number in one byte, where 0 stands for none. */
    STAMP_COUNT = 255,
    PREFETCH_DISTANCE = 16
};

struct dependencies {
    uint64_t turn;
    uint64_t committed;
    uint64_t held_back;
    /* For each hash of a value, the stamp of the last turn to write it. Nothing is ever removed. */
    uint8_t *stamps;
    size_t mask;
    struct late_rows late_rows;
};

struct dependencies *dependencies_new(size_t memory)
{
    struct dependencies *dependencies = g_new0(struct dependencies, 1);
    dependencies->turn = 1;
    if (memory > 0) {
        dependencies->mask = ((size_t)1 << (g_bit_storage(memory) - 1)) - 1;
        dependencies->stamps = g_malloc0(dependencies->mask + 1);
    }
    return dependencies;
}

void dependencies_free(struct dependencies *dependencies)
{
    g_free(dependencies->stamps);
    g_free(dependencies);
}

uint64_t dependencies_turn(const struct dependencies *dependencies)
{
    return dependencies->turn;
}

void dependencies_end_turn(struct dependencies *dependencies)
{
    dependencies->turn++;
}

void dependencies_commit(struct dependencies *dependencies)
{
    dependencies->committed++;
}

void dependencies_rewind(struct dependencies *dependencies)
{
    dependencies->committed = dependencies->turn++;
}

void dependencies_hold_back(struct dependencies *dependencies)
{
    dependencies->held_back = dependencies->turn;
}

/* Whether an earlier turn that did this has yet to commit. */
static bool is_pending(const struct dependencies *dependencies, struct last_turns turns)
{
    return (turns.last == dependencies->turn ? turns.before : turns.last) > dependencies->committed;
}

static void note(const struct dependencies *dependencies, struct last_turns *turns)
{
    if (turns->last != dependencies->turn)
        *turns = (struct last_turns){dependencies->turn, turns->last};
}

static bool must_stay_late(const struct dependencies *dependencies,
                           const struct table_history *history)
{
    return history->late == dependencies->turn || dependencies->held_back == dependencies->turn;
}

bool dependencies_judge_change(struct dependencies *dependencies, struct table_history *history)
{
    bool late = must_stay_late(dependencies, history) || is_pending(dependencies, history->written);
    note(dependencies, &history->written);
    note(dependencies, &history->opaque);
    dependencies->late_rows.by_table += late;
    if (late)
        history->late = dependencies->turn;
    return late;
}

/* Stamps the value, and says whether a pending turn had. This turn's own stamp counts too, since it
 * may have replaced such a one. */
static bool stamp(struct dependencies *dependencies, uint64_t hash)
{
    uint8_t *place = &dependencies->stamps[hash & dependencies->mask];
    unsigned found = *place;
    unsigned own = (unsigned)(dependencies->turn % STAMP_COUNT) + 1;
    *place = (uint8_t)own;
    unsigned age = own >= found ? own - found : own + STAMP_COUNT - found;
    return found != 0 && age < dependencies->turn - dependencies->committed;
}

/* A null equals nothing, and an unchanged value changes no hands. */
static bool stamp_unique(struct dependencies *dependencies, const GArray *columns, uint64_t hash,
                         const struct folded_row *row)
{
    for (unsigned place = 0; place < columns->len; place++) {
        struct slice field = row->fields[g_array_index(columns, size_t, place)];
        if (field_word(field) >= FIELD_UNCHANGED)
            return false;
        hash = XXH3_64bits_withSeed(field.bytes, field.size, hash);
    }
    return stamp(dependencies, hash);
}

/* Returns whether it is late, and counts it if so. */
static bool stamp_row(struct dependencies *dependencies, const struct binding *binding,
                      const struct folded_row *row, bool contested)
{
    bool by_key = binding->by_key && stamp(dependencies, row->hash);
    bool met = by_key;
    for (unsigned index = 0; index < binding->uniques->len; index++)
        met |= stamp_unique(dependencies, binding->uniques->pdata[index],
                            (uint64_t)binding->oid << 32 | (index + 1), row);
    if (met && contested)
        ++*(by_key ? &dependencies->late_rows.by_key : &dependencies->late_rows.by_unique_value);
    return met && contested;
}

/* A key can be equal to another in different bytes, so no insert may overtake a delete. */
static void keep_inserts_behind(const struct fold *fold)
{
    for (unsigned index = 0; index < fold->rows->len; index++) {
        struct folded_row *row = fold->rows->pdata[index];
        row->late |= !row->existed;
    }
}

void dependencies_judge_fold(struct dependencies *dependencies, struct table_history *history,
                             const struct binding *binding, const struct fold *fold)
{
    if (dependencies->stamps == NULL)
        return;
    /* Inserts alone cannot meet: the source would have had to free a value in between. */
    bool contested = is_pending(dependencies, history->freed) ||
                     (is_pending(dependencies, history->written) && !fold_has_only_inserts(fold));
    bool all_late = must_stay_late(dependencies, history) ||
                    is_pending(dependencies, history->opaque) ||
                    (contested && (binding->guarded || history->wary_until > dependencies->turn));
    struct folded_row **rows = (struct folded_row **)fold->rows->pdata;
    bool any_late = false;
    bool late_delete = false;
    for (unsigned index = 0; index < fold->rows->len; index++) {
        if (index + PREFETCH_DISTANCE < fold->rows->len)
            __builtin_prefetch(
                &dependencies->stamps[rows[index + PREFETCH_DISTANCE]->hash & dependencies->mask]);
        struct folded_row *row = rows[index];
        row->late = stamp_row(dependencies, binding, row, contested && !all_late) || all_late;
        any_late |= row->late;
        late_delete |= row->late && !row->present;
    }
    dependencies->late_rows.by_table += all_late ? fold->rows->len : 0;
    if (late_delete)
        keep_inserts_behind(fold);
    if (any_late)
        history->late = dependencies->turn;
    note(dependencies, &history->written);
    if (!fold_has_only_inserts(fold))
        note(dependencies, &history->freed);
}

void dependencies_note_key_checks(struct dependencies *dependencies, uint64_t count)
{
    if (dependencies->turn > dependencies->committed + 1)
        dependencies->late_rows.by_foreign_key += count;
}

struct late_rows dependencies_take_late_rows(struct dependencies *dependencies)
{
    struct late_rows late = dependencies->late_rows;
    dependencies->late_rows = (struct late_rows){0};
    return late;
}
