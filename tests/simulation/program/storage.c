#include "tests/simulation/program/storage.h"

#include "tests/simulation/program/history.h"
#include "tests/simulation/program/world.h"

/* A key's lock, and what its holder has made of the row. */
struct slot {
    struct local_transaction *holder;
    struct row pending;
    bool renewed;  /* That is not a version of the committed row. */
    uint64_t born; /* The number of the commit that inserted that one. */
};

struct undo {
    struct slot *slot;
    struct slot before;
};

static struct {
    struct contents contents;
    struct slot slots[KEYED_TABLE_COUNT][KEY_COUNT];
    struct slot progress_slot;
    struct progress_row pending_progress;
    uint64_t commits;
} storage;

struct contents *storage_contents(void)
{
    return &storage.contents;
}

uint64_t storage_digest(void)
{
    uint64_t sum = storage.contents.events;
    for (enum table_number table = 0; table < KEYED_TABLE_COUNT; table++) {
        for (unsigned key = 0; key < KEY_COUNT; key++)
            sum += tables_hash(table, storage.contents.rows[table][key]);
    }
    return sum;
}

GArray *storage_new_undo(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct undo));
}

static void take(struct local_transaction *transaction, struct slot *slot, struct row row,
                 bool renewed)
{
    g_array_append_vals(transaction->undo, &(struct undo){slot, *slot}, 1);
    slot->renewed = renewed || (slot->holder == transaction && slot->renewed);
    slot->holder = transaction;
    slot->pending = row;
}

static bool is_free(struct local_transaction *transaction, const struct slot *slot)
{
    if (slot->holder != NULL && slot->holder != transaction)
        transaction->awaited = slot->holder;
    return transaction->awaited == NULL;
}

static struct row latest(const struct local_transaction *transaction, enum table_number table,
                         uint32_t key)
{
    const struct slot *slot = &storage.slots[table][key];
    return slot->holder == transaction ? slot->pending : storage.contents.rows[table][key];
}

static bool is_visible(const struct local_transaction *transaction, enum table_number table,
                       uint32_t key)
{
    const struct slot *slot = &storage.slots[table][key];
    return latest(transaction, table, key).present &&
           (slot->holder == transaction || slot->born <= transaction->snapshot);
}

static bool clashes(enum table_number table, struct row one, struct row other)
{
    return one.present && (one.values.of[0] == other.values.of[0] ||
                           (table == ACCOUNTS && one.values.of[1] == other.values.of[1]));
}

/* Whether the row, in place of the one with key `own`, may be written now. */
static bool check_unique(struct local_transaction *transaction, struct order *order, struct row row,
                         uint32_t own)
{
    for (uint32_t key = 0; key < KEY_COUNT; key++) {
        const struct slot *slot = &storage.slots[order->table][key];
        bool taken =
            key != own && clashes(order->table, latest(transaction, order->table, key), row);
        bool contested = key != own && slot->holder != NULL &&
                         (key == row.values.of[0] || clashes(order->table, slot->pending, row));
        if ((taken || contested) && !is_free(transaction, slot))
            return false;
        if (taken) {
            order->sqlstate = "23505";
            return false;
        }
    }
    return true;
}

static void insert(struct local_transaction *transaction, struct order *order, struct row row)
{
    if (order->table == EVENTS)
        transaction->events += tables_hash(EVENTS, row);
    else if (check_unique(transaction, order, row, KEY_COUNT))
        take(transaction, &storage.slots[order->table][row.values.of[0]], row, true);
    else
        return;
    order->count++;
}

