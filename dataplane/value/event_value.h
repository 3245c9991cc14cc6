/* A column's values as events show them. They read the same whether a field (row.h) is in binary or
 * in text form, are never cut short, and are valid UTF-8 whatever the source's encoding. */
#pragma once

#include "dataplane/base/error.h"
#include "dataplane/message/table.h"

/* With none, values are as Debezium's defaults have them. */
enum value_choice {
    VALUES_DECIMAL_STRINGS = 1, /* As its decimal.handling.mode = string. */
    VALUES_EXACT = 2            /* An interval, a timetz or a varbit keeps what those forms lose. */
};

struct event_value;

/* Borrows the table. One thread at a time. */
struct event_value *event_value_new(const struct table *table, size_t column, unsigned choices);

/* Whether its JSON can be the same for different values. */
bool event_value_is_lossy(const struct event_value *value);

/* NULL is allowed. */
void event_value_free(struct event_value *value);

/* Appends the field as the JSON that Debezium gives for its type, with no line break. An unchanged
 * one is a placeholder, and never null. Fails, with ERROR_OPERATOR, if it is malformed or has no
 * such form; the caller adds the table and column. */
bool event_value_put_json(struct event_value *value, struct slice field, struct buffer *json,
                          struct error *error);

/* Appends the members of the type's Kafka Connect schema, from "type" on, in the order of Connect's
 * JsonConverter. The caller adds the braces and "field". */
void event_value_put_schema(const struct event_value *value, bool is_optional, struct buffer *json);

/* Appends a field that is neither null nor unchanged as PostgreSQL prints it, with times in UTC.
 * It fails likewise. */
bool event_value_put_text(struct event_value *value, struct slice field, struct buffer *text,
                          struct error *error);

/* Appends valid UTF-8 as a JSON string, with its quotes. */
void put_json_string(struct buffer *json, struct slice text);

/* Appends its digits. */
void put_decimal(struct buffer *text, int64_t number);
