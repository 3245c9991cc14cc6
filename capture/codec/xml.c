/* An xml value is stored as text in the server's encoding, with whatever declaration it came with.
 * The receive function believes an encoding named there and would convert the text a second time,
 * so that one attribute is cut out. The send function also rewrites the rest of the declaration,
 * which this does not: the target's copy stays as close to the source's as it can. */
#include <glib.h>

#include "capture/codec/encoder.h"

static const uint8_t *find(const uint8_t *from, const uint8_t *end, const char *text)
{
    return memmem(from, (size_t)(end - from), text, strlen(text));
}

/* The encoding attribute with the blanks before it; empty if there is none, or it says UTF-8. */
static struct slice foreign_encoding(struct slice value)
{
    static const char opening[] = "<?xml";
    const struct slice none = {value.bytes, 0};
    size_t opening_size = strlen(opening);
    if (value.size <= opening_size || memcmp(value.bytes, opening, opening_size) != 0 ||
        !g_ascii_isspace(value.bytes[opening_size]))
        return none;
    const uint8_t *end = find(value.bytes, value.bytes + value.size, "?>");
    const uint8_t *start = end != NULL ? find(value.bytes, end, "encoding") : NULL;
    if (start == NULL)
        return none;
    const uint8_t *quote = start;
    while (quote < end && *quote != '"' && *quote != '\'')
        quote++;
    const uint8_t *last = quote < end ? memchr(quote + 1, *quote, (size_t)(end - quote - 1)) : NULL;
    if (last == NULL ||
        (last - quote == 6 && g_ascii_strncasecmp((const char *)quote + 1, "UTF-8", 5) == 0))
        return none;
    while (g_ascii_isspace(start[-1]))
        start--;
    return (struct slice){start, (size_t)(last + 1 - start)};
}

bool encode_xml(struct slice value, struct buffer *wire)
{
    struct slice cut = foreign_encoding(value);
    if (cut.size == 0) {
        put_slice(wire, value);
        return true;
    }
    size_t before = (size_t)(cut.bytes - value.bytes);
    put_bytes(wire, value.bytes, before);
    put_bytes(wire, cut.bytes + cut.size, value.size - before - cut.size);
    return true;
}
