#include "apply/event/dialect.h"
#include "dataplane/message/row.h"

/* Schema changes make new descriptors for ever, so the layouts are forgotten now and then. */
enum {
    LAYOUT_LIMIT = 50000,
    SEGMENT_FRAME_ROOM = 512
};

struct composer {
    struct composer_options options;
    const struct event_style *style;
    const struct dialect *dialect;
    GHashTable *layouts;
    GHashTable *announced;  /* From labels to digests. */
    uint64_t announcements; /* Rises when one of those is replaced, so that layouts look again. */
    struct origin origin;
    uint64_t ordinal;
    struct event_place written;
    bool has_moved_in_part;

    struct buffer text;
    struct buffer key;
    struct buffer other_key;
    struct buffer held; /* The events of a transaction's next segment. */
    uint64_t held_count;
    uint64_t held_through;
    bool is_first_segment;

    struct slice before[TABLE_COLUMN_LIMIT];
    struct slice after[TABLE_COLUMN_LIMIT];
};

static const struct dialect *dialect_of(enum event_format format)
{
    return format == EVENTS_XML ? &xml_dialect : &json_dialect;
}

struct composer *composer_new(const struct composer_options *options)
{
    struct composer *composer = g_new0(struct composer, 1);
    composer->options = *options;
    composer->style = composer->origin.style = options->style;
    composer->dialect = dialect_of(options->style->format);
    composer->layouts = g_hash_table_new_full(g_int64_hash, g_int64_equal, layout_free, NULL);
    composer->announced = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    composer->origin.database = encoding_escape(options->database, false);
    composer->written = options->written;
    composer->announcements = 1;
    return composer;
}

void composer_free(struct composer *composer)
{
    if (composer == NULL)
        return;
    g_hash_table_unref(composer->layouts);
    g_hash_table_unref(composer->announced);
    g_free(composer->origin.database);
    for (size_t index = 0; index < SPELLING_COUNT; index++)
        buffer_free(&composer->origin.spellings[index]);
    buffer_free(&composer->text);
    buffer_free(&composer->key);
    buffer_free(&composer->other_key);
    buffer_free(&composer->held);
    g_free(composer);
}

void composer_tick(struct composer *composer, int64_t now)
{
    if (g_hash_table_size(composer->layouts) >= LAYOUT_LIMIT)
        g_hash_table_remove_all(composer->layouts);
    buffer_reset(&composer->text);
    composer->origin.now = now;
    composer->dialect->spell_time(&composer->origin);
}

struct layout *composer_layout(struct composer *composer, struct slice descriptor)
{
    uint64_t fingerprint = table_fingerprint(descriptor);
    struct layout *layout = g_hash_table_lookup(composer->layouts, &fingerprint);
    struct table *table = layout == NULL ? table_decode(descriptor) : NULL;
    if (table != NULL) {
        layout = layout_new(table, composer->style, composer->dialect);
        g_hash_table_add(composer->layouts, layout);
    }
    return layout;
}

struct event_place composer_written(const struct composer *composer)
{
    return composer->written;
}

bool composer_doubt_ordinals(struct composer *composer)
{
    bool is_news =
        composer->written.position > composer->origin.position && composer->written.ordinal != 0;
    composer->written.ordinal = is_news ? 0 : composer->written.ordinal;
    return is_news;
}

bool composer_has_moved_in_part(const struct composer *composer)
{
    return composer->has_moved_in_part;
}

/* ---- Messages that are no single event ---- */

static bool write_text(struct composer *composer, struct record record, struct error *error)
{
    record.value = buffer_slice(&composer->text);
    composer->text.size = 0;
    counter_add(&composer->options.counters->bytes, record.value.size);
    return sink_write(composer->options.sink, &record, error);
}

/* They have one key, and so stay in order. */
static bool write_own(struct composer *composer, const char *before, const char *after,
                      struct error *error)
{
    g_autofree char *topic = g_strconcat(before, composer->style->prefix, after, NULL);
    composer->other_key.size = 0;
    composer->dialect->put_own_key(composer->style, &composer->other_key);
    return write_text(composer,
                      (struct record){.topic = topic, .key = buffer_slice(&composer->other_key)},
                      error);
}

bool composer_beat(struct composer *composer, uint64_t position, struct error *error)
{
    composer->origin.position = position;
    composer->dialect->put_heartbeat(&composer->origin, &composer->text);
    return write_own(composer, "__debezium-heartbeat.", "", error);
}

bool composer_announce(struct composer *composer, struct layout *layout, const char *gone,
                       struct error *error)
{
    if (!composer->style->announces_schemas ||
        (layout->announced_in == composer->announcements && gone == NULL))
        return true;
    uint64_t digest = layout_digest(layout);
    const uint64_t *last = g_hash_table_lookup(composer->announced, layout->label);
    bool is_news = gone != NULL || last == NULL || *last != digest;
    composer->announcements += is_news && last != NULL;
    layout->announced_in = gone == NULL ? composer->announcements : 0;
    if (!is_news)
        return true;
    if (gone != NULL)
        g_hash_table_remove(composer->announced, layout->label);
    else
        g_hash_table_insert(composer->announced, g_strdup(layout->label),
                            g_memdup2(&digest, sizeof digest));
    composer->dialect->put_schema(&composer->origin, layout, gone, &composer->text);
    return write_own(composer, "", "", error);
}

