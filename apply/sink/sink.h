/* A sink: where a publication's messages go. One thread uses it, and may be blocked by any call
 * until the halt is raised. After a failure it can only be settled or closed. */
#pragma once

#include "dataplane/base/bytes.h"
#include "dataplane/base/error.h"

enum {
    TOPIC_NAME_LIMIT = 249 /* Kafka's own. */
};

/* All borrowed. A sink of lines takes only the value. */
struct record {
    const char *topic;
    struct slice key;        /* With NULL for its bytes, there is none. */
    struct slice value;      /* Likewise, which makes a tombstone. It holds no line break. */
    const char *header_name; /* Or NULL. */
    struct slice header;
    bool has_sequel; /* The next is of the same change. */
};

struct sink {
    const struct sink_operations *operations;
};

struct sink_operations {
    /* Copies the record, which may then wait in memory. */
    bool (*write)(struct sink *sink, const struct record *record, struct error *error);

    /* Sends on what is waiting, since nothing more will come for now. */
    bool (*flush)(struct sink *sink, struct error *error);

    /* Returns once every record whose `write` succeeded is safe: on disk, or acknowledged. */
    bool (*settle)(struct sink *sink, struct error *error);

    /* Frees it at once. Records that are not settled may or may not arrive. */
    void (*close)(struct sink *sink);
};

static inline bool sink_write(struct sink *sink, const struct record *record, struct error *error)
{
    return sink->operations->write(sink, record, error);
}

static inline bool sink_flush(struct sink *sink, struct error *error)
{
    return sink->operations->flush(sink, error);
}

static inline bool sink_settle(struct sink *sink, struct error *error)
{
    return sink->operations->settle(sink, error);
}

/* NULL is allowed. */
static inline void sink_close(struct sink *sink)
{
    if (sink != NULL)
        sink->operations->close(sink);
}
