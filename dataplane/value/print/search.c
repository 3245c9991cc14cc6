/* tsvector and tsquery. */
#include "dataplane/value/print/printers.h"

enum {
    POSITION_MASK = 0x3FFF,
    WEIGHT_SHIFT = 14,
    ITEM_OPERAND = 1,
    ITEM_OPERATOR = 2,
};

enum operation {
    OPERATION_NOT = 1,
    OPERATION_AND,
    OPERATION_OR,
    OPERATION_PHRASE,
};

static void print_lexeme(struct reader *value, struct buffer *text)
{
    size_t start = text->size;
    put_text(text, read_string(value));
    quote_with(text, start, '\'', 0);
}

void print_tsvector(struct reader *value, struct buffer *text)
{
    static const char *const weights[] = {"", "C", "B", "A"};
    uint32_t count = read_be32(value);
    for (uint32_t index = 0; index < count && !value->failed; index++) {
        put_text(text, index > 0 ? " " : "");
        print_lexeme(value, text);
        unsigned positions = read_be16(value);
        for (unsigned number = 0; number < positions && !value->failed; number++) {
            unsigned position = read_be16(value);
            put_u8(text, number > 0 ? ',' : ':');
            put_decimal(text, position & POSITION_MASK);
            put_text(text, weights[position >> WEIGHT_SHIFT]);
        }
    }
}

/* A query is sent with each operator before its operands, and the right one first. So its text is
 * written backwards, and turned round at the end. It may be nested more deeply than our stack
 * allows, so the operators that lack operands wait in a buffer. */
struct open_operator {
    enum operation operation;
    uint16_t distance;
    bool is_bracketed;
    bool lacks_right;
};

static void reverse(struct buffer *text, size_t start)
{
    for (size_t low = start, high = text->size; low + 1 < high; low++, high--) {
        uint8_t held = text->bytes[low];
        text->bytes[low] = text->bytes[high - 1];
        text->bytes[high - 1] = held;
    }
}

static struct open_operator *innermost(const struct buffer *open)
{
    return open->size > 0 ? (struct open_operator *)(void *)(open->bytes + open->size) - 1 : NULL;
}

static void open_operator(struct reader *value, struct buffer *open, struct buffer *text)
{
    static const int priorities[] = {
        [OPERATION_OR] = 1, [OPERATION_AND] = 2, [OPERATION_PHRASE] = 3, [OPERATION_NOT] = 4};
    enum operation operation = read_u8(value);
    value->failed |= operation < OPERATION_NOT || operation > OPERATION_PHRASE;
    if (value->failed)
        return;
    const struct open_operator *outer = innermost(open);
    struct open_operator inner = {.operation = operation,
                                  .lacks_right = operation != OPERATION_NOT};
    if (operation == OPERATION_PHRASE)
        inner.distance = read_be16(value);
    inner.is_bracketed =
        outer != NULL &&
        (priorities[operation] < priorities[outer->operation] ||
         (operation == OPERATION_PHRASE && outer->operation == operation && outer->lacks_right));
    put_text(text, inner.is_bracketed ? ") " : "");
    put_bytes(open, &inner, sizeof inner);
}

static void print_operand(struct reader *value, struct buffer *text)
{
    size_t start = text->size;
    unsigned weights = read_u8(value);
    bool is_prefix = read_u8(value) != 0;
    print_lexeme(value, text);
    put_text(text, is_prefix || weights != 0 ? ":" : "");
    put_text(text, is_prefix ? "*" : "");
    for (unsigned letter = 0; letter < 4; letter++) {
        if ((weights & 8U >> letter) != 0)
            put_u8(text, (uint8_t)('A' + letter));
    }
    reverse(text, start);
}

static void put_sign(const struct open_operator *binary, struct buffer *text)
{
    size_t start = text->size;
    if (binary->operation != OPERATION_PHRASE) {
        put_text(text, binary->operation == OPERATION_OR ? " | " : " & ");
    } else if (binary->distance == 1) {
        put_text(text, " <-> ");
    } else {
        put_text(text, " <");
        put_decimal(text, binary->distance);
        put_text(text, "> ");
    }
    reverse(text, start);
}

/* After an operand. */
static void close_operators(struct buffer *open, struct buffer *text)
{
    for (struct open_operator *last; (last = innermost(open)) != NULL; open->size -= sizeof *last) {
        if (last->lacks_right) {
            last->lacks_right = false;
            put_sign(last, text);
            return;
        }
        put_text(text, last->operation == OPERATION_NOT ? "!" : "");
        put_text(text, last->is_bracketed ? " (" : "");
    }
}

void print_tsquery(struct reader *value, struct buffer *text)
{
    size_t start = text->size;
    struct buffer open = {0};
    uint32_t count = read_be32(value);
    for (uint32_t index = 0; index < count && !value->failed; index++) {
        uint8_t item = read_u8(value);
        if (item == ITEM_OPERATOR) {
            open_operator(value, &open, text);
        } else {
            print_operand(value, text);
            close_operators(&open, text);
        }
        value->failed |= (item != ITEM_OPERATOR && item != ITEM_OPERAND) ||
                         (open.size == 0) != (index == count - 1);
    }
    reverse(text, start);
    buffer_free(&open);
}