/* ---- Transactions ---- */

static void note_written(struct composer *composer, uint64_t ordinal, uint64_t count)
{
    counter_add(&composer->options.counters->events, count);
    if (composer->origin.cause == CAUSE_TRANSACTION)
        composer->written = (struct event_place){composer->origin.position, ordinal};
}

/* Of the held events, those in the first `size` bytes. */
static bool write_segment(struct composer *composer, size_t size, bool is_last, struct error *error)
{
    composer->dialect->put_segment(&composer->origin,
                                   (struct segment){composer->is_first_segment, is_last},
                                   (struct slice){composer->held.bytes, size}, &composer->text);
    if (!write_own(composer, "", ".transactions", error))
        return false;
    note_written(composer, composer->held_through, composer->held_count);
    composer->is_first_segment = false;
    composer->held_count = 0;
    return true;
}

static bool hold_event(struct composer *composer, const struct event *event, struct error *error)
{
    struct buffer *held = &composer->held;
    size_t end = held->size;
    put_text(held, end > 0 ? composer->dialect->separator : "");
    size_t start = held->size;
    if (!composer->dialect->put_event(event, held, error))
        return false;
    if (end > 0 && held->size + SEGMENT_FRAME_ROOM > composer->style->message_limit) {
        if (!write_segment(composer, end, false, error))
            return false;
        held->size -= start;
        memmove(held->bytes, held->bytes + start, held->size);
    }
    composer->held_count++;
    composer->held_through = event->ordinal;
    return true;
}

void composer_begin(struct composer *composer, const struct transaction *transaction,
                    enum event_cause cause)
{
    struct origin *origin = &composer->origin;
    if (cause == CAUSE_TRANSACTION || origin->position != transaction->position)
        composer->ordinal = 0;
    origin->position = transaction->position;
    origin->xid = transaction->xid;
    origin->time = transaction->commit_time;
    origin->cause = cause;
    composer->dialect->spell_origin(origin);
    composer->is_first_segment = cause != CAUSE_TRANSACTION || composer->written.ordinal == 0 ||
                                 composer->written.position != origin->position;
}

bool composer_end(struct composer *composer, struct error *error)
{
    bool is_written =
        composer->held.size == 0 || write_segment(composer, composer->held.size, true, error);
    composer_abandon(composer);
    return is_written;
}

void composer_abandon(struct composer *composer)
{
    buffer_reset(&composer->held);
    composer->held_count = 0;
}

/* ---- Changes ---- */

static bool write_event(struct composer *composer, const struct event *event, struct record record,
                        struct error *error)
{
    const struct slice *row = event->after != NULL ? event->after : event->before;
    bool has_key = composer->style->has_keys && row != NULL && event->layout->key_count > 0;
    composer->key.size = 0;
    if ((has_key && !composer->dialect->put_key(event, row, &composer->key, error)) ||
        !composer->dialect->put_event(event, &composer->text, error))
        return false;
    record.topic = event->layout->topic;
    record.key = has_key ? buffer_slice(&composer->key) : (struct slice){0};
    return write_text(composer, record, error) &&
           (!has_key || event->operation != OPERATION_DELETE || !composer->style->has_tombstones ||
            sink_write(composer->options.sink, &record, error));
}

/* Each half has the other's key in a header. */
static bool write_half(struct composer *composer, struct event event, bool is_old,
                       struct error *error)
{
    composer->other_key.size = 0;
    if (!composer->dialect->put_key(&event, is_old ? event.after : event.before,
                                    &composer->other_key, error))
        return false;
    event.operation = is_old ? OPERATION_DELETE : OPERATION_INSERT;
    *(is_old ? &event.after : &event.before) = NULL;
    return write_event(
        composer, &event,
        (struct record){.header_name = is_old ? "__debezium.newkey" : "__debezium.oldkey",
                        .header = buffer_slice(&composer->other_key),
                        .has_sequel = is_old},
        error);
}

static bool is_key(const struct layout_column *column)
{
    return (column->column->flags & COLUMN_KEY) != 0;
}

/* Fills in what an update has left alone, as far as its old row tells. Returns whether the key has
 * changed. */
static bool complete_update(struct composer *composer, const struct layout *layout, bool is_full)
{
    bool moves = false;
    bool lacks = false;
    for (size_t index = 0; index < layout->count; index++) {
        const struct layout_column *column = &layout->columns[index];
        struct slice *after = &composer->after[column->place];
        struct slice before = composer->before[column->place];
        if (field_word(*after) == FIELD_UNCHANGED && (is_full || is_key(column)))
            *after = before;
        lacks |= field_word(*after) == FIELD_UNCHANGED;
        moves |= is_key(column) && !slice_equal(*after, before);
    }
    composer->has_moved_in_part = moves && lacks;
    return moves;
}

