/* What the files of dataplane/value/event share. */
#pragma once

#include "dataplane/value/spelling.h"
#include "dataplane/value/transcoder.h"
#include "dataplane/value/type.h"

/* Appends a value's JSON. False if the value is malformed, and then `json` is untidy. */
typedef bool json_writer(struct event_value *value, struct slice bytes, struct buffer *json);

/* What stands for an unchanged value. */
enum placeholder {
    PLACEHOLDER_STRING,
    PLACEHOLDER_BYTES,
    PLACEHOLDER_NUMBERS, /* In an array, a number for each of its bytes. */
    PLACEHOLDER_FLAGS,   /* In an array, a boolean for each of its bits. */
    PLACEHOLDER_UUID,
    PLACEHOLDER_HSTORE,
    PLACEHOLDER_DECIMAL,
    PLACEHOLDER_POINT,
    PLACEHOLDER_VECTOR,
    PLACEHOLDER_SPARSE_VECTOR,
    PLACEHOLDER_ARRAY,
};

/* One of Debezium's ways to show a value. */
struct event_form {
    const char *type; /* Kafka Connect's. */
    const char *name; /* Of its schema, or NULL. */
    json_writer *from_text;
    /* Only for speed. Without it a binary value is printed first, so both forms cannot differ. */
    json_writer *from_wire;
    enum placeholder placeholder;
    const char *doc;
    /* These may be NULL. They append what goes between "type" and "optional", with a comma before
     * it, and the members of "parameters". */
    void (*put_parts)(const struct event_value *value, struct buffer *json);
    void (*put_parameters)(const struct event_value *value, struct buffer *json);
};

struct event_value {
    const struct value_type *type;
    const struct event_form *form;
    int32_t modifier;
    struct event_value *element; /* Of an array. */
    struct transcoder transcoder;
    struct buffer printed; /* A value's text. */
    struct buffer scratch; /* The form's own. */
    /* Only a column's has these, and not its elements'. */
    struct value_type column_type;
    const struct column *column;
};

extern const struct event_form string_form, json_form, xml_form, uuid_form, ltree_form, enum_form,
    tsvector_form, hstore_form;
extern const struct event_form boolean_form, bit_form, bits_form, varying_bits_form, bytes_form;
extern const struct event_form int16_form, int32_form, int64_form, float_form, double_form,
    point_form, vector_form, halfvec_form, sparsevec_form;
extern const struct event_form decimal_form, variable_decimal_form, decimal_string_form, money_form,
    money_string_form;
extern const struct event_form date_form, time_form, micro_time_form, zoned_time_form,
    universal_time_form, timestamp_form, micro_timestamp_form, zoned_timestamp_form, duration_form,
    interval_form;
extern const struct event_form array_form;

/* A value in wire form, by whichever writer its form has. */
json_writer write_wire;

/* A text in the source's encoding, as a string. */
json_writer write_string;

/* A value's text, in either form, as PostgreSQL prints it in UTC, as a string. */
json_writer write_printed, write_reprinted;

void put_placeholder(const struct event_value *value, struct buffer *json);

/* A member of "parameters", whose values are all strings. */
void put_parameter(struct buffer *json, const char *name, int64_t number);
