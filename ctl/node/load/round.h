/* A round's parts. For the files of this folder. */
#pragma once

#include "apply/schema/binding.h"
#include "ctl/node/load/load.h"

/* A table that the round has chosen. */
struct parcel {
    uint32_t index; /* In the survey. */
    struct binding *binding;
    struct buffer wanted;
    enum table_method method; /* That it was examined for. */
    enum table_request request;
    uint64_t position; /* In its life, before the round. */
    char *strays;      /* The condition for rows that its former share had, or NULL. */
    uint32_t file;
    uint64_t pages;
    uint64_t bytes;

    /* For one that is copied in parts. */
    bool in_parts;
    char *stage;  /* Where its rows gather, or NULL for the table itself. */
    GArray *done; /* Of struct page_range: what earlier rounds have copied. */
    bool begun;
    bool resumed;
    atomic_uint parts_left;
    atomic_bool dropped; /* The round does no more for it. */
};

struct round {
    struct load *load;
    struct clerk clerk;
    struct survey *survey;
    GPtrArray *parcels;
    GHashTable *unfit;         /* The reasons, by label. */
    GHashTable *postponed;     /* The labels of tables that the source cannot give just now. */
    struct error postponement; /* Why, for one of those. */
    atomic_bool lags;
    uint64_t start;
    uint64_t deadline; /* Of the snapshot. */

    struct hand *hands;
    pthread_mutex_t book_lock; /* The hands share the clerk's book. */
    uint64_t announced_at;
    pthread_mutex_t lock; /* For the rest. */
    const GArray *jobs;
    unsigned next_job;
    unsigned jobs_begun;
    bool aborted;
    struct error delay; /* Why it was, or why some table is left for the next round. */
};

/* A worker. Its clerk has a connection of its own, once it needs one. */
struct hand {
    struct round *round;
    struct clerk clerk;
    struct surveyor *surveyor;
    bool has_book;
    struct parcel *culprit; /* To blame for a failure just now, or NULL. */
};

/* One transaction's work, on the parcels from `first` that are not dropped. */
struct job {
    bool (*work)(struct hand *hand, const struct job *job, struct error *error);
    unsigned first;
    unsigned count;
    struct page_range pages;
    bool needs_snapshot; /* It is left for the next round once the deadline has passed. */
};

static inline struct parcel *parcel_at(const struct round *round, unsigned index)
{
    return round->parcels->pdata[index];
}

/* A new connection, under the loads' claim. */
struct pg *round_connect(const struct round *round, struct error *error);

/* Before a refusal: whether the source's schema has changed since the target's followed it. */
void round_ask_if_schema_lags(struct round *round, struct surveyor *surveyor);

/* As clerk_refuse. But if the schema lags, that may be why, so the table only waits for it. */
bool round_refuse(const struct round *round, const struct clerk *clerk, const char *label,
                  const char *reason, uint64_t pause, struct error *error);

/* Tells the owner that the book has changed. */
void round_announce(struct round *round);

/* Loads the parcels. False if some are left for a reason that is in `delay`. */
bool round_haul(struct round *round);

/* Runs the jobs on all the hands. */
void hands_run(struct round *round, const GArray *jobs);

/* Their transaction is begun by the first, and ended by the last. In between they have the book. */
bool hand_begin(struct hand *hand, struct error *error);
bool hand_open_book(struct hand *hand, struct error *error);
bool hand_commit(struct hand *hand, struct error *error);

/* After a failure. It leaves the error as it is, unless it has one of its own. */
bool hand_reconnect(struct hand *hand, struct error *error);

/* Rolls back, and leaves the parcel for a later round. */
bool hand_drop(struct hand *hand, struct parcel *parcel, struct error *error);

/* Writes the next COPY that the source sends into the parcel's stage or table. */
bool hand_pour(struct hand *hand, const struct parcel *parcel, uint64_t *rows, struct error *error);

/* The same for the rows in those places (of uint64_t), which it sorts. It adds to `*rows`. */
bool hand_fetch(struct hand *hand, const struct parcel *parcel, GArray *places, uint64_t *rows,
                struct error *error);

/* Before the book is opened: what ends any load. */
bool hand_tidy(struct hand *hand, const struct parcel *parcel, bool analyzes, struct error *error);

/* With the book. */
bool hand_note_copied(struct hand *hand, const struct parcel *parcel, struct error *error);

/* Jobs. The first three are for a parcel in parts. */
bool job_prepare(struct hand *hand, const struct job *job, struct error *error);
bool job_copy_part(struct hand *hand, const struct job *job, struct error *error);
bool job_finish(struct hand *hand, const struct job *job, struct error *error);
bool job_repair(struct hand *hand, const struct job *job, struct error *error);
