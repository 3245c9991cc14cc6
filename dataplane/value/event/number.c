/* Integers and floats, and what is made of floats: points and vectors. Their digits are the
 * server's, which are checked only to be JSON. */
#include "dataplane/value/event/form.h"
#include "dataplane/value/print/print.h"

enum {
    LONGEST_FLOAT = 32,
    WKB_LITTLE_ENDIAN = 1,
    WKB_POINT = 1,
};

static void expect(struct reader *text, const char *sign)
{
    if (!read_if(text, sign))
        text->failed = true;
}

static void expect_digits(struct reader *text)
{
    if (read_digits(text).size == 0)
        text->failed = true;
}

static void copy_integer(struct reader *text, struct buffer *json)
{
    if (read_if(text, "-"))
        put_u8(json, '-');
    struct slice digits = read_digits(text);
    text->failed |= digits.size == 0 || (digits.size > 1 && digits.bytes[0] == '0');
    put_slice(json, digits);
}

/* A whole one gets a fraction, or else many readers would take -0 for 0. */
static void copy_float(struct reader *text, struct buffer *json)
{
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    for (size_t index = 0; index < G_N_ELEMENTS(words); index++) {
        if (read_if(text, words[index])) {
            put_json_string(json, slice_of_text(words[index]));
            return;
        }
    }
    copy_integer(text, json);
    struct reader rest = *text;
    if (read_if(text, "."))
        expect_digits(text);
    if (read_if(text, "e+") || read_if(text, "e-"))
        expect_digits(text);
    struct slice tail = read_slice(&rest, rest.left - text->left);
    put_slice(json, tail.size > 0 ? tail : slice_of_text(".0"));
}

static bool write_integer(struct event_value *value, struct slice bytes, struct buffer *json)
{
    (void)value;
    struct reader text = reader_of(bytes);
    copy_integer(&text, json);
    return reader_finished(&text);
}

static bool write_wire_integer(struct event_value *value, struct slice bytes, struct buffer *json)
{
    return print_scalar(value->type->kind, bytes, PRINT_SIZE_LIMIT, json);
}

static bool write_float(struct event_value *value, struct slice bytes, struct buffer *json)
{
    (void)value;
    struct reader text = reader_of(bytes);
    copy_float(&text, json);
    return reader_finished(&text);
}

static void copy_coordinate(struct reader *text, struct buffer *wkb, struct buffer *json)
{
    struct reader start = *text;
    copy_float(text, json);
    char digits[LONGEST_FLOAT + 1] = "";
    struct slice spelt = read_slice(&start, MIN(start.left - text->left, LONGEST_FLOAT));
    if (spelt.size > 0)
        memcpy(digits, spelt.bytes, spelt.size);
    double number = g_ascii_strtod(digits, NULL);
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    put_u64(wkb, bits);
}

static bool write_point(struct event_value *value, struct slice bytes, struct buffer *json)
{
    struct reader text = reader_of(bytes);
    struct buffer *wkb = &value->scratch;
    wkb->size = 0;
    put_u8(wkb, WKB_LITTLE_ENDIAN);
    put_u32(wkb, WKB_POINT);
    expect(&text, "(");
    put_text(json, "{\"x\":");
    copy_coordinate(&text, wkb, json);
    expect(&text, ",");
    put_text(json, ",\"y\":");
    copy_coordinate(&text, wkb, json);
    expect(&text, ")");
    put_text(json, ",\"wkb\":");
    put_base64(json, buffer_slice(wkb));
    put_text(json, ",\"srid\":null}");
    return reader_finished(&text);
}

static void put_point_fields(const struct event_value *value, struct buffer *json)
{
    (void)value;
    put_text(json, ",\"fields\":[{\"type\":\"double\",\"optional\":false,\"field\":\"x\"},"
                   "{\"type\":\"double\",\"optional\":false,\"field\":\"y\"},"
                   "{\"type\":\"bytes\",\"optional\":true,\"field\":\"wkb\"},"
                   "{\"type\":\"int32\",\"optional\":true,\"field\":\"srid\"}]");
}

