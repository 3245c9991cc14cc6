/* A tailor's parts. For the files of this folder. */
#pragma once

#include "apply/ddl/fitting.h"
#include "ctl/node/schema/image.h"
#include "ctl/node/schema/mason.h"
#include "ctl/node/schema/tailor.h"
#include "dataplane/runtime/thread.h"

/* What stood when a look at the source began, and so is covered once that has been followed. */
struct look_start {
    uint64_t ticket;
    uint64_t position;
};

struct tailor {
    struct tailor_options options;
    const struct database *database;
    struct health *health;
    struct mason *mason;
    uint64_t salt; /* Stands for the settings that decide what becomes of an image. */

    /* The scout's. */
    struct thread scout;
    struct waker *waker;
    struct surveyor surveyor;
    struct pg *pg;

    /* Shared. Each hurry takes a ticket. */
    _Atomic uint64_t requested;
    _Atomic uint64_t fitted_ticket;
    _Atomic uint64_t served_ticket; /* Its sequences have followed too. */
    _Atomic uint64_t fitted_position;
    _Atomic uint64_t digest;     /* Of the last image that was fitted. */
    _Atomic uint64_t latest;     /* The source's, at the last look. */
    _Atomic uint64_t nudges;     /* Looks that the subscriber has asked for. */
    _Atomic uint64_t nudges_met; /* And that have been made. */
    atomic_bool is_ready;        /* The terms are agreed. */
    atomic_bool has_begun;       /* All that the target lacked at first has been created. */
    atomic_bool has_tried;       /* The first look has been followed, or has failed. */
    atomic_bool is_fetching;
    atomic_bool is_fitting;  /* An image has been fetched, and not yet fitted or given up. */
    atomic_bool wants_image; /* Whatever the digest. */
    atomic_bool has_failures;
    atomic_bool has_chores; /* Or their end is still to be followed by a fitting. */
    atomic_bool has_deferred;
    atomic_bool has_arrivals;

    pthread_mutex_t lock; /* For this group. */
    struct image *fetched;
    struct look_start fetched_start;
    GPtrArray *fillings; /* The chores that are the scout's, since they need the source. */
    json_t *filling_failures;
    json_t *notes;
    json_t *sequence_notes;

    /* The subscriber's. */
    struct image *image; /* Kept after its fitting, while any of it is left. */
    struct look_start image_start;
    bool is_image_fitted;
    bool is_blocked; /* By `ddl = stop`. */
    bool chores_ended;
    GArray *unseen;   /* The xids of the alterations since the last image that was of use. */
    json_t *failures; /* The notes of chores that are not to be tried again just now, by name. */
    uint64_t failures_ticket;
    GPtrArray *blind; /* The labels of the loading tables that are still to get their finders. */
    uint64_t incarnation;
    uint64_t last_position;
    unsigned halted_count;
    uint64_t loosened; /* The digest of the last outline that was fitted. */
    bool has_exact_log;
    uint64_t awaited; /* The position that loads wait for, and until when. */
    uint64_t awaited_until;
};

void *scout_run(void *tailor);

/* Asks the scout for a look. */
void tailor_nudge(struct tailor *tailor);

/* The look has been followed. */
void tailor_note_followed(struct tailor *tailor, struct look_start start);

/* Takes up what the scout has fetched, if anything, and drops an image that is out of date. */
void tailor_collect_image(struct tailor *tailor);
void tailor_drop_image(struct tailor *tailor);

/* One fitting's link to the book. */
struct booking {
    const struct clerk *clerk;
    uint64_t position; /* Of the alterations; or else the stream's. */
    bool is_of_log;
    struct fitting fitting;
};

/* Clear it whatever happens. */
void booking_start(struct booking *booking, const struct clerk *clerk, uint64_t position,
                   bool is_of_log);
void booking_clear(struct booking *booking);

/* Takes over the revision, unless that is NULL, and tells it how its table stands. One that the
 * operator has stopped is left out, and then the result is false. */
bool booking_admit(struct booking *booking, struct revision *revision);

bool booking_run(struct booking *booking, struct error *error);

bool tailor_fit_image(const struct clerk *clerk, uint64_t position, struct error *error);

/* The same if the image needs no revision, which is no reason to stop apply. Sets `*is_due` if it
 * does. */
bool tailor_try_image(const struct clerk *clerk, uint64_t position, bool *is_due,
                      struct error *error);

typedef struct booking booking_handle;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(booking_handle, booking_clear)
