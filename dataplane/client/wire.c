#include "dataplane/client/wire.h"

#include <glib.h>

#define LIFETIME_LIMIT_MS (UINT64_C(100) * 366 * 24 * 3600 * 1000)

enum {
    LETTER_HEAD_SIZE = 22,
    LETTER_TEXTS = 6
};

struct texts {
    const char *all[LETTER_TEXTS];
};

static struct texts texts_of(const struct tailrace_message *letter)
{
    struct texts texts = {{letter->id, letter->correlation, letter->reply_to, letter->group,
                           letter->origin, letter->reason}};
    for (size_t index = 0; index < LETTER_TEXTS; index++)
        texts.all[index] = texts.all[index] != NULL ? texts.all[index] : "";
    return texts;
}

void frame_begin(struct buffer *frame, uint8_t kind)
{
    frame->size = 0;
    put_u32(frame, 0);
    put_u8(frame, kind);
}

void frame_end(struct buffer *frame)
{
    store_u32(frame->bytes, (uint32_t)(frame->size - FRAME_HEAD_SIZE));
}

size_t letter_size(const struct tailrace_message *letter)
{
    struct texts texts = texts_of(letter);
    size_t size = LETTER_HEAD_SIZE + sizeof(uint32_t) + letter->size + 1;
    for (size_t index = 0; index < LETTER_TEXTS; index++)
        size += strlen(texts.all[index]) + 1;
    return size;
}

void letter_write(const struct tailrace_message *letter, uint8_t *bytes)
{
    store_u8(bytes, (uint8_t)letter->priority);
    store_u8(bytes + 1, (uint8_t)letter->flags);
    store_u32(bytes + 2, letter->backouts);
    store_u64(bytes + 6, (uint64_t)letter->time);
    store_u64(bytes + 14, letter->lifetime_ms);
    bytes += LETTER_HEAD_SIZE;
    struct texts texts = texts_of(letter);
    for (size_t index = 0; index < LETTER_TEXTS; index++)
        bytes = mempcpy(bytes, texts.all[index], strlen(texts.all[index]) + 1);
    store_u32(bytes, (uint32_t)letter->size);
    bytes += sizeof(uint32_t);
    if (letter->size > 0)
        memcpy(bytes, letter->body, letter->size);
    bytes[letter->size] = 0;
}

const char *letter_fault(const struct tailrace_message *letter)
{
    struct texts texts = texts_of(letter);
    for (size_t index = 0; index < LETTER_TEXTS; index++) {
        const char *text = texts.all[index];
        if (text[0] != '\0' &&
            (strlen(text) > TAILRACE_TEXT_LIMIT || !g_utf8_validate(text, -1, NULL)))
            return "a message's id, correlation, reply_to and group are UTF-8 texts of at most 255 "
                   "bytes";
    }
    if (letter->priority > TAILRACE_TOP_PRIORITY)
        return "a message's priority is from 0 to 9";
    if ((letter->flags & ~(unsigned)TAILRACE_NON_PERSISTENT) != 0)
        return "a message has a flag that this release does not know";
    if (letter->lifetime_ms > LIFETIME_LIMIT_MS)
        return "a message's lifetime is at most 100 years";
    return letter->body == NULL && letter->size > 0 ? "a message has a size, but no body" : NULL;
}

struct tailrace_message read_letter(struct reader *reader)
{
    struct tailrace_message letter = {.priority = read_u8(reader)};
    letter.flags = read_u8(reader);
    letter.backouts = read_u32(reader);
    letter.time = (int64_t)read_u64(reader);
    letter.lifetime_ms = read_u64(reader);
    letter.id = read_string(reader);
    letter.correlation = read_string(reader);
    letter.reply_to = read_string(reader);
    letter.group = read_string(reader);
    letter.origin = read_string(reader);
    letter.reason = read_string(reader);
    struct slice body = read_slice(reader, read_u32(reader));
    letter.body = body.bytes;
    letter.size = body.size;
    bool is_ended = read_u8(reader) == 0;
    reader->failed |= !is_ended || letter.size > TAILRACE_SIZE_LIMIT || letter.time < 0 ||
                      letter_fault(&letter) != NULL;
    return letter;
}
