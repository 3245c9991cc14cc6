/* Between the composer and the two formats. The composer decides what a message says, and a dialect
 * how. Whatever many messages share is spelt once, into a layout or an origin. */
#pragma once

#include "apply/event/composer.h"
#include "dataplane/value/spelling.h"

enum {
    SPELLING_COUNT = 4
};

struct layout_column {
    const struct column *column;
    size_t place; /* In the rows. */
    char *name;   /* In valid UTF-8, as are all the names here. */
    struct event_value *value;
    struct buffer lead; /* The dialect's. */
};

/* One descriptor, as it is published. */
struct layout {
    uint64_t fingerprint; /* First, as the key. */
    struct table *table;
    char *label;
    char *schema; /* These two: what its rows go by. */
    char *name;
    char *own_schema; /* And what it alone goes by, which differs for a partition. */
    char *own_name;
    char *topic;
    struct layout_column *columns; /* Without the virtual ones, whose values are in no row. */
    size_t count;
    size_t *key; /* Places among the columns. */
    size_t key_count;
    uint64_t announced_in;                   /* The composer's. */
    struct buffer spellings[SPELLING_COUNT]; /* The dialect's. */
};

/* Where a run of events comes from: a transaction, or a snapshot. */
struct origin {
    const struct event_style *style;
    char *database;
    uint64_t position;
    uint32_t xid; /* 0 for a snapshot. */
    int64_t time;
    enum event_cause cause;
    int64_t now;
    struct buffer spellings[SPELLING_COUNT]; /* The dialect's. */
};

enum operation {
    OPERATION_INSERT,
    OPERATION_UPDATE,
    OPERATION_DELETE,
    OPERATION_TRUNCATE,
    OPERATION_READ
};

/* A row is a field for each of the descriptor's columns, and one of size 0 is left out. */
struct event {
    const struct origin *origin;
    const struct layout *layout;
    enum operation operation;
    uint64_t ordinal;
    const struct slice *before; /* These may be NULL. */
    const struct slice *after;
};

static inline bool event_goes_by_own_name(const struct event *event)
{
    return event->operation == OPERATION_TRUNCATE && event->origin->cause == CAUSE_TRANSACTION;
}

/* A part of a transaction's message. */
struct segment {
    bool is_first;
    bool is_last;
};

/* They append to `text`, and write no line break. */
struct dialect {
    void (*spell_layout)(const struct event_style *style, struct layout *layout);
    /* The first is for a new transaction, and the second for a new `now`. */
    void (*spell_origin)(struct origin *origin);
    void (*spell_time)(struct origin *origin);

    bool (*put_event)(const struct event *event, struct buffer *text, struct error *error);
    bool (*put_key)(const struct event *event, const struct slice *row, struct buffer *text,
                    struct error *error);

    /* `events` have the separator between them. */
    void (*put_segment)(const struct origin *origin, struct segment segment, struct slice events,
                        struct buffer *text);
    const char *separator;

    /* `gone` is why the table is, or NULL. */
    void (*put_schema)(const struct origin *origin, const struct layout *layout, const char *gone,
                       struct buffer *text);
    void (*put_heartbeat)(const struct origin *origin, struct buffer *text);
    /* For the messages that are about no row. */
    void (*put_own_key)(const struct event_style *style, struct buffer *text);

    /* An event's position stands between these, and its ordinal follows. Users' text cannot hold
     * the first after the last event's own. */
    const char *place_marks[2];
};

extern const struct dialect json_dialect, xml_dialect;

static inline void put_buffer(struct buffer *buffer, const struct buffer *other)
{
    put_bytes(buffer, other->bytes, other->size);
}

/* Emptied, for a dialect to fill. */
static inline struct buffer *respell(struct buffer *spellings, unsigned which)
{
    spellings[which].size = 0;
    return &spellings[which];
}

/* Takes over the table. */
struct layout *layout_new(struct table *table, const struct event_style *style,
                          const struct dialect *dialect);

/* Untyped, to serve as the release function of GLib containers. */
void layout_free(void *layout);

/* Names the table and the column in the error. Always returns false. */
bool layout_blame(const struct layout *layout, const struct layout_column *column,
                  struct error *error);

/* Equal for layouts that a schema message would describe alike. */
uint64_t layout_digest(const struct layout *layout);
