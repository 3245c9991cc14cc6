/* An endless log that any process can make and check: message n covers (n - 1, n], and its size and
 * bytes follow from n. Free of Criterion; a wrong message aborts. */
#pragma once

#include "dataplane/channel/cursor.h"

enum {
    SYNTHETIC_INCARNATION = 7
};

/* From 100 bytes to 256 KB, and mostly small. */
struct message *synthetic_message(uint64_t number);

struct synthetic_source {
    struct cursor cursor;
    uint64_t end;
    uint64_t sought;
    uint64_t position;
    uint64_t released;
};

struct synthetic_source synthetic_source(uint64_t end);

/* Takes only the next message, byte for byte. */
struct synthetic_sink {
    struct appender appender;
    uint64_t *position;
    uint64_t limit; /* It has no room beyond this position. */
};

struct synthetic_sink synthetic_sink(uint64_t *position);
