#include "dataplane/value/spelling.h"

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

enum {
    MOST_DIGITS = 20
};

static const char hex_digits[] = "0123456789abcdef";

void put_padded(struct buffer *text, uint64_t number, size_t width)
{
    static const char pairs[] = "00010203040506070809101112131415161718192021222324"
                                "25262728293031323334353637383940414243444546474849"
                                "50515253545556575859606162636465666768697071727374"
                                "75767778798081828384858687888990919293949596979899";
    /* Twice the room, so that the copy can have a fixed size, which needs no call. */
    char digits[2 * MOST_DIGITS];
    memset(digits, '0', sizeof digits);
    size_t start = MOST_DIGITS;
    for (; number >= 10; number /= 100) {
        start -= 2;
        memcpy(digits + start, pairs + number % 100 * 2, 2);
    }
    if (number > 0 || start == MOST_DIGITS)
        digits[--start] = (char)('0' + number);
    if (start > MOST_DIGITS - width)
        start = MOST_DIGITS - width;
    memcpy(buffer_extend(text, MOST_DIGITS), digits + start, MOST_DIGITS);
    text->size -= start;
}

void put_decimal(struct buffer *text, int64_t number)
{
    if (number < 0)
        put_u8(text, '-');
    put_padded(text, number < 0 ? -(uint64_t)number : (uint64_t)number, 1);
}

void put_wide_decimal(struct buffer *text, __int128 number)
{
    const int64_t eighteen_digits = INT64_C(1000000000000000000);
    if (number >= INT64_MIN && number <= INT64_MAX) {
        put_decimal(text, (int64_t)number);
        return;
    }
    int64_t rest = (int64_t)(number % eighteen_digits);
    put_wide_decimal(text, number / eighteen_digits);
    put_padded(text, (uint64_t)(rest < 0 ? -rest : rest), 18);
}

void put_hex(struct buffer *text, struct slice bytes)
{
    uint8_t *out = buffer_extend(text, 2 * bytes.size);
    for (size_t index = 0; index < bytes.size; index++) {
        *out++ = (uint8_t)hex_digits[bytes.bytes[index] >> 4];
        *out++ = (uint8_t)hex_digits[bytes.bytes[index] & 15];
    }
}

void put_base64(struct buffer *json, struct slice bytes)
{
    static const uint8_t letters[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint8_t *out = buffer_extend(json, (bytes.size + 2) / 3 * 4 + 2);
    *out++ = '"';
    for (size_t at = 0; at < bytes.size; at += 3) {
        size_t left = bytes.size - at;
        uint32_t group = (uint32_t)bytes.bytes[at] << 16 |
                         (left > 1 ? (uint32_t)bytes.bytes[at + 1] << 8 : 0) |
                         (left > 2 ? bytes.bytes[at + 2] : 0U);
        *out++ = letters[group >> 18];
        *out++ = letters[group >> 12 & 63];
        *out++ = left > 1 ? letters[group >> 6 & 63] : '=';
        *out++ = left > 2 ? letters[group & 63] : '=';
    }
    *out = '"';
}

/* The top bit of the first byte that needs an escape. Borrows may mark later ones wrongly. */
static uint64_t mark_escapes(uint64_t word)
{
    uint64_t controls = word - EACH_BYTE(' ');
    uint64_t quotes = (word ^ EACH_BYTE('"')) - EACH_BYTE(1);
    uint64_t backslashes = (word ^ EACH_BYTE('\\')) - EACH_BYTE(1);
    return (controls | quotes | backslashes) & ~word & EACH_BYTE(0x80);
}

static size_t count_plain(const uint8_t *bytes, size_t size)
{
    size_t at = 0;
    for (; size - at >= sizeof(uint64_t); at += sizeof(uint64_t)) {
        uint64_t marks = mark_escapes(load_u64(bytes + at));
        if (marks != 0)
            return at + (size_t)__builtin_ctzll(marks) / 8;
    }
    while (at < size && bytes[at] >= ' ' && bytes[at] != '"' && bytes[at] != '\\')
        at++;
    return at;
}

static void put_escape(struct buffer *json, uint8_t byte)
{
    static const uint8_t letters[' '] = {
        ['\b'] = 'b', ['\f'] = 'f', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
    uint8_t letter = byte < ' ' ? letters[byte] : byte;
    if (letter != 0) {
        put_bytes(json, (uint8_t[]){'\\', letter}, 2);
        return;
    }
    put_text(json, "\\u00");
    put_hex(json, (struct slice){&byte, 1});
}

void put_json_string(struct buffer *json, struct slice text)
{
    put_u8(json, '"');
    for (size_t at = 0; at < text.size;) {
        size_t plain = count_plain(text.bytes + at, text.size - at);
        put_bytes(json, text.bytes + at, plain);
        at += plain;
        if (at < text.size)
            put_escape(json, text.bytes[at++]);
    }
    put_u8(json, '"');
}
