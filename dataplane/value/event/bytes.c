/* Booleans, bits and bytes. */
#include "dataplane/value/event/form.h"

static bool write_flag(struct slice bytes, const char *yes, const char *no, struct buffer *json)
{
    bool is_set = slice_spells(bytes, yes);
    put_text(json, is_set ? "true" : "false");
    return is_set || slice_spells(bytes, no);
}

static bool write_boolean(struct event_value *value, struct slice bytes, struct buffer *json)
{
    (void)value;
    return write_flag(bytes, "t", "f", json);
}

static bool write_bit(struct event_value *value, struct slice bytes, struct buffer *json)
{
    (void)value;
    return write_flag(bytes, "1", "0", json);
}

/* As a number, with its lowest byte first. */
static bool write_bits(struct event_value *value, struct slice bytes, struct buffer *json)
{
    if (value->form == &bits_form && bytes.size != (size_t)value->modifier)
        return false;
    size_t size = (bytes.size + 7) / 8;
    value->scratch.size = 0;
    uint8_t *packed = memset(buffer_extend(&value->scratch, size), 0, size);
    for (size_t bit = 0; bit < bytes.size; bit++) {
        unsigned digit = (unsigned)(bytes.bytes[bytes.size - 1 - bit] - '0');
        if (digit > 1)
            return false;
        packed[bit / 8] |= (uint8_t)(digit << bit % 8);
    }
    put_base64(json, buffer_slice(&value->scratch));
    return true;
}

static void put_length(const struct event_value *value, struct buffer *json)
{
    put_parameter(json, "length", value->modifier >= 0 ? value->modifier : INT32_MAX);
}

static bool write_bytes(struct event_value *value, struct slice bytes, struct buffer *json)
{
    (void)value;
    put_base64(json, bytes);
    return true;
}

static bool write_hex(struct event_value *value, struct slice bytes, struct buffer *json)
{
    struct reader hex = reader_of(bytes);
    if (!read_if(&hex, "\\x") || hex.left % 2 != 0)
        return false;
    value->scratch.size = 0;
    uint8_t *out = buffer_extend(&value->scratch, hex.left / 2);
    for (size_t at = 0; at < hex.left; at += 2) {
        int high = g_ascii_xdigit_value((char)hex.at[at]);
        int low = g_ascii_xdigit_value((char)hex.at[at + 1]);
        if (high < 0 || low < 0)
            return false;
        *out++ = (uint8_t)(high << 4 | low);
    }
    return write_bytes(value, buffer_slice(&value->scratch), json);
}

const struct event_form boolean_form = {"boolean", NULL, write_boolean,
                                        .placeholder = PLACEHOLDER_FLAGS};
const struct event_form bit_form = {"boolean", NULL, write_bit, .placeholder = PLACEHOLDER_FLAGS};
const struct event_form bits_form = {"bytes", "io.debezium.data.Bits", write_bits,
                                     .placeholder = PLACEHOLDER_BYTES,
                                     .put_parameters = put_length};
const struct event_form varying_bits_form = {"bytes", "io.debezium.data.Bits", write_bits,
                                             .placeholder = PLACEHOLDER_BYTES,
                                             .put_parameters = put_length};
const struct event_form bytes_form = {"bytes", NULL, write_hex, write_bytes,
                                      .placeholder = PLACEHOLDER_BYTES};
