/* Each part is a byte and then a message. If that byte is odd, the message's size and checksum are
 * made right. Log messages go through a subscription's filter and a target's reader. */
#include "capture/filter/log_filter.h"
#include "dataplane/base/checksum.h"
#include "dataplane/message/load_format.h"
#include "dataplane/value/event_value.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/parts.h"
#include "tests/fuzz/targets/checks.h"

struct consumer {
    struct log_place place;
    struct log_reader reader;
    struct log_filter *filter;
};

static struct message *message_of(struct slice part)
{
    struct reader reader = reader_of(part);
    bool repair = (read_u8(&reader) & 1) != 0;
    struct message *message = message_allocate(reader.left);
    if (reader.left > 0)
        memcpy(message->bytes, reader.at, reader.left);
    if (repair && message->size >= 8) {
        store_u32(message->bytes, (uint32_t)message->size);
        store_u32(message->bytes + 4, checksum(message->bytes + 8, message->size - 8));
    }
    return message;
}

static void check_name(const struct table_shape *shape)
{
    g_autofree char *text = qualified_name_text(shape->name);
    g_autofree char *ascii = encoding_escape(shape->name.name, true);
    g_assert(g_utf8_validate(text, -1, NULL) && g_str_is_ascii(ascii));
    g_free(encoding_to_utf8(shape->encoding, shape->name.name));
    encoding_holds(shape->encoding, text);
}

/* A recipe may be anything. */
static void check_schemas(const struct table *table)
{
    struct buffer schemas = {0};
    for (size_t index = 0; index < table->shape.column_count; index++) {
        struct event_value *value = event_value_new(table, index, 0);
        event_value_put_schema(value, true, &schemas);
        event_value_free(value);
    }
    g_assert(schemas.size == 0 || g_utf8_validate_len((char *)schemas.bytes, schemas.size, NULL));
    buffer_free(&schemas);
}

/* A descriptor has only one spelling, which its fingerprint relies on. */
static bool take_descriptor(struct slice encoded)
{
    struct table *table = table_decode(encoded);
    if (table == NULL)
        return false;
    struct table *again = table_new(&table->shape);
    g_assert(slice_equal(again->encoded, encoded) && again->fingerprint == table->fingerprint);
    g_assert(table_needs_text(again) == table_needs_text(table));
    check_name(&table->shape);
    check_schemas(table);
    table_release(again);
    table_release(table);
    return true;
}

static bool take_change(const struct log_reader *reader, const struct change *change)
{
    if (change->kind == CHANGE_BEGIN) {
        check_text(change->transaction.origin);
        return true;
    }
    g_assert(change->kind >= CHANGE_INSERT && change->kind <= CHANGE_ALTERED);
    g_assert(change->table < log_reader_table_count(reader));
    if (change->kind >= CHANGE_RELOAD)
        check_text(change->reason);
    struct table *table = table_decode(log_reader_table(reader, change->table));
    bool fits = table != NULL && rows_fit(change, table);
    table_release(table);
    return fits;
}

static bool take_log(struct consumer *consumer, struct message *message)
{
    struct log_reader *reader = &consumer->reader;
    struct error error = {0};
    if (!log_reader_open(reader, message, &error))
        return check_refusal(&error);
    uint64_t before = consumer->place.position;
    bool sound =
        log_admit(&consumer->place, &reader->header, &error) != LOG_BROKEN || check_refusal(&error);
    g_assert(consumer->place.position >= before);
    for (uint32_t index = 0; index < log_reader_table_count(reader); index++)
        sound &= take_descriptor(log_reader_table(reader, index));
    struct change change;
    enum log_step step;
    while ((step = log_reader_next(reader, &change, &error)) == LOG_STEP_CHANGE)
        sound &= take_change(reader, &change);
    return (step == LOG_STEP_END || check_refusal(&error)) && sound;
}

static bool filter_log(struct consumer *consumer, struct message *message)
{
    struct error error = {0};
    g_autoptr(message_handle) filtered = log_filter_apply(consumer->filter, message, &error);
    if (filtered == NULL)
        return check_refusal(&error);
    bool sealed = message_verify(filtered, &error);
    /* Only the record of an ignored transaction is longer than what it stands for. */
    g_assert(sealed && (filtered->size <= message->size ||
                        (log_header_of_head((struct slice){message->bytes, message->size}).flags &
                         LOG_IGNORES) != 0));
    return true;
}

static bool take_load(const struct message *message)
{
    struct error error = {0};
    struct load_message load;
    if (!load_message_read(message, &load, &error))
        return check_refusal(&error);
    g_autoptr(message_handle) again = load_message_new(&load);
    g_assert(slice_equal(message_body(again), message_body(message)));
    struct reader tables = reader_of(load.content);
    while (load.step == LOAD_TABLES && tables.left > 0) {
        if (!take_descriptor(read_slice(&tables, read_u32(&tables))))
            return false;
    }
    return true;
}

static bool take_message(struct consumer *consumer, struct slice part)
{
    g_autoptr(message_handle) message = message_of(part);
    struct error error = {0};
    bool loaded = take_load(message);
    if (!message_verify(message, &error))
        return check_refusal(&error);
    bool filtered = filter_log(consumer, message);
    return (take_log(consumer, message) && filtered) || loaded;
}

bool fuzz_message(struct slice input)
{
    struct error error;
    struct selection *selection = selection_new("public.*, s?op.*s", "public.secret*", &error);
    struct consumer consumer = {
        .place.incarnation = 1,
        .filter = log_filter_new(&(struct log_filter_options){.selection = selection,
                                                              .target = "west",
                                                              .cluster = "shop",
                                                              .subscription = "orders"})};
    bool sound = input.size > 0;
    for (struct reader parts = reader_of(input); parts.left > 0;)
        sound &= take_message(&consumer, read_part(&parts));
    log_reader_clear(&consumer.reader);
    log_filter_free(consumer.filter);
    selection_free(selection);
    return sound;
}
