#include "tests/simulation/program/history.h"

#include <inttypes.h>

#include "dataplane/message/row.h"
#include "tests/simulation/program/world.h"

enum {
    FIRST_POSITION = 1000
};

struct edit {
    enum table_number table;
    struct row before;
    struct row after;
};

struct commit {
    struct anchor anchor;
    unsigned edits_end;
    uint64_t contents;
    int64_t changed_at; /* When those last changed. */
};

static struct {
    struct table *tables[TABLE_COUNT];
    struct row rows[KEYED_TABLE_COUNT][KEY_COUNT];
    uint64_t contents;
    GArray *edits;
    GArray *commits;
    GArray *former_commits;
} source;

static const struct commit *last_commit(void)
{
    return &g_array_index(source.commits, struct commit, source.commits->len - 1);
}

static void commit(uint64_t position)
{
    bool changed = source.commits->len > 0 && last_commit()->edits_end != source.edits->len;
    int64_t before = source.commits->len > 0 ? last_commit()->changed_at : 0;
    /* No two have the same time, as on a server. */
    int64_t time = MAX(clock_wall(), source.commits->len > 0 ? last_commit()->anchor.time + 1 : 0);
    const struct commit made = {{position, time, position - 1, 0},
                                source.edits->len,
                                source.contents,
                                changed ? time : before};
    g_array_append_val(source.commits, made);
}

void history_open(void)
{
    memset(&source, 0, sizeof source);
    for (enum table_number number = 0; number < TABLE_COUNT; number++)
        source.tables[number] = tables_describe(number);
    source.edits = g_array_new(FALSE, FALSE, sizeof(struct edit));
    source.commits = g_array_new(FALSE, FALSE, sizeof(struct commit));
    source.former_commits = g_array_new(FALSE, FALSE, sizeof(struct commit));
    commit(FIRST_POSITION);
}

void history_close(void)
{
    for (enum table_number number = 0; number < TABLE_COUNT; number++)
        table_release(source.tables[number]);
    g_array_unref(source.edits);
    g_array_unref(source.commits);
    g_array_unref(source.former_commits);
}

/* ---- The workload ---- */

static void replace(enum table_number table, struct row before, struct row after)
{
    source.contents += tables_hash(table, after) - tables_hash(table, before);
    if (table != EVENTS && before.present)
        source.rows[table][before.values.of[0]].present = false;
    if (table != EVENTS && after.present)
        source.rows[table][after.values.of[0]] = after;
}

static void edit(enum table_number table, struct row before, struct row after)
{
    replace(table, before, after);
    g_array_append_vals(source.edits, &(struct edit){table, before, after}, 1);
}

static uint32_t free_tag(void)
{
    for (;;) {
        uint32_t tag = below(TAG_COUNT);
        bool taken = false;
        for (const struct row *row = source.rows[ACCOUNTS]; row < source.rows[ACCOUNTS] + KEY_COUNT;
             row++)
            taken |= row->present && row->values.of[1] == tag;
        if (!taken)
            return tag;
    }
}

/* The largest are sent in fragments. */
static uint32_t new_note(void)
{
    uint32_t size = one_in(4000) ? 600000 : one_in(50) ? below(20000) : below(40);
    return below(1000) * (NOTE_SIZE_MASK + 1) + size;
}

static void change_row(enum table_number table)
{
    uint32_t key = below(one_in(2) ? 6 : KEY_COUNT);
    struct row before = source.rows[table][key];
    struct row after = {!before.present || !one_in(6), before.values};
    after.values.of[0] = key;
    after.values.of[table == ACCOUNTS ? 2 : 1] = below(UINT32_MAX);
    if (!before.present || one_in(3))
        after.values.of[table == ACCOUNTS ? 1 : 2] = table == ACCOUNTS ? free_tag() : new_note();
    uint32_t other = below(KEY_COUNT);
    if (before.present && one_in(10) && !source.rows[table][other].present)
        after.values.of[0] = other;
    edit(table, before, after);
}

static void add_event(void)
{
    edit(EVENTS, (struct row){0}, (struct row){true, {{source.edits->len, below(9), 0}}});
}