static bool write_vector(struct event_value *value, struct slice bytes, struct buffer *json)
{
    (void)value;
    struct reader text = reader_of(bytes);
    expect(&text, "[");
    put_u8(json, '[');
    copy_float(&text, json);
    while (read_if(&text, ",")) {
        put_u8(json, ',');
        copy_float(&text, json);
    }
    expect(&text, "]");
    put_u8(json, ']');
    return reader_finished(&text);
}

static void put_vector_items(const struct event_value *value, struct buffer *json)
{
    put_text(json, ",\"items\":{\"type\":\"");
    put_text(json, value->type->kind == KIND_HALFVEC ? "float" : "double");
    put_text(json, "\",\"optional\":false}");
}

/* From {1:0.5,3:2}/5. Connect writes a map whose keys are not strings as a list of pairs. */
static bool write_sparsevec(struct event_value *value, struct slice bytes, struct buffer *json)
{
    struct reader text = reader_of(bytes);
    struct buffer *pairs = &value->scratch;
    pairs->size = 0;
    expect(&text, "{");
    while (!text.failed && !read_if(&text, "}/")) {
        if (pairs->size > 0)
            expect(&text, ",");
        put_text(pairs, pairs->size > 0 ? ",[" : "[");
        copy_integer(&text, pairs);
        expect(&text, ":");
        put_u8(pairs, ',');
        copy_float(&text, pairs);
        put_u8(pairs, ']');
    }
    put_text(json, "{\"dimensions\":");
    copy_integer(&text, json);
    put_text(json, ",\"vector\":[");
    put_slice(json, buffer_slice(pairs));
    put_text(json, "]}");
    return reader_finished(&text);
}

/* Debezium's are always int16, and a sparsevec may have a thousand million dimensions. */
static void put_sparsevec_fields(const struct event_value *value, struct buffer *json)
{
    const char *place = value->modifier > 0 && value->modifier <= INT16_MAX ? "int16" : "int32";
    put_text(json, ",\"fields\":[{\"type\":\"");
    put_text(json, place);
    put_text(json, "\",\"optional\":false,\"field\":\"dimensions\"},"
                   "{\"type\":\"map\",\"keys\":{\"type\":\"");
    put_text(json, place);
    put_text(json, "\",\"optional\":false},\"values\":{\"type\":\"double\",\"optional\":false},"
                   "\"optional\":false,\"field\":\"vector\"}]");
}

#define INTEGER_FORM(type)                                                                \
    {                                                                                     \
        type, NULL, write_integer, write_wire_integer, .placeholder = PLACEHOLDER_NUMBERS \
    }

const struct event_form int16_form = INTEGER_FORM("int16");
const struct event_form int32_form = INTEGER_FORM("int32");
const struct event_form int64_form = INTEGER_FORM("int64");
const struct event_form float_form = {"float", NULL, write_float,
                                      .placeholder = PLACEHOLDER_NUMBERS};
const struct event_form double_form = {"double", NULL, write_float,
                                       .placeholder = PLACEHOLDER_NUMBERS};
const struct event_form point_form = {.type = "struct",
                                      .name = "io.debezium.data.geometry.Point",
                                      .from_text = write_point,
                                      .placeholder = PLACEHOLDER_POINT,
                                      .doc = "Geometry (POINT)",
                                      .put_parts = put_point_fields};
const struct event_form vector_form = {"array", "io.debezium.data.DoubleVector", write_vector,
                                       .placeholder = PLACEHOLDER_VECTOR,
                                       .put_parts = put_vector_items};
const struct event_form halfvec_form = {"array", "io.debezium.data.FloatVector", write_vector,
                                        .placeholder = PLACEHOLDER_VECTOR,
                                        .put_parts = put_vector_items};
const struct event_form sparsevec_form = {.type = "struct",
                                          .name = "io.debezium.data.SparseDoubleVector",
                                          .from_text = write_sparsevec,
                                          .placeholder = PLACEHOLDER_SPARSE_VECTOR,
                                          .doc = "Sparse double vector",
                                          .put_parts = put_sparsevec_fields};
