/* The types of the ltree extension, which are all sent as a version byte and their text. Their
 * parts are padded to eight bytes, counted from a four-byte varlena header. */
#include "capture/codec/agenda.h"
#include "capture/codec/encoder.h"

enum {
    WIRE_VERSION = 1,
    PART_ALIGNMENT = 8,
    MOST_LEVELS = UINT16_MAX,

    MATCH_PREFIX = 0x01,
    MATCH_ANY_CASE = 0x02,
    MATCH_WORDS = 0x04,
    LEVEL_NEGATED = 0x10,
    LEVEL_COUNTED = 0x20,

    ITEM_SIZE = 12,
    ITEM_WORD = 2,
    ITEM_OPERATOR = 3,
    OUTERMOST = 1, /* A manner: it needs no brackets of its own. */
};

static size_t padded(size_t size)
{
    return (size + PART_ALIGNMENT - 1) / PART_ALIGNMENT * PART_ALIGNMENT;
}

bool encode_ltree(struct slice value, struct buffer *wire)
{
    struct reader reader = reader_of(value);
    uint16_t count = read_u16(&reader);
    put_u8(wire, WIRE_VERSION);
    for (size_t level = 0; level < count && !reader.failed; level++) {
        read_padding(&reader, value.size + VARLENA_HEADER_SIZE, PART_ALIGNMENT);
        put_text(wire, level > 0 ? "." : "");
        put_slice(wire, read_slice(&reader, read_u16(&reader)));
    }
    return !reader.failed && reader.left < PART_ALIGNMENT;
}

static void put_word(struct slice word, uint8_t flags, struct buffer *wire)
{
    put_slice(wire, word);
    put_text(wire, (flags & MATCH_WORDS) != 0 ? "%" : "");
    put_text(wire, (flags & MATCH_ANY_CASE) != 0 ? "@" : "");
    put_text(wire, (flags & MATCH_PREFIX) != 0 ? "*" : "");
}

static void put_bounds(uint16_t low, uint16_t high, struct buffer *wire)
{
    put_u8(wire, '{');
    if (low != 0 || low == high)
        put_decimal(wire, low);
    if (low != high)
        put_u8(wire, ',');
    if (low != high && high != MOST_LEVELS)
        put_decimal(wire, high);
    put_u8(wire, '}');
}

/* A level with no words is a star. A word is a checksum, a length, flags and its letters. */
static bool put_level(struct slice level, struct buffer *wire)
{
    struct reader reader = reader_of(level);
    read_u16(&reader); /* Its size. */
    uint16_t flags = read_u16(&reader);
    uint16_t count = read_u16(&reader);
    uint16_t low = read_u16(&reader);
    uint16_t high = read_u16(&reader);
    read_padding(&reader, level.size, PART_ALIGNMENT);
    put_text(wire, count == 0 ? "*" : "");
    put_text(wire, count > 0 && (flags & LEVEL_NEGATED) != 0 ? "!" : "");
    for (size_t index = 0; index < count && !reader.failed; index++) {
        read_u32(&reader);
        size_t length = read_u16(&reader);
        uint8_t word_flags = read_u8(&reader);
        put_text(wire, index > 0 ? "|" : "");
        put_word(read_slice(&reader, length), word_flags, wire);
        read_slice(&reader, padded(length) - length + 1);
    }
    if (count > 0 ? (flags & LEVEL_COUNTED) != 0 : low != 0 || high != MOST_LEVELS)
        put_bounds(low, high, wire);
    return reader_finished(&reader);
}

bool encode_lquery(struct slice value, struct buffer *wire)
{
    struct reader reader = reader_of(value);
    uint16_t count = read_u16(&reader);
    read_slice(&reader, 4); /* What only speeds up matching. */
    read_padding(&reader, value.size + VARLENA_HEADER_SIZE, PART_ALIGNMENT);
    put_u8(wire, WIRE_VERSION);
    for (size_t level = 0; level < count; level++) {
        struct reader ahead = reader;
        put_text(wire, level > 0 ? "." : "");
        if (!put_level(read_slice(&reader, padded(read_u16(&ahead))), wire))
            return false;
    }
    return reader_finished(&reader);
}

/* An ltxtquery is its items in prefix order, right operands first, and then its words. */
struct text_query {
    struct slice items;
    struct slice words;
    struct agenda agenda;
};

static bool is_operator(const struct text_query *query, size_t place)
{
    return place < query->items.size / ITEM_SIZE &&
           load_u16(query->items.bytes + place * ITEM_SIZE) == ITEM_OPERATOR;
}

static bool put_item(struct text_query *query, struct task task, struct buffer *wire)
{
    struct reader item = reader_of(query->items);
    read_slice(&item, task.place * ITEM_SIZE);
    uint16_t kind = read_u16(&item);
    uint16_t left = read_u16(&item);
    uint32_t symbol = read_u32(&item);
    if (kind == ITEM_WORD) {
        uint8_t flags = read_u8(&item);
        size_t length = read_u8(&item);
        struct reader words = reader_of(query->words);
        read_slice(&words, read_u16(&item));
        put_word(read_slice(&words, length), flags, wire);
        return read_u8(&words) == 0 && !words.failed;
    }
    bool bracketed = symbol == '!' ? is_operator(query, task.place + 1)
                                   : symbol == '|' && task.manner != OUTERMOST;
    put_text(wire, symbol == '!' ? "!" : "");
    put_text(wire, bracketed ? "( " : "");
    if (symbol != '!') {
        agenda_add(&query->agenda, (struct task){.place = task.place + left});
        agenda_add_text(&query->agenda, symbol == '|' ? " | " : " & ");
    }
    agenda_add(&query->agenda, (struct task){NULL, task.place + 1, symbol == '!' ? OUTERMOST : 0});
    agenda_add_text(&query->agenda, bracketed ? " )" : "");
    return kind == ITEM_OPERATOR && (symbol == '!' || symbol == '|' || symbol == '&');
}

bool encode_ltxtquery(struct slice value, struct buffer *wire)
{
    struct reader reader = reader_of(value);
    size_t unprinted = read_u32(&reader);
    struct text_query query = {.items = read_slice(&reader, unprinted * ITEM_SIZE)};
    query.words = read_slice(&reader, reader.left);
    put_u8(wire, WIRE_VERSION);
    agenda_add(&query.agenda, (struct task){.manner = OUTERMOST});
    bool valid = !reader.failed;
    for (struct task task; valid && agenda_take(&query.agenda, &task);) {
        if (task.text != NULL)
            put_text(wire, task.text);
        else
            valid = unprinted-- > 0 && put_item(&query, task, wire);
    }
    buffer_free(&query.agenda.tasks);
    return valid && unprinted == 0;
}
