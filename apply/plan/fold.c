#include "apply/plan/fold.h"

#include <xxhash.h>

#include "dataplane/message/row.h"

enum {
    FIRST_SLOT_COUNT = 16,
    GROWTH_FACTOR = 4
};

/* With part of the hash beside it, a search seldom has to look at a row that is not the one. */
struct fold_slot {
    uint32_t tag;
    uint32_t number; /* Of the row, from 1; 0 in an empty slot. */
};

void fold_init(struct fold *fold)
{
    *fold = (struct fold){.rows = g_ptr_array_new()};
}

void fold_free(struct fold *fold)
{
    g_ptr_array_unref(fold->rows);
    g_free(fold->slots);
}

/* Keeps no memory: each of many tables may once have had a batch to itself. */
void fold_clear(struct fold *fold)
{
    g_free(g_ptr_array_steal(fold->rows, NULL));
    g_clear_pointer(&fold->slots, g_free);
    fold->slot_count = 0;
    fold->indexed = 0;
}

static struct folded_row *row_in(const struct fold *fold, const struct fold_slot *slot)
{
    return fold->rows->pdata[slot->number - 1];
}

/* The key's slot, or the empty one where it belongs. */
static struct fold_slot *find_slot(const struct fold *fold, struct slice key, uint64_t hash)
{
    uint32_t tag = (uint32_t)hash;
    for (size_t place = tag;; place++) {
        struct fold_slot *slot = &fold->slots[place & (fold->slot_count - 1)];
        if (slot->number == 0 || (slot->tag == tag && slice_equal(row_in(fold, slot)->key, key)))
            return slot;
    }
}

/* Leaves the slots at most half full, with one more row. */
static void make_room(struct fold *fold)
{
    size_t count = MAX(fold->slot_count, (size_t)FIRST_SLOT_COUNT);
    while (count < 2 * ((size_t)fold->rows->len + 1))
        count *= GROWTH_FACTOR;
    if (count == fold->slot_count)
        return;
    struct fold_slot *slots = g_new0(struct fold_slot, count);
    for (size_t index = 0; index < fold->slot_count; index++) {
        size_t place = fold->slots[index].tag;
        while (fold->slots[index].number != 0 && slots[place & (count - 1)].number != 0)
            place++;
        if (fold->slots[index].number != 0)
            slots[place & (count - 1)] = fold->slots[index];
    }
    g_free(fold->slots);
    fold->slots = slots;
    fold->slot_count = count;
}

/* False if a key was inserted twice, which is for the target to refuse. */
static bool index_rows(struct fold *fold)
{
    make_room(fold);
    for (; fold->indexed < fold->rows->len; fold->indexed++) {
        const struct folded_row *row = fold->rows->pdata[fold->indexed];
        struct fold_slot *slot = find_slot(fold, row->key, row->hash);
        if (slot->number != 0)
            return false;
        *slot = (struct fold_slot){(uint32_t)row->hash, fold->indexed + 1};
    }
    return true;
}

static struct folded_row *add_row(struct fold *fold, struct arena *arena, enum change_kind kind,
                                  const struct slice *fields)
{
    size_t fields_size = fold_width(fold) * sizeof *fields;
    struct folded_row *row = arena_allocate(arena, sizeof *row + fields_size);
    *row = (struct folded_row){.existed = kind != CHANGE_INSERT,
                               .removed = kind == CHANGE_DELETE,
                               .present = kind != CHANGE_DELETE};
    memcpy(row->fields, fields, fields_size);
    g_ptr_array_add(fold->rows, row);
    return row;
}

/* The source's row may have been written in between, by a change that is not sent back. */
static bool take_expectations(const struct fold *fold, struct folded_row *row,
                              const struct slice *expected)
{
    struct slice *first = row->fields + fold->column_count;
    for (size_t index = 0; index < fold->column_count; index++) {
        struct slice known =
            field_word(row->fields[index]) != FIELD_UNCHANGED ? row->fields[index] : first[index];
        if (field_word(expected[index]) != FIELD_UNCHANGED &&
            field_word(known) != FIELD_UNCHANGED && !slice_equal(known, expected[index]))
            return false;
    }
    for (size_t index = 0; index < fold->column_count; index++) {
        if (field_word(row->fields[index]) == FIELD_UNCHANGED &&
            field_word(first[index]) == FIELD_UNCHANGED)
            first[index] = expected[index];
    }
    return true;
}

static bool change_row(const struct fold *fold, struct folded_row *row, enum change_kind kind,
                       const struct slice *fields)
{
    if (kind == CHANGE_INSERT ? row->present && !fold->overwrites : !row->present)
        return false;
    if (fold->compares && kind != CHANGE_INSERT &&
        !take_expectations(fold, row, fields + fold->column_count))
        return false;
    row->present = kind != CHANGE_DELETE;
    row->removed |= row->existed && kind == CHANGE_DELETE;
    for (size_t index = 0; row->present && index < fold->column_count; index++) {
        if (field_word(fields[index]) != FIELD_UNCHANGED)
            row->fields[index] = fields[index];
    }
    return true;
}

bool fold_add(struct fold *fold, struct arena *arena, enum change_kind kind,
              const struct slice *key, const struct slice *fields)
{
    if (key == NULL) {
        add_row(fold, arena, kind, fields);
        return true;
    }
    uint64_t hash = XXH3_64bits_withSeed(key->bytes, key->size, fold->seed);
    if (kind != CHANGE_INSERT || fold->overwrites || !fold_has_only_inserts(fold)) {
        if (!index_rows(fold))
            return false;
        struct fold_slot *slot = find_slot(fold, *key, hash);
        if (slot->number != 0)
            return change_row(fold, row_in(fold, slot), kind, fields);
        *slot = (struct fold_slot){(uint32_t)hash, ++fold->indexed};
    }
    struct folded_row *row = add_row(fold, arena, kind, fields);
    row->key = *key;
    row->hash = hash;
    return true;
}
