/* An entry's life, and what the journal is told of it. */
#include <xxhash.h>

#include "dataplane/base/log.h"
#include "store/broker/parts.h"

enum {
    PUT_HEAD_SIZE = 9,
    AMEND_SIZE = 21,
    TIMER_BURST = 10000,
};

uint64_t text_hash(const char *text)
{
    if (text == NULL || text[0] == '\0')
        return 0;
    uint64_t hash = XXH3_64bits(text, strlen(text));
    return hash != 0 ? hash : 1;
}

static void count_landing(struct entry *entry, bool has_landed)
{
    if (entry->group != 0)
        entry_slot(entry)->landed += (uint64_t)(has_landed - entry->has_landed);
    entry->has_landed = has_landed;
}

static void renumber(struct entry *entry, uint64_t serial)
{
    struct broker *broker = entry->depot->broker;
    g_tree_remove(entry->depot->entries, entry);
    entry->serial = serial;
    broker->last_serial = MAX(broker->last_serial, serial);
    g_tree_insert(entry->depot->entries, entry, entry);
}

static struct entry *entry_new(struct depot *depot, const struct tailrace_message *letter,
                               uint64_t serial)
{
    struct entry *entry = g_new(struct entry, 1);
    uint64_t end = (uint64_t)letter->time + letter->lifetime_ms * 1000;
    *entry =
        (struct entry){.item.link.data = entry,
                       .link.data = entry,
                       .depot = depot,
                       .serial = serial,
                       .id = text_hash(letter->id),
                       .correlation = text_hash(letter->correlation),
                       .group = text_hash(letter->group),
                       .expires_at = letter->lifetime_ms != 0 ? (int64_t)MIN(end, INT64_MAX) : 0,
                       .size = (uint32_t)letter_size(letter),
                       .backouts = letter->backouts,
                       .priority = (uint8_t)letter->priority};
    depot->broker->last_serial = MAX(depot->broker->last_serial, serial);
    g_tree_insert(depot->entries, entry, entry);
    return entry;
}

static void entry_free(struct entry *entry)
{
    struct depot *depot = entry->depot;
    entry_move(entry, PLACE_NONE, NULL);
    count_landing(entry, false);
    journal_forget(depot->broker->journal, &entry->item);
    depot->broker->loose_bytes -= entry->loose != NULL ? entry->size : 0;
    message_release(entry->loose);
    g_tree_remove(depot->entries, entry);
    g_free(entry);
}

static void write_put(struct entry *entry, const struct tailrace_message *letter)
{
    struct broker *broker = entry->depot->broker;
    size_t name_size = strlen(entry->depot->name) + 1;
    uint8_t *bytes = journal_append(broker->journal, OPERATION_PUT,
                                    PUT_HEAD_SIZE + name_size + entry->size, &entry->item);
    store_u64(bytes, entry->serial);
    store_u8(bytes + sizeof(uint64_t), entry->has_landed);
    letter_write(letter, mempcpy(bytes + PUT_HEAD_SIZE, entry->depot->name, name_size));
    broker->operations++;
}

static void write_amendment(const struct entry *entry, uint64_t serial_before)
{
    if (entry->loose != NULL)
        return;
    uint8_t *bytes =
        journal_append(entry->depot->broker->journal, OPERATION_AMEND, AMEND_SIZE, NULL);
    store_u64(bytes, serial_before);
    store_u64(bytes + 8, entry->serial);
    store_u8(bytes + 16, entry->has_landed);
    store_u32(bytes + 17, entry->backouts);
}

void entry_add(struct depot *depot, const struct tailrace_message *letter, bool has_landed)
{
    struct broker *broker = depot->broker;
    struct entry *entry = entry_new(depot, letter, broker->last_serial + 1);
    count_landing(entry, has_landed);
    struct route *route = route_choose(entry);
    if (route == depot->own) {
        count_landing(entry, true);
        depot->arrivals++;
    }
    if ((letter->flags & TAILRACE_NON_PERSISTENT) != 0) {
        entry->loose = message_allocate(entry->size);
        letter_write(letter, entry->loose->bytes);
        broker->loose_bytes += entry->size;
    } else {
        write_put(entry, letter);
    }
    entry->mark = journal_mark(broker->journal);
    route_follow(entry, route);
}

void entry_remove(struct entry *entry)
{
    struct broker *broker = entry->depot->broker;
    if (entry->loose == NULL) {
        store_u64(journal_append(broker->journal, OPERATION_REMOVE, sizeof(uint64_t), NULL),
                  entry->serial);
        broker->operations++;
    }
    entry_free(entry);
}

bool entry_read(struct entry *entry, struct tailrace_message *letter)
{
    struct broker *broker = entry->depot->broker;
    struct reader reader =
        reader_of(entry->loose != NULL ? (struct slice){entry->loose->bytes, entry->size}
                                       : journal_fetch(broker->journal, &entry->item));
    read_slice(&reader, reader.left - MIN(reader.left, entry->size));
    *letter = read_letter(&reader);
    letter->backouts = entry->backouts;
    if (reader.failed)
        broker_close_damaged(broker, "a message cannot be read");
    return !reader.failed;
}

/* The order of messages that have no group is not worth a write. */
void entry_land(struct entry *entry)
{
    uint64_t serial_before = entry->serial;
    count_landing(entry, true);
    entry->depot->arrivals++;
    if (entry->group == 0)
        return;
    renumber(entry, entry->depot->broker->last_serial + 1);
    write_amendment(entry, serial_before);
}

