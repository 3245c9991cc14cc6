/* The messages of a logical replication stream from the pgoutput plugin, in protocol version 1.
 *
 * It does no I/O, allocates nothing and keeps no state. Every length is checked, so what it returns
 * can be walked without further checks. All slices and strings point into the input. */
#pragma once

#include "dataplane/base/bytes.h"
#include "dataplane/base/error.h"

/* One CopyData message of the stream. */
struct pgoutput_frame {
    bool keepalive;
    bool wants_reply;
    uint64_t position;    /* In a keepalive: every commit up to here has been sent. */
    struct slice message; /* Otherwise: for pgoutput_parse. */
};

bool pgoutput_parse_frame(struct slice bytes, struct pgoutput_frame *frame, struct error *error);

enum pgoutput_kind {
    PGOUTPUT_BEGIN = 'B',
    PGOUTPUT_COMMIT = 'C',
    PGOUTPUT_ORIGIN = 'O',
    PGOUTPUT_RELATION = 'R',
    PGOUTPUT_TYPE = 'Y',
    PGOUTPUT_INSERT = 'I',
    PGOUTPUT_UPDATE = 'U',
    PGOUTPUT_DELETE = 'D',
    PGOUTPUT_TRUNCATE = 'T',
    PGOUTPUT_MESSAGE = 'M',
};

/* Of a BEGIN or a COMMIT. */
struct pgoutput_transaction {
    uint64_t commit_start;
    uint64_t commit_end; /* Only a COMMIT has it. */
    int64_t commit_time; /* Microseconds since 1970. */
    uint32_t xid;        /* Only a BEGIN has it. */
};

/* Of a RELATION, or without the last three of a TYPE. */
struct pgoutput_relation {
    uint32_t oid;
    const char *schema;
    const char *name;
    char identity; /* pg_class.relreplident */
    uint16_t column_count;
    struct slice columns; /* For pgoutput_read_column. */
};

struct pgoutput_column {
    const char *name;
    uint32_t type;
    int32_t type_modifier;
    bool in_identity; /* Under FULL, every column is. */
};

struct pgoutput_tuple {
    uint16_t value_count;
    struct slice values; /* For pgoutput_read_value. */
};

enum pgoutput_form {
    PGOUTPUT_NULL = 'n',
    PGOUTPUT_UNCHANGED = 'u',
    PGOUTPUT_TEXT = 't',
    PGOUTPUT_BINARY = 'b',
};

struct pgoutput_value {
    enum pgoutput_form form;
    struct slice bytes;
};

enum pgoutput_old {
    PGOUTPUT_OLD_ABSENT = 0,
    PGOUTPUT_OLD_KEY = 'K',
    PGOUTPUT_OLD_FULL = 'O',
};

/* Of an INSERT, UPDATE or DELETE. A tuple that it lacks has no values. */
struct pgoutput_row {
    uint32_t relation;
    enum pgoutput_old old_kind;
    struct pgoutput_tuple old;
    struct pgoutput_tuple new;
};

struct pgoutput_truncate {
    uint8_t options;        /* 1 for CASCADE, 2 for RESTART IDENTITY. */
    struct slice relations; /* Their OIDs, for read_be32. */
};

/* Of a MESSAGE, as pg_logical_emit_message writes one. */
struct pgoutput_logical {
    bool transactional;
    uint64_t position;
    const char *prefix;
    struct slice content;
};

struct pgoutput_message {
    enum pgoutput_kind kind;
    union {
        struct pgoutput_transaction transaction;
        struct pgoutput_relation relation;
        struct pgoutput_row row;
        struct pgoutput_truncate truncate;
        struct pgoutput_logical logical;
        const char *origin;
    };
};

/* Fails, with ERROR_OPERATOR, unless the bytes are exactly one well-formed message. */
bool pgoutput_parse(struct slice bytes, struct pgoutput_message *message, struct error *error);

/* The next of a relation's columns. */
struct pgoutput_column pgoutput_read_column(struct reader *columns);

/* The next of a tuple's values. */
static inline struct pgoutput_value pgoutput_read_value(struct reader *values)
{
    struct pgoutput_value value = {.form = read_u8(values)};
    if (value.form == PGOUTPUT_TEXT || value.form == PGOUTPUT_BINARY)
        value.bytes = read_slice(values, read_be32(values));
    else
        values->failed |= value.form != PGOUTPUT_NULL && value.form != PGOUTPUT_UNCHANGED;
    return value;
}
