/* A member is printed where it belongs and then quoted in place, so nesting needs no buffers. */
#include <glib.h>

#include "dataplane/value/print/printers.h"

void quote_with(struct buffer *text, size_t start, char quote, char escape)
{
    size_t end = text->size;
    size_t extra = 2;
    for (size_t at = start; at < end; at++)
        extra += text->bytes[at] == (uint8_t)quote || text->bytes[at] == '\\';
    uint8_t *out = buffer_extend(text, extra) + extra;
    *--out = (uint8_t)quote;
    for (size_t at = end; at > start; at--) {
        uint8_t byte = text->bytes[at - 1];
        *--out = byte;
        if (byte == (uint8_t)quote || byte == '\\')
            *--out = escape != 0 ? (uint8_t)escape : byte;
    }
    *--out = (uint8_t)quote;
}

static bool needs_quotes(const struct buffer *text, size_t start, const char *signs)
{
    for (size_t at = start; at < text->size; at++) {
        char byte = (char)text->bytes[at];
        if (!g_ascii_isalnum(byte) &&
            (strchr(signs, byte) != NULL || strchr("\"\\ \t\n\r\v\f", byte) != NULL))
            return true;
    }
    return text->size == start;
}

void quote_element(struct buffer *text, size_t start, char delimiter)
{
    if (needs_quotes(text, start, (char[]){'{', '}', delimiter, '\0'}) ||
        (text->size - start == strlen("NULL") &&
         g_ascii_strncasecmp((const char *)text->bytes + start, "NULL", strlen("NULL")) == 0))
        quote_with(text, start, '"', '\\');
}

void quote_bound(struct buffer *text, size_t start)
{
    if (needs_quotes(text, start, "()[],"))
        quote_with(text, start, '"', 0);
}

void quote_field(struct buffer *text, size_t start)
{
    if (needs_quotes(text, start, "(),"))
        quote_with(text, start, '"', 0);
}
