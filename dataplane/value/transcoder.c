#include "dataplane/value/transcoder.h"

#include "dataplane/message/encoding.h"
#include "dataplane/value/spelling.h"

enum {
    LONGEST_CHARACTER = 4
};

void transcoder_clear(struct transcoder *transcoder)
{
    g_clear_pointer(&transcoder->characters, g_hash_table_unref);
    buffer_free(&transcoder->converted);
}

static size_t count_ascii(const uint8_t *bytes, size_t size)
{
    size_t at = 0;
    while (size - at >= sizeof(uint64_t) &&
           (load_u64(bytes + at) & UINT64_C(0x8080808080808080)) == 0)
        at += sizeof(uint64_t);
    while (at < size && bytes[at] < 0x80)
        at++;
    return at;
}

static size_t count_utf8(const uint8_t *bytes, size_t size)
{
    const char *end;
    g_utf8_validate_len((const char *)bytes, size, &end);
    return (size_t)(end - (const char *)bytes);
}

static void put_escaped(struct buffer *text, struct slice bytes)
{
    for (size_t index = 0; index < bytes.size; index++) {
        put_text(text, "\\x");
        put_hex(text, (struct slice){bytes.bytes + index, 1});
    }
}

/* NULL if it has no equivalent. */
static const char *find_character(struct transcoder *transcoder, struct slice character)
{
    char text[LONGEST_CHARACTER + 1] = "";
    memcpy(text, character.bytes, character.size);
    void *key = GUINT_TO_POINTER(load_u32((const uint8_t *)text));
    if (transcoder->characters == NULL)
        transcoder->characters = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    char *converted = g_hash_table_lookup(transcoder->characters, key);
    if (converted != NULL)
        return converted;
    converted = encoding_to_utf8(transcoder->encoding, text);
    if (strcmp(converted, text) == 0)
        g_clear_pointer(&converted, g_free);
    else
        g_hash_table_insert(transcoder->characters, key, converted);
    return converted;
}

/* No server encoding has ASCII inside a character, so one that is cut short ends there. */
static void convert_character(struct transcoder *transcoder, struct reader *reader)
{
    size_t whole = MIN(encoding_character_size(transcoder->encoding, *reader->at), reader->left);
    size_t size = 1;
    while (size < whole && reader->at[size] >= 0x80)
        size++;
    struct slice character = read_slice(reader, size);
    const char *converted = find_character(transcoder, character);
    if (converted != NULL)
        put_text(&transcoder->converted, converted);
    else
        put_escaped(&transcoder->converted, character);
}

struct slice transcoder_convert(struct transcoder *transcoder, struct slice text)
{
    size_t ascii = count_ascii(text.bytes, text.size);
    if (ascii == text.size)
        return text;
    bool as_utf8 = encoding_needs_no_conversion(transcoder->encoding);
    if (as_utf8 && ascii + count_utf8(text.bytes + ascii, text.size - ascii) == text.size)
        return text;
    buffer_reset(&transcoder->converted);
    for (struct reader reader = reader_of(text); reader.left > 0;) {
        size_t sound = (as_utf8 ? count_utf8 : count_ascii)(reader.at, reader.left);
        put_slice(&transcoder->converted, read_slice(&reader, sound));
        if (reader.left > 0 && as_utf8)
            put_escaped(&transcoder->converted, read_slice(&reader, 1));
        else if (reader.left > 0)
            convert_character(transcoder, &reader);
    }
    return buffer_slice(&transcoder->converted);
}
