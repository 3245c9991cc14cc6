#include "capture/filter/transform.h"

#include "dataplane/message/row.h"
#include "dataplane/value/calendar.h"

static const char lacks_old_values[] = "had a change without the old values that its mapping needs";
static const char too_large[] = "had a change that its mapping makes larger than 1 GB";

void put_text_field(struct buffer *row, const char *text)
{
    put_be32(row, (uint32_t)strlen(text));
    put_bytes(row, text, strlen(text));
}

void put_number_field(struct buffer *row, uint64_t number)
{
    put_be32(row, sizeof number);
    put_be64(row, number);
}

void put_time_field(struct buffer *row, int64_t time)
{
    put_number_field(row, (uint64_t)time - MICROSECONDS_FROM_1970_TO_2000);
}

bool transform_read(struct transform *transform, struct projection *projection,
                    const struct change *change)
{
    const struct table_shape *shape = &projection->source->shape;
    bool has_old = change->old_kind != OLD_ROW_ABSENT;
    transform->projection = projection;
    transform->table = change->table;
    transform->old_is_full = change->old_kind == OLD_ROW_FULL;
    if (!row_split(has_old ? change->old_row : change->new_row, shape->column_count,
                   transform->old_fields) ||
        !row_split(change->kind != CHANGE_DELETE ? change->new_row : change->old_row,
                   shape->column_count, transform->new_fields))
        return false;
    for (size_t index = 0; index < shape->column_count; index++) {
        bool logged = transform->old_is_full || (shape->columns[index].flags & COLUMN_KEY) != 0;
        if (logged && field_word(transform->new_fields[index]) == FIELD_UNCHANGED)
            transform->new_fields[index] = transform->old_fields[index];
    }
    return change->kind == CHANGE_INSERT || transform->old_is_full || !projection->needs_old_rows;
}

/* ---- The chosen columns ---- */

static bool is_changed(const struct transform *transform, size_t chosen)
{
    size_t place = transform->projection->places[chosen];
    return !slice_equal(transform->old_fields[place], transform->new_fields[place]);
}

static bool has_changed(const struct transform *transform, bool only_key)
{
    for (size_t index = 0; index < transform->projection->count; index++) {
        if ((!only_key || projection_is_key(transform->projection, index)) &&
            is_changed(transform, index))
            return true;
    }
    return false;
}

static bool has_whole_new_row(const struct transform *transform)
{
    for (size_t index = 0; index < transform->projection->count; index++) {
        if (field_word(transform->new_fields[transform->projection->places[index]]) ==
            FIELD_UNCHANGED)
            return false;
    }
    return true;
}

enum extent {
    EXTENT_ALL,
    EXTENT_KEY,
    EXTENT_CHANGED
};

/* With NULL for the fields, all are null. */
static void put_row(const struct transform *transform, const struct slice *fields,
                    enum extent extent, struct buffer *row)
{
    const struct projection *projection = transform->projection;
    for (size_t index = 0; index < projection->count; index++) {
        bool kept = extent == EXTENT_ALL || projection_is_key(projection, index) ||
                    (extent == EXTENT_CHANGED && is_changed(transform, index));
        if (fields != NULL && kept)
            put_slice(row, fields[projection->places[index]]);
        else
            put_be32(row, extent == EXTENT_CHANGED ? FIELD_UNCHANGED : FIELD_NULL);
    }
}

/* ---- For a copy ---- */

static enum old_row old_row_to_send(const struct transform *transform, enum change_kind kind)
{
    if (kind == CHANGE_INSERT)
        return OLD_ROW_ABSENT;
    if (transform->old_is_full &&
        (transform->whole_rows || !table_has_key(transform->projection->table)))
        return OLD_ROW_FULL;
    return kind == CHANGE_DELETE || has_changed(transform, true) ? OLD_ROW_KEY : OLD_ROW_ABSENT;
}