bool entry_bury(struct entry *entry, const char *reason)
{
    struct depot *depot = entry->depot;
    struct tailrace_message letter;
    if (depot->rules == NULL || depot->rules->dead_letter == NULL)
        return false;
    struct depot *dead = broker_depot(depot->broker, depot->rules->dead_letter);
    routes_refresh(dead);
    if (!entry_read(entry, &letter))
        return false;
    letter.origin = depot->name;
    letter.reason = reason;
    letter.lifetime_ms = 0;
    struct buffer copy = {0};
    put_letter(&copy, &letter);
    letter = read_letter(&(struct reader){copy.bytes, copy.size, false});
    entry_add(dead, &letter, false);
    buffer_free(&copy);
    entry_remove(entry);
    counter_add(&depot->gauges[GAUGE_BURIED], 1);
    return true;
}

void entry_back_out(struct entry *entry)
{
    struct depot *depot = entry->depot;
    const struct queue_rules *rules = depot->rules;
    entry->backouts += entry->backouts < UINT32_MAX;
    counter_add(&depot->gauges[GAUGE_BACKOUTS], 1);
    if (rules->backout_limit != 0 && entry->backouts >= rules->backout_limit &&
        entry_bury(entry, "backouts")) {
        log_warning("dead_letter", health_subject(depot->broker->health),
                    "a message of queue %s was rolled back %u times, and is now in %s", depot->name,
                    rules->backout_limit, rules->dead_letter);
        return;
    }
    write_amendment(entry, entry->serial);
    if (rules->retry_delay != 0)
        entry->retries_at = depot->broker->wall + (int64_t)(rules->retry_delay / MICROSECOND);
    depot->returns += rules->retry_delay == 0;
    route_follow(entry, route_choose(entry));
}

/* Its record is closed, and so does not move as the next is written. */
void entry_write_again(struct entry *entry)
{
    struct tailrace_message letter;
    if (entry_read(entry, &letter))
        write_put(entry, &letter);
    else if (entry->depot->broker->is_salvaging)
        journal_forget(entry->depot->broker->journal, &entry->item);
}

/* ---- Replaying ---- */

static bool replay_put(struct broker *broker, GHashTable *known, struct reader *reader,
                       const struct journal_item *place)
{
    uint64_t serial = read_u64(reader);
    bool has_landed = read_u8(reader) != 0;
    const char *queue = read_string(reader);
    struct tailrace_message letter = read_letter(reader);
    if (!reader_finished(reader))
        return false;
    struct entry *entry = g_hash_table_lookup(known, &serial);
    if (entry == NULL) {
        entry = entry_new(broker_require_depot(broker, queue), &letter, serial);
        g_hash_table_insert(known, &entry->serial, entry);
    }
    count_landing(entry, has_landed);
    entry->backouts = letter.backouts;
    journal_adopt(broker->journal, &entry->item, place);
    return true;
}

/* An entry that is not known was put before the floor, and is removed or put again later. */
bool entries_replay(struct broker *broker, GHashTable *known, struct slice bytes,
                    const struct journal_item *place)
{
    struct reader reader = reader_of(bytes);
    if (place->kind == OPERATION_PUT)
        return replay_put(broker, known, &reader, place);
    bool amends = place->kind == OPERATION_AMEND;
    uint64_t serial = read_u64(&reader);
    uint64_t next_serial = amends ? read_u64(&reader) : 0;
    bool has_landed = amends && read_u8(&reader) != 0;
    uint32_t backouts = amends ? read_u32(&reader) : 0;
    if (!reader_finished(&reader) || (!amends && place->kind != OPERATION_REMOVE) ||
        (next_serial != serial && g_hash_table_contains(known, &next_serial)))
        return false;
    struct entry *entry = g_hash_table_lookup(known, &serial);
    g_hash_table_remove(known, &serial);
    if (entry != NULL && amends) {
        renumber(entry, next_serial);
        count_landing(entry, has_landed);
        entry->backouts = backouts;
        g_hash_table_insert(known, &entry->serial, entry);
    } else if (entry != NULL) {
        entry_free(entry);
    }
    return true;
}

/* ---- Time ---- */

static void expire(struct entry *entry)
{
    struct depot *depot = entry->depot;
    counter_add(&depot->gauges[GAUGE_EXPIRED], 1);
    bool is_kept = depot->rules != NULL && depot->rules->keeps_expired;
    if (!(is_kept && entry_bury(entry, "expired")) && !depot->broker->is_damaged)
        entry_remove(entry);
}

static void end_pause(struct entry *entry)
{
    enum place place = entry->place;
    entry_move(entry, PLACE_NONE, NULL);
    entry->retries_at = 0;
    entry->depot->returns++;
    entry_move(entry, place, NULL);
}

uint64_t entries_keep_time(struct broker *broker)
{
    for (unsigned count = 0; count < TIMER_BURST && !broker->is_damaged; count++) {
        GTreeNode *first = g_tree_node_first(broker->timers);
        if (first == NULL)
            return NEVER;
        struct entry *entry = g_tree_node_key(first);
        int64_t expires_at = entry->expires_at != 0 ? entry->expires_at : INT64_MAX;
        int64_t time = entry->retries_at != 0 ? MIN(entry->retries_at, expires_at) : expires_at;
        if (expires_at <= broker->wall)
            expire(entry);
        else if (time <= broker->wall)
            end_pause(entry);
        else
            return broker->now +
                   (uint64_t)MIN(time - broker->wall, G_TIME_SPAN_SECOND) * MICROSECOND;
    }
    return broker->now;
}
