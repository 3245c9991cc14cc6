/* The server prints an xml declaration in its own words and without the encoding. If it says no
 * more than version 1.0, it is left out. Where none is printed, a first newline is left out too. */
#include "dataplane/value/print/printers.h"

static bool read_blanks(struct reader *reader)
{
    size_t before = reader->left;
    while (read_if(reader, " ") || read_if(reader, "\t") || read_if(reader, "\n") ||
           read_if(reader, "\r"))
        continue;
    return reader->left < before;
}

/* Its value. The bytes are NULL if something else comes next. */
static struct slice read_attribute(struct reader *reader, const char *name)
{
    struct reader ahead = *reader;
    if (!read_blanks(&ahead) || !read_if(&ahead, name))
        return (struct slice){0};
    read_blanks(&ahead);
    bool has_sign = read_if(&ahead, "=");
    read_blanks(&ahead);
    uint8_t quote = read_u8(&ahead);
    const uint8_t *end = ahead.left > 0 ? memchr(ahead.at, quote, ahead.left) : NULL;
    if (!has_sign || (quote != '"' && quote != '\'') || end == NULL)
        return (struct slice){0};
    struct slice content = read_slice(&ahead, (size_t)(end - ahead.at));
    read_u8(&ahead);
    *reader = ahead;
    return content;
}

/* False if it printed none. */
static bool print_declaration(struct reader *value, struct buffer *text)
{
    struct reader ahead = *value;
    if (!read_if(&ahead, "<?xml"))
        return false;
    struct slice version = read_attribute(&ahead, "version");
    read_attribute(&ahead, "encoding");
    struct slice standalone = read_attribute(&ahead, "standalone");
    read_blanks(&ahead);
    if (version.bytes == NULL || !read_if(&ahead, "?>"))
        return false;
    *value = ahead;
    if (slice_spells(version, "1.0") && standalone.bytes == NULL)
        return false;
    put_text(text, "<?xml version=\"");
    put_slice(text, version);
    put_text(text, standalone.bytes != NULL ? "\" standalone=\"" : "");
    put_slice(text, standalone);
    put_text(text, "\"?>");
    return true;
}

void print_xml(struct reader *value, struct buffer *text)
{
    if (!print_declaration(value, text))
        read_if(value, "\n");
    put_slice(text, read_slice(value, value->left));
}
