/* jsonb is stored as a tree and sent as text.
 *
 * A container is a header word, an entry word for each child, and the children's bytes in the same
 * order. An object has all its keys first, then all its values. An entry gives its child's kind
 * and either its length or, now and then, the offset of its end.
 *
 * A document may be nested more deeply than our stack allows, so the walk keeps its own. */
#include <glib.h>

#include "capture/codec/encoder.h"

#define ENTRY_IS_OFFSET UINT32_C(0x80000000)

enum {
    WIRE_VERSION = 1,
    NUMBER_MASK = 0x0FFFFFFF,
    HEADER_SCALAR = 0x10000000, /* An array of one, which stands for its element. */
    HEADER_OBJECT = 0x20000000,
    HEADER_ARRAY = 0x40000000,
    INLINE_DEPTH = 64,
};

enum child_kind {
    CHILD_STRING,
    CHILD_NUMBER,
    CHILD_FALSE,
    CHILD_TRUE,
    CHILD_NULL,
    CHILD_CONTAINER
};

/* A place among a container's children. */
struct children {
    const uint8_t *entry;
    size_t offset;
};

struct container {
    struct slice data;
    struct children keys;
    struct children values;
    uint32_t count;
    uint32_t done;
    uint32_t shape;
};

struct child {
    enum child_kind kind;
    struct slice bytes;
};

struct walk {
    struct container *open; /* `shallow`, until that is outgrown. */
    size_t depth;
    size_t capacity;
    struct container shallow[INLINE_DEPTH];
};

static inline bool next_child(struct slice data, struct children *children, struct child *child)
{
    uint32_t entry = load_u32(children->entry);
    size_t start = children->offset;
    size_t end = (entry & NUMBER_MASK) + ((entry & ENTRY_IS_OFFSET) != 0 ? 0 : start);
    child->kind = entry >> 28 & 7;
    if (child->kind == CHILD_NUMBER || child->kind == CHILD_CONTAINER)
        start = (start + 3) & ~(size_t)3;
    if (start > end || end > data.size)
        return false;
    child->bytes = (struct slice){data.bytes + start, end - start};
    *children = (struct children){children->entry + 4, end};
    return true;
}

static struct container *push(struct walk *walk)
{
    if (walk->depth == walk->capacity) {
        walk->capacity *= 2;
        struct container *larger = g_new(struct container, walk->capacity);
        memcpy(larger, walk->open, walk->depth * sizeof *larger);
        if (walk->open != walk->shallow)
            g_free(walk->open);
        walk->open = larger;
    }
    return &walk->open[walk->depth++];
}

static bool open_container(struct walk *walk, struct slice bytes, struct buffer *text)
{
    struct reader reader = reader_of(bytes);
    uint32_t header = read_u32(&reader);
    uint32_t count = header & NUMBER_MASK;
    uint32_t shape = header - count;
    bool object = shape == HEADER_OBJECT;
    bool scalar = header == (HEADER_ARRAY | HEADER_SCALAR | 1) && walk->depth == 0;
    struct children first = {read_slice(&reader, (size_t)count * (object ? 8 : 4)).bytes, 0};
    if (reader.failed || !(object || scalar || shape == HEADER_ARRAY))
        return false;
    struct container *container = push(walk);
    *container =
        (struct container){read_slice(&reader, reader.left), first, first, count, 0, shape};
    struct child key;
    for (uint32_t index = 0; object && index < count; index++) {
        if (!next_child(container->data, &container->values, &key))
            return false;
    }
    if (!scalar)
        put_u8(text, object ? '{' : '[');
    return true;
}