static void change(struct local_transaction *transaction, struct order *order,
                   const struct order_row *wanted)
{
    struct slot *slot = &storage.slots[order->table][wanted->key];
    if (!is_visible(transaction, order->table, wanted->key) ||
        (order->kind != ORDER_FIND && !is_free(transaction, slot)))
        return;
    struct row row = latest(transaction, order->table, wanted->key);
    for (unsigned column = 0; column < COLUMN_COUNT; column++) {
        if ((order->written >> column & 1) != 0)
            row.values.of[column] = wanted->values.of[column];
    }
    if (order->kind == ORDER_UPDATE && !check_unique(transaction, order, row, wanted->key))
        return;
    bool moves = row.values.of[0] != wanted->key;
    if (moves)
        take(transaction, &storage.slots[order->table][row.values.of[0]], row, true);
    row.present = !moves && order->kind != ORDER_DELETE;
    if (order->kind != ORDER_FIND)
        take(transaction, slot, row, false);
    order->count++;
}

static void write_progress(struct local_transaction *transaction, struct order *order)
{
    struct progress_row progress = storage.contents.progress;
    if (!is_free(transaction, &storage.progress_slot))
        return;
    if (order->kind == ORDER_CLAIM) {
        progress.epoch++;
    } else if (progress.epoch == order->epoch && progress.anchor.position == order->position) {
        progress.anchor = order->anchor;
    } else {
        world.events.fenced_writes++;
        order->sqlstate = "23502";
        return;
    }
    take(transaction, &storage.progress_slot, (struct row){0}, false);
    storage.pending_progress = progress;
    order->count = 1;
}

bool storage_execute(struct local_transaction *transaction, struct order *order)
{
    if (!transaction->running) {
        transaction->snapshot = storage.commits;
        transaction->next_row = 0;
    }
    transaction->awaited = NULL;
    if (order->rows == NULL)
        write_progress(transaction, order);
    while (order->rows != NULL && transaction->next_row < order->rows->len &&
           transaction->awaited == NULL && order->sqlstate == NULL) {
        const struct order_row *row =
            &g_array_index(order->rows, struct order_row, transaction->next_row);
        if (order->kind == ORDER_INSERT)
            insert(transaction, order, (struct row){true, row->values});
        else
            change(transaction, order, row);
        transaction->next_row += transaction->awaited == NULL;
    }
    transaction->running = transaction->awaited != NULL;
    return !transaction->running;
}

void storage_save(struct local_transaction *transaction)
{
    transaction->savepoint = transaction->undo->len;
    transaction->saved_events = transaction->events;
}

void storage_roll_back(struct local_transaction *transaction, bool to_savepoint)
{
    if (!to_savepoint)
        transaction->saved_events = transaction->savepoint = 0;
    for (unsigned index = transaction->undo->len; index-- > transaction->savepoint;) {
        const struct undo *undo = &g_array_index(transaction->undo, struct undo, index);
        *undo->slot = undo->before;
    }
    g_array_set_size(transaction->undo, transaction->savepoint);
    transaction->events = transaction->saved_events;
    transaction->awaited = NULL;
    transaction->running = false;
}

bool storage_commit(struct local_transaction *transaction)
{
    struct contents *contents = &storage.contents;
    uint64_t position = contents->progress.anchor.position;
    storage.commits++;
    for (enum table_number table = 0; table < KEYED_TABLE_COUNT; table++) {
        for (unsigned key = 0; key < KEY_COUNT; key++) {
            struct slot *slot = &storage.slots[table][key];
            if (slot->holder != transaction)
                continue;
            contents->rows[table][key] = slot->pending;
            *slot = (struct slot){.born = slot->renewed ? storage.commits : slot->born};
        }
    }
    if (storage.progress_slot.holder == transaction) {
        contents->progress.epoch = storage.pending_progress.epoch;
        contents->progress.anchor = storage.pending_progress.anchor;
        storage.progress_slot.holder = NULL;
    }
    contents->events += transaction->events;
    g_array_set_size(transaction->undo, 0);
    storage_roll_back(transaction, false);
    if (contents->progress.anchor.position < position)
        world_fail("the target's position went back");
    history_check(contents->progress.anchor.position, storage_digest());
    return contents->progress.anchor.position != position;
}