/* A row with no key is found by all of its old values. */
static void leave_out_unchanged(struct composer *composer, const struct layout *layout,
                                bool is_full)
{
    for (size_t index = 0; index < layout->count; index++) {
        size_t place = layout->columns[index].place;
        struct slice *after = &composer->after[place];
        bool is_same = field_word(*after) == FIELD_UNCHANGED ||
                       (is_full && slice_equal(*after, composer->before[place]));
        if (!is_same || is_key(&layout->columns[index]))
            continue;
        after->size = 0;
        if (layout->key_count > 0)
            composer->before[place].size = 0;
    }
}

/* The log's nulls beside an old key are no values. */
static void keep_old_key(struct composer *composer, const struct layout *layout)
{
    for (size_t index = 0; index < layout->count; index++) {
        if (!is_key(&layout->columns[index]))
            composer->before[layout->columns[index].place].size = 0;
    }
}

/* Sets the event's rows, and whether it is to be split in two. */
static bool read_rows(struct composer *composer, const struct change *change, struct event *event,
                      bool *splits)
{
    const struct event_style *style = composer->style;
    const struct layout *layout = event->layout;
    size_t count = layout->table->shape.column_count;
    bool has_old = change->old_kind != OLD_ROW_ABSENT;
    bool has_new = change->kind != CHANGE_DELETE;
    bool is_full = change->old_kind == OLD_ROW_FULL;
    if ((has_old && !row_split(change->old_row, count, composer->before)) ||
        (has_new && !row_split(change->new_row, count, composer->after)))
        return false;
    bool moves = has_old && has_new && complete_update(composer, layout, is_full);
    bool shows_all = is_full && (style->before_values != BEFORE_NEVER || layout->key_count == 0);
    *splits = moves && style->has_keys;
    if (style->only_changed && change->kind == CHANGE_UPDATE && !*splits)
        leave_out_unchanged(composer, layout, is_full);
    if (has_old && !shows_all)
        keep_old_key(composer, layout);
    event->before = has_old && (shows_all || moves || !has_new) ? composer->before : NULL;
    event->after = has_new ? composer->after : NULL;
    return true;
}

static enum operation operation_of(const struct composer *composer, enum change_kind kind)
{
    if (kind == CHANGE_INSERT)
        return composer->origin.cause == CAUSE_TRANSACTION ? OPERATION_INSERT : OPERATION_READ;
    return kind == CHANGE_UPDATE   ? OPERATION_UPDATE
           : kind == CHANGE_DELETE ? OPERATION_DELETE
                                   : OPERATION_TRUNCATE;
}

bool composer_change(struct composer *composer, struct layout *layout, const struct change *change,
                     struct error *error)
{
    const struct event_place place = {composer->origin.position, ++composer->ordinal};
    composer->has_moved_in_part = false;
    if (layout == NULL || (change->kind == CHANGE_TRUNCATE && composer->style->drops_truncates))
        return true;
    struct event event = {&composer->origin, layout, operation_of(composer, change->kind),
                          .ordinal = place.ordinal};
    bool splits = false;
    if (change->kind != CHANGE_TRUNCATE && !read_rows(composer, change, &event, &splits))
        return fail(error, ERROR_OPERATOR,
                    "a change to %s does not fit its columns; " FIX_START_COLD, layout->label);
    if (composer->origin.cause == CAUSE_TRANSACTION &&
        !event_place_is_after(place, composer->written))
        return true;
    if (!composer_announce(composer, layout, NULL, error))
        return false;
    if (composer->style->by_transaction)
        return hold_event(composer, &event, error);
    if (splits ? !write_half(composer, event, true, error) ||
                     !write_half(composer, event, false, error)
               : !write_event(composer, &event, (struct record){0}, error))
        return false;
    note_written(composer, place.ordinal, 1);
    return true;
}

/* ---- Reading back ---- */

static uint64_t read_number(struct reader *reader)
{
    uint64_t number = 0;
    for (struct reader digits = reader_of(read_digits(reader)); digits.left > 0;)
        number = number * 10 + (uint64_t)(read_u8(&digits) - '0');
    return number;
}

bool event_find_place(enum event_format format, struct slice message, struct event_place *place)
{
    const char *const *marks = dialect_of(format)->place_marks;
    struct reader rest = reader_of(message);
    const uint8_t *mark = NULL;
    while ((mark = memmem(rest.at, rest.left, marks[0], strlen(marks[0]))) != NULL)
        read_slice(&rest, (size_t)(mark - rest.at) + strlen(marks[0]));
    if (rest.at == message.bytes)
        return false;
    place->position = read_number(&rest);
    place->ordinal = read_if(&rest, marks[1]) ? read_number(&rest) : 0;
    return place->ordinal != 0;
}