void history_commit(void)
{
    unsigned count = 1 + below(one_in(8) ? 30 : 4);
    for (unsigned bulk = one_in(250) ? below(9000) : 0; bulk > 0; bulk--)
        add_event();
    for (unsigned index = 0; index < count; index++) {
        enum table_number table = below(TABLE_COUNT);
        if (table == EVENTS)
            add_event();
        else
            change_row(table);
    }
    history_commit_empty();
}

void history_commit_empty(void)
{
    commit(last_commit()->anchor.position + (uint64_t)8 * (1 + below(4)));
}

/* ---- Reading ---- */

struct anchor history_end(void)
{
    return last_commit()->anchor;
}

uint64_t history_contents(void)
{
    return source.contents;
}

/* The last at or before the position. */
static const struct commit *find(const GArray *commits, uint64_t position)
{
    unsigned low = 0;
    for (unsigned high = commits->len; high - low > 1;) {
        unsigned middle = (low + high) / 2;
        if (g_array_index(commits, struct commit, middle).anchor.position <= position)
            low = middle;
        else
            high = middle;
    }
    return &g_array_index(commits, struct commit, low);
}

bool history_has(struct anchor anchor)
{
    const struct anchor *own = &find(source.commits, anchor.position)->anchor;
    return own->position == anchor.position && (anchor.time == 0 || anchor.time == own->time);
}

static void write_edit(struct log_writer *log, const struct edit *edit)
{
    const uint32_t *before = edit->before.values.of;
    const uint32_t *after = edit->after.values.of;
    enum change_kind kind = !edit->before.present ? CHANGE_INSERT
                            : edit->after.present ? CHANGE_UPDATE
                                                  : CHANGE_DELETE;
    bool has_key = kind == CHANGE_DELETE || (kind == CHANGE_UPDATE && before[0] != after[0]);
    struct buffer *row = log_writer_begin_row(log, kind, source.tables[edit->table],
                                              has_key ? OLD_ROW_KEY : OLD_ROW_ABSENT);
    if (has_key) {
        tables_put_value(edit->table, 0, before[0], row);
        put_be32(row, FIELD_NULL);
        put_be32(row, FIELD_NULL);
    }
    log_writer_new_row(log);
    for (unsigned column = 0; edit->after.present && column < COLUMN_COUNT; column++) {
        if (kind == CHANGE_UPDATE && edit->table == ITEMS && column == 2 && before[2] == after[2])
            put_be32(row, FIELD_UNCHANGED);
        else
            tables_put_value(edit->table, column, after[column], row);
    }
    log_writer_end_row(log);
}

bool history_write_next(struct log_writer *log)
{
    const struct commit *previous = find(source.commits, log_writer_position(log));
    if (previous == last_commit())
        return false;
    const struct commit *next = previous + 1;
    log_writer_begin(log, &(struct transaction){.position = next->anchor.position,
                                                .commit_time = next->anchor.time,
                                                .origin = "",
                                                .restart = next->anchor.restart});
    for (unsigned index = previous->edits_end; index < next->edits_end; index++)
        write_edit(log, &g_array_index(source.edits, struct edit, index));
    log_writer_commit(log);
    return true;
}

void history_go_back(uint64_t position)
{
    g_array_append_vals(source.former_commits, source.commits->data, source.commits->len);
    while (last_commit()->anchor.position > position)
        g_array_set_size(source.commits, source.commits->len - 1);
    while (source.edits->len > last_commit()->edits_end) {
        struct edit undone = g_array_index(source.edits, struct edit, source.edits->len - 1);
        replace(undone.table, undone.after, undone.before);
        g_array_set_size(source.edits, source.edits->len - 1);
    }
}

void history_check(uint64_t position, uint64_t contents)
{
    const struct commit *found = find(source.commits, position);
    if ((found->contents != contents || found->anchor.position != position) &&
        source.former_commits->len > 0)
        found = find(source.former_commits, position);
    if (found->contents != contents || found->anchor.position != position)
        world_fail("at position %" PRIu64 " the target shows a state that the source never had",
                   position);
    if (world.delay != 0 && found->changed_at > clock_wall() - (int64_t)(world.delay / MICROSECOND))
        world_fail("the transaction at %" PRIu64 " was applied before its delay was over",
                   position);
}
