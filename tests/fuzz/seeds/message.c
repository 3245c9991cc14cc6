/* Messages from the product's own writers. */
#include "dataplane/message/load_format.h"
#include "dataplane/message/log_reader.h"
#include "dataplane/message/log_writer.h"
#include "dataplane/message/row.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/parts.h"

enum {
    FRAGMENT_SIZE = 16
};

static struct table *table_named(const char *schema, const char *name, const char *encoding)
{
    static const struct qualified_name parent = {"shop", "orders"};
    static const struct column columns[] = {
        {"id", {"pg_catalog", "int4"}, -1, COLUMN_KEY, 23, .recipe = NULL},
        {"note", {"pg_catalog", "xml"}, -1, COLUMN_NEEDS_TEXT, 142, .recipe = NULL},
        {"spare", {"shop", "mood"}, 7, 0, BASE_TYPE_ENUM, .recipe = "{3:sad2:ok}"},
    };
    static const struct column_definition definitions[] = {
        {"", ""}, {"", ""}, {"shop.mood AS text", "id"}};
    return table_new(&(struct table_shape){{schema, name},
                                           &parent,
                                           schema[0] != 'p',
                                           columns,
                                           G_N_ELEMENTS(columns),
                                           encoding,
                                           schema[0] != 'p' ? definitions : NULL,
                                           {.share = ""}});
}

/* Releases the message. */
static void put_message(struct buffer *input, struct message *message, bool repair)
{
    put_u8(input, repair);
    put_bytes(input, message->bytes, message->size);
    end_part(input);
    message_release(message);
}

static void put_row(struct buffer *row, uint32_t last)
{
    put_be32(row, 4);
    put_be32(row, 42);
    put_be32(row, FIELD_TEXT | 4);
    put_bytes(row, "<a/>", 4);
    put_be32(row, last);
}

static void write_change(struct log_writer *writer, enum change_kind kind, struct table *table)
{
    static const enum old_row old_kinds[CHANGE_FRAGMENT] = {
        [CHANGE_UPDATE] = OLD_ROW_KEY, [CHANGE_DELETE] = OLD_ROW_FULL};
    if (kind == CHANGE_TRUNCATE) {
        log_writer_truncate(writer, table);
    } else if (kind > CHANGE_TRUNCATE) {
        log_writer_notice(writer, kind, table, "was renamed");
    } else {
        struct buffer *row = log_writer_begin_row(writer, kind, table, old_kinds[kind]);
        if (kind != CHANGE_INSERT)
            put_row(row, FIELD_NULL);
        log_writer_new_row(writer);
        if (kind != CHANGE_DELETE)
            put_row(row, FIELD_UNCHANGED);
        log_writer_end_row(writer);
    }
}

/* A transaction for each kind of change in that range. */
static struct message *log_of(struct table *table, enum change_kind first, enum change_kind last)
{
    struct log_writer *writer = log_writer_new(1, 0);
    for (enum change_kind kind = first; kind <= last; kind++) {
        log_writer_begin(writer, &(struct transaction){.position = 8 * (uint64_t)kind,
                                                       .origin = kind % 2 ? "" : "west"});
        write_change(writer, kind, table);
        log_writer_commit(writer);
    }
    log_writer_flush(writer);
    struct message *message = log_writer_take(writer);
    log_writer_free(writer);
    return message;
}

/* The writer cuts only rows that are far too large for a seed, so this cuts a small one. */
static void put_pieces(struct buffer *input, struct table *table)
{
    g_autoptr(message_handle) whole = log_of(table, CHANGE_UPDATE, CHANGE_UPDATE);
    struct log_reader reader = {0};
    struct error error;
    struct change change;
    struct slice entry;
    log_reader_open(&reader, whole, &error);
    log_reader_next_entry(&reader, &change, &entry, &error);
    log_reader_next_entry(&reader, &change, &entry, &error);
    struct reader content = reader_of(entry);
    read_slice(&content, LOG_ENTRY_HEAD_SIZE);
    for (struct log_header header = reader.header; content.left > 0; header.piece++) {
        struct slice bytes = read_slice(&content, MIN(content.left, (size_t)FRAGMENT_SIZE));
        struct buffer body = {0};
        put_bytes(&body, message_body(whole).bytes, message_body(whole).size - entry.size);
        header.flags = content.left > 0 ? LOG_MORE : 0;
        log_header_write(&header, body.bytes);
        put_u8(&body, CHANGE_FRAGMENT);
        put_u32(&body, 0);
        put_u32(&body, (uint32_t)(5 + bytes.size));
        put_u8(&body, CHANGE_UPDATE);
        put_u32(&body, (uint32_t)(entry.size - LOG_ENTRY_HEAD_SIZE));
        put_message(
            input, message_new(MESSAGE_LOG, (struct slice[]){buffer_slice(&body), bytes}, 2), true);
        buffer_free(&body);
    }
    log_reader_clear(&reader);
}

static void put_loads(struct buffer *input, const struct table *table)
{
    struct buffer content = {0};
    put_u32(&content, (uint32_t)table->encoded.size);
    put_slice(&content, table->encoded);
    put_message(input,
                load_message_new(&(struct load_message){LOAD_TABLES, 3, buffer_slice(&content)}),
                true);
    put_message(input, load_message_new(&(struct load_message){.step = LOAD_END}), true);
    buffer_free(&content);
}

void seed_message(GPtrArray *seeds, bool few)
{
    static const char *const names[][3] = {
        {"public", "t", "UTF8"},
        {"public", "secret \"x\"", "LATIN1"},
        {"2026", "\xa1\xb1\xa1\xef\x8f\xa1\xa1", "EUC_JIS_2004"},
        {"shop", "\x8e\xa2\xa1\xa1", "EUC_TW"},
        {"tailrace", "\xff", "SQL_ASCII"},
    };
    for (size_t index = 0; index < (few ? 2 : G_N_ELEMENTS(names)); index++) {
        struct table *table = table_named(names[index][0], names[index][1], names[index][2]);
        struct buffer input = {0};
        put_message(&input, log_of(table, CHANGE_INSERT, CHANGE_GONE), true);
        seeds_add(seeds, &input);
        put_message(&input, log_of(table, CHANGE_INSERT, CHANGE_INSERT), false);
        seeds_add(seeds, &input);
        put_pieces(&input, table);
        seeds_add(seeds, &input);
        put_loads(&input, table);
        seeds_add(seeds, &input);
        table_release(table);
    }
}
