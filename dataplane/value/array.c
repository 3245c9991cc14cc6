#include "dataplane/value/array.h"

#include "dataplane/message/row.h"
#include "dataplane/value/spelling.h"

struct array_header read_array_header(struct reader *wire)
{
    struct array_header header = {.dimensions = read_be32(wire)};
    read_be64(wire); /* Its flags, and the elements' type. */
    wire->failed |= header.dimensions > ARRAY_DIMENSION_LIMIT;
    header.count = header.dimensions > 0;
    for (size_t index = 0; index < header.dimensions && !wire->failed; index++) {
        header.lengths[index] = read_be32(wire);
        header.lowers[index] = (int32_t)read_be32(wire);
        header.has_bounds |= header.lowers[index] != 1;
        header.count *= header.lengths[index];
        wire->failed |= header.count > wire->left / FIELD_WORD_SIZE;
    }
    return wire->failed || header.count == 0 ? (struct array_header){0} : header;
}

bool read_null_member(struct reader *wire)
{
    return read_if(wire, "\xff\xff\xff\xff");
}

static void put_repeated(struct buffer *text, char sign, size_t count)
{
    for (; count > 0; count--)
        put_u8(text, (uint8_t)sign);
}

void array_put_separator(const struct array_header *header, size_t number, const char signs[3],
                         struct buffer *text)
{
    size_t starting = 0; /* The inner dimensions whose runs start here. */
    size_t rest = number;
    for (size_t index = header->dimensions - 1; index > 0 && rest % header->lengths[index] == 0;
         index--, starting++)
        rest /= header->lengths[index];
    if (number > 0) {
        put_repeated(text, signs[0], starting);
        put_u8(text, (uint8_t)signs[1]);
    }
    put_repeated(text, signs[2], starting);
}

void array_put_end(const struct array_header *header, char bracket, struct buffer *text)
{
    put_repeated(text, bracket, header->dimensions > 0 ? header->dimensions : 1);
}

static struct slice read_until(struct reader *printed, const char *ends)
{
    size_t size = 0;
    while (size < printed->left && strchr(ends, printed->at[size]) == NULL)
        size++;
    return read_slice(printed, size);
}

struct slice read_array_bounds(struct reader *printed)
{
    bool has_bounds = printed->left > 0 && *printed->at == '[';
    return has_bounds ? read_until(printed, "{") : (struct slice){0};
}

/* Arrays put a backslash before a quote, and the others double it. Neither form can be taken for
 * the other, since no quote follows a closing one. */
struct slice read_literal_member(struct reader *printed, const char *ends, struct buffer *unquoted)
{
    if (!read_if(printed, "\""))
        return read_until(printed, ends);
    unquoted->size = 0;
    while (!printed->failed) {
        uint8_t byte = read_u8(printed);
        if (byte == '"' && !read_if(printed, "\""))
            break;
        put_u8(unquoted, byte == '\\' ? read_u8(printed) : byte);
    }
    return buffer_slice(unquoted);
}

static enum array_piece read_piece(struct array_literal *literal, struct slice *piece)
{
    struct reader *printed = literal->printed;
    char first = (char)(printed->left > 0 ? *printed->at : 0);
    if (first == '{' || first == '}' || first == literal->delimiter) {
        *piece = read_slice(printed, 1);
        return first == '{' ? PIECE_OPEN : first == '}' ? PIECE_CLOSE : PIECE_DELIMITER;
    }
    *piece =
        read_literal_member(printed, (char[]){literal->delimiter, '}', '\0'}, literal->unquoted);
    printed->failed |= first == '\0';
    return first != '"' && slice_spells(*piece, "NULL") ? PIECE_NULL : PIECE_ELEMENT;
}

enum array_piece array_literal_next(struct array_literal *literal, struct slice *piece)
{
    struct reader *printed = literal->printed;
    enum array_piece last = literal->last;
    if (literal->depth == 0 && last != PIECE_END) {
        printed->failed |= printed->left > 0;
        return PIECE_END;
    }
    enum array_piece next = read_piece(literal, piece);
    bool follows_item = last == PIECE_CLOSE || last == PIECE_NULL || last == PIECE_ELEMENT;
    if (last == PIECE_END)
        printed->failed |= next != PIECE_OPEN;
    else if (next == PIECE_CLOSE)
        printed->failed |= last == PIECE_DELIMITER;
    else
        printed->failed |= follows_item != (next == PIECE_DELIMITER);
    literal->depth += next == PIECE_OPEN;
    literal->depth -= next == PIECE_CLOSE;
    printed->failed |= literal->depth > ARRAY_DIMENSION_LIMIT;
    literal->last = next;
    return printed->failed ? PIECE_END : next;
}