static bool write_change(const struct transform *transform, enum change_kind kind)
{
    enum old_row old_kind = old_row_to_send(transform, kind);
    struct buffer *row = redraft_open_row(transform->redraft, kind, transform->table, old_kind);
    if (old_kind != OLD_ROW_ABSENT)
        put_row(transform, transform->old_fields, old_kind == OLD_ROW_KEY ? EXTENT_KEY : EXTENT_ALL,
                row);
    redraft_new_row(transform->redraft);
    bool trims = kind == CHANGE_UPDATE && transform->old_is_full && !transform->whole_rows;
    if (kind != CHANGE_DELETE)
        put_row(transform, transform->new_fields, trims ? EXTENT_CHANGED : EXTENT_ALL, row);
    return redraft_close(transform->redraft);
}

/* ---- For a history or a procedure ---- */

static bool write_event(struct transform *transform, const char *operation,
                        const struct slice *values, const struct slice *before)
{
    struct buffer *row =
        redraft_open_row(transform->redraft, CHANGE_INSERT, transform->table, OLD_ROW_ABSENT);
    redraft_new_row(transform->redraft);
    put_row(transform, values, EXTENT_ALL, row);
    if (transform->projection->mapping->before_values)
        put_row(transform, before, EXTENT_ALL, row);
    put_text_field(row, operation);
    put_number_field(row, transform->transaction.position);
    put_number_field(row, ++transform->sequence);
    put_time_field(row, transform->transaction.commit_time);
    return redraft_close(transform->redraft);
}

/* Only a condensed history has a key, and its row for an old one must say that this is gone. */
static bool write_events(struct transform *transform, enum change_kind kind)
{
    const struct slice *old = transform->old_fields;
    if (kind == CHANGE_INSERT)
        return write_event(transform, "insert", transform->new_fields, NULL);
    bool deletes = kind == CHANGE_DELETE ||
                   (has_changed(transform, true) && !transform->projection->mapping->drops_deletes);
    return (!deletes || write_event(transform, "delete", old, old)) &&
           (kind == CHANGE_DELETE || write_event(transform, "update", transform->new_fields, old));
}

static void write_truncate(struct transform *transform, struct projection *projection,
                           uint32_t table)
{
    transform->projection = projection;
    transform->table = table;
    if (projection->mapping->drops_deletes)
        return;
    if (destination_only_grows(&projection->table->shape.destination)) {
        write_event(transform, "truncate", NULL, NULL);
        return;
    }
    redraft_open(transform->redraft, CHANGE_TRUNCATE, table);
    redraft_close(transform->redraft);
}

const char *transform_write(struct transform *transform, struct projection *projection,
                            const struct change *change)
{
    if (change->kind == CHANGE_TRUNCATE) {
        write_truncate(transform, projection, change->table);
        return NULL;
    }
    bool was = change->kind != CHANGE_INSERT;
    bool is = change->kind != CHANGE_DELETE;
    struct predicate *filter = projection->filter;
    if (!transform_read(transform, projection, change) ||
        (filter != NULL && was && !predicate_judge(filter, transform->old_fields, &was)) ||
        (filter != NULL && is && !predicate_judge(filter, transform->new_fields, &is)) ||
        (is && !was && !has_whole_new_row(transform)))
        return lacks_old_values;
    bool is_needless = is ? was && transform->old_is_full && !has_changed(transform, false)
                          : !was || projection->mapping->drops_deletes;
    if (is_needless) {
        counter_add(was && !is ? &transform->withheld.suppressed : &transform->withheld.filtered,
                    1);
        return NULL;
    }
    enum change_kind kind = !is ? CHANGE_DELETE : was ? CHANGE_UPDATE : CHANGE_INSERT;
    bool written = destination_takes_events(&projection->table->shape.destination)
                       ? write_events(transform, kind)
                       : write_change(transform, kind);
    return written ? NULL : too_large;
}
