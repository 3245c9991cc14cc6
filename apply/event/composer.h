/* The composer makes messages of changes, and writes them to a sink. One thread.
 *
 * A failure leaves the messages of all earlier changes whole, and the composer can then only say
 * how far it has written. */
#pragma once

#include "apply/event/style.h"
#include "apply/sink/sink.h"
#include "dataplane/message/log_reader.h"
#include "dataplane/runtime/counter.h"

struct composer;
struct layout;

struct composer_counters {
    struct counter events;
    struct counter bytes;
};

/* All borrowed. */
struct composer_options {
    const struct event_style *style;
    const char *database;
    struct sink *sink;
    struct composer_counters *counters;
    struct event_place written; /* The changes up to here are passed over. */
};

struct composer *composer_new(const struct composer_options *options);

/* NULL is allowed. */
void composer_free(struct composer *composer);

/* Before each run of layouts, such as a log message's. It sets the time that events say they were
 * made at, and may free the layouts that were given out before. */
void composer_tick(struct composer *composer, int64_t now);

/* Borrowed until the next tick. NULL if the descriptor is malformed. */
struct layout *composer_layout(struct composer *composer, struct slice descriptor);
const struct table *layout_table(const struct layout *layout);
const char *layout_label(const struct layout *layout); /* As from qualified_name_text. */

/* What its rows go by, in the same form, for g_free. Partitions share theirs, as may tables with an
 * `into`, and a snapshot's truncate stands for all that do. */
char *layout_family(const struct layout *layout);

enum event_cause {
    CAUSE_TRANSACTION,
    CAUSE_FIRST_SNAPSHOT,
    CAUSE_LATER_SNAPSHOT
};

/* A transaction that is begun again, as after a restart of capture, repeats nothing. A snapshot has
 * a position and a time, and passes nothing over. */
void composer_begin(struct composer *composer, const struct transaction *transaction,
                    enum event_cause cause);
bool composer_end(struct composer *composer, struct error *error);

/* In place of that, for a transaction whose end will not come. */
void composer_abandon(struct composer *composer);

/* For an insert, an update, a delete or a truncate. In a snapshot, an insert is a row that was
 * read. With NULL for the layout, the change is only counted. */
bool composer_change(struct composer *composer, struct layout *layout, const struct change *change,
                     struct error *error);

/* Whether the last change gave a row another key, and lacked some of its values. */
bool composer_has_moved_in_part(const struct composer *composer);

/* Any schema message that is due: for a table that is new or altered, or with `gone`, a reason, for
 * one that is no more. Changes bring their own. */
bool composer_announce(struct composer *composer, struct layout *layout, const char *gone,
                       struct error *error);

/* Between transactions. */
bool composer_beat(struct composer *composer, uint64_t position, struct error *error);

/* Of the last change whose messages the sink has taken. */
struct event_place composer_written(const struct composer *composer);

/* The transaction there may come again with other changes, so all of it is to be written then.
 * Returns whether it is still to come, and was not doubted before. */
bool composer_doubt_ordinals(struct composer *composer);

/* The place of the last event in a message. False if it has none. */
bool event_find_place(enum event_format format, struct slice message, struct event_place *place);
