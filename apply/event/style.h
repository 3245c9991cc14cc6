/* How a publication's messages look. Immutable once the configuration has filled it in. */
#pragma once

#include "dataplane/value/event_value.h"

enum event_format {
    EVENTS_JSON,
    EVENTS_XML
};

enum before_values {
    BEFORE_AS_LOGGED,
    BEFORE_ALWAYS,
    BEFORE_NEVER /* But for what finds the row. */
};

/* The first character of every message. */
static inline char event_opener(enum event_format format)
{
    return format == EVENTS_XML ? '<' : '{';
}

struct event_style {
    enum event_format format;
    char *prefix; /* Of topics and schemas. */
    bool by_transaction;
    uint64_t message_limit; /* A transaction's message is cut into parts of at most this size. */
    bool has_wrapper;       /* Kafka Connect's "schema" and "payload". */
    unsigned value_choices; /* A set of enum value_choice. */
    enum before_values before_values;
    bool only_changed;
    bool names_partitions; /* Rather than their parents. */
    bool drops_truncates;
    bool announces_schemas;
    bool has_keys; /* So a change of key is a delete and an insert. */
    bool has_tombstones;
};

/* A change's place in a log. Ordinals count a transaction's changes from 1. */
struct event_place {
    uint64_t position;
    uint64_t ordinal;
};

static inline bool event_place_is_after(struct event_place place, struct event_place other)
{
    return place.position != other.position ? place.position > other.position
                                            : place.ordinal > other.ordinal;
}
