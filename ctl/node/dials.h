/* A node's dials: what the operator can pause or set while it runs. They are kept in its data_dir.
 * A value that was set holds until it is set back, or the configuration file's own changes. */
#pragma once

#include <jansson.h>
#include <stdatomic.h>

#include "ctl/setup/site.h"

enum dial_kind {
    DIAL_CAPTURE, /* These four are paused or not. */
    DIAL_LINK,
    DIAL_PUBLICATION,
    DIAL_APPLY,
    DIAL_QUEUE_LIMIT,
    DIAL_RETAIN,
    DIAL_DELAY,
    DIAL_LOAD_RATE,
    DIAL_AGENTS,
    DIAL_APPLY_MEMORY,
    DIAL_CAPTURE_MEMORY,
    DIAL_RETAINED_WAL,
    DIAL_LOG_LEVEL,
    DIAL_MUTE, /* The time until which no alert is sent. */
    DIAL_KIND_COUNT
};

struct dial {
    enum dial_kind kind;
    const char *subject; /* The target of a link, a subscription, a publication, or "". */
    uint64_t configured;
    _Atomic uint64_t value;
    atomic_bool paused; /* The value, for stages. */
};

/* Of struct dial, for g_ptr_array_unref. The site, whose data_dir is open, is borrowed. */
GPtrArray *dials_load(const struct site *site, struct error *error);

/* Borrowed. It must be one that the node's roles give it. */
struct dial *dials_find(const GPtrArray *dials, enum dial_kind kind, const char *subject);

/* Any thread. It is turned even if that cannot be stored, since a full disk may be the reason. */
bool dial_turn(struct dial *dial, struct state *state, uint64_t value, struct error *error);

/* A new reference: its "node", "name" and "subject", and if it does not pause, its "value" and
 * "configured" as the file would write them. */
json_t *dial_report(const struct dial *dial, const char *node);

/* For a dial that must exist, as with dials_find. */
uint64_t dials_read(const GPtrArray *dials, enum dial_kind kind, const char *subject);

/* For a kind that does not pause: a value as the file would write it. */
bool dial_kind_parse(enum dial_kind kind, const char *text, uint64_t *value, struct error *error);

/* As in commands. */
const char *dial_kind_name(enum dial_kind kind);

static inline bool dial_kind_pauses(enum dial_kind kind)
{
    return kind <= DIAL_APPLY;
}