static void put_escape(struct buffer *text, uint8_t byte)
{
    static const char letters[] = {['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n', ['\f'] = 'f',
                                   ['\r'] = 'r', ['"'] = '"',  ['\\'] = '\\'};
    static const char hex[] = "0123456789abcdef";
    if (letters[byte] != 0)
        put_bytes(text, (char[]){'\\', letters[byte]}, 2);
    else
        put_bytes(text, (char[]){'\\', 'u', '0', '0', hex[byte >> 4], hex[byte & 15]}, 6);
}

/* Whether any of eight bytes is a control character, a quote or a backslash. Subtracting a bound
 * from a byte that is below it sets the byte's top bit. */
static bool has_special(uint64_t word)
{
    const uint64_t each = UINT64_MAX / UINT8_MAX;
    uint64_t below =
        (word - each * ' ') | ((word ^ each * '"') - each) | ((word ^ each * '\\') - each);
    return (below & ~word & each * 0x80) != 0;
}

/* Copies the string unless it needs an escape, and returns whether it did. Words may overlap. */
static bool copy_if_plain(uint8_t *into, struct slice string)
{
    size_t size = string.size;
    if (size < sizeof(uint32_t))
        return false;
    if (size < sizeof(uint64_t)) {
        uint32_t front = load_u32(string.bytes);
        uint32_t back = load_u32(string.bytes + size - sizeof back);
        store_u32(into, front);
        store_u32(into + size - sizeof back, back);
        return !has_special((uint64_t)front << 32 | back);
    }
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        size_t at = MIN(done, size - sizeof(uint64_t));
        uint64_t word = load_u64(string.bytes + at);
        if (has_special(word))
            return false;
        store_u64(into + at, word);
    }
    return true;
}

void json_append_string(struct slice string, struct buffer *text)
{
    uint8_t *quoted = buffer_extend(text, string.size + 2);
    quoted[0] = quoted[string.size + 1] = '"';
    if (copy_if_plain(quoted + 1, string))
        return;
    text->size -= string.size + 1;
    size_t copied = 0;
    for (size_t at = 0; at < string.size; at++) {
        uint8_t byte = string.bytes[at];
        if (byte >= ' ' && byte != '"' && byte != '\\')
            continue;
        put_bytes(text, string.bytes + copied, at - copied);
        put_escape(text, byte);
        copied = at + 1;
    }
    put_bytes(text, string.bytes + copied, string.size - copied);
    put_u8(text, '"');
}

static bool put_number(struct buffer *text, struct slice bytes)
{
    struct reader reader = reader_of(bytes);
    struct stored_value number;
    read_varlena(&reader, &number);
    return reader_finished(&reader) && number.form == STORED_PLAIN &&
           numeric_append_text(number.data, text);
}

static bool put_value(struct walk *walk, struct child child, struct buffer *text)
{
    static const char *const words[] = {
        [CHILD_FALSE] = "false", [CHILD_TRUE] = "true", [CHILD_NULL] = "null"};
    switch (child.kind) {
    case CHILD_STRING:
        json_append_string(child.bytes, text);
        return true;
    case CHILD_NUMBER:
        return put_number(text, child.bytes);
    case CHILD_FALSE:
    case CHILD_TRUE:
    case CHILD_NULL:
        put_bytes(text, words[child.kind], strlen(words[child.kind]));
        return true;
    case CHILD_CONTAINER:
        return open_container(walk, child.bytes, text);
    }
    return false;
}

/* Writes the next member of the innermost container, or closes it. */
static bool step(struct walk *walk, struct buffer *text)
{
    struct container *container = &walk->open[walk->depth - 1];
    bool object = container->shape == HEADER_OBJECT;
    if (container->done == container->count) {
        if ((container->shape & HEADER_SCALAR) == 0)
            put_u8(text, object ? '}' : ']');
        walk->depth--;
        return container->values.offset == container->data.size;
    }
    if (container->done++ > 0)
        put_bytes(text, ", ", 2);
    struct child child;
    if (object) {
        if (!next_child(container->data, &container->keys, &child) || child.kind != CHILD_STRING)
            return false;
        json_append_string(child.bytes, text);
        put_bytes(text, ": ", 2);
    }
    return next_child(container->data, &container->values, &child) && put_value(walk, child, text);
}

bool encode_jsonb(struct slice value, struct buffer *wire)
{
    struct walk walk; /* Not zeroed: `shallow` is large, and mostly unused. */
    walk.open = walk.shallow;
    walk.depth = 0;
    walk.capacity = INLINE_DEPTH;
    put_u8(wire, WIRE_VERSION);
    bool valid = open_container(&walk, value, wire);
    while (valid && walk.depth > 0)
        valid = step(&walk, wire);
    if (walk.open != walk.shallow)
        g_free(walk.open);
    return valid;
}
