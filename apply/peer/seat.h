/* A seat: one incoming stream's place in a peerage. Any thread may call, and nothing blocks. Its
 * apply and its referee are woken whenever an answer may have changed.
 *
 * One stream writes at a time, and only once the index has all that the others have committed. */
#pragma once

#include "apply/plan/batch.h"
#include "dataplane/runtime/waker.h"
#include "store/versions/versions.h"

struct seat;

/* ---- For its owner ---- */

struct seat_standing {
    uint64_t incarnation;
    struct anchor anchor; /* As the target has flushed it. */
    /* A copy holds every peer's writes up to a cut through their streams. Each stream stops at its
     * part of the last one until all are there, since the copy has versions that the index lacks.
     */
    uint64_t cut;
    bool is_still; /* For a load, which may move the cuts. */
};

/* While no run is on, and nothing that it sent can still commit. */
void seat_stand(struct seat *seat, struct seat_standing standing);

void seat_note_flushed(struct seat *seat, struct anchor anchor);

/* Its stream has no write left to apply whose version is this or lower. */
uint64_t seat_clock(struct seat *seat);

/* The index may have to be made again from the stream's changes after this. */
uint64_t seat_hold(struct seat *seat);

/* Fails, saying why, if it has been held up for long. */
bool seat_require_progress(struct seat *seat, uint64_t now, struct error *error);

/* ---- For its run ---- */

/* Asks for the turn to write, or to go on with another target transaction. */
bool seat_may_write(struct seat *seat);

/* With no target transaction open. Unless it `is_certain`, one may be about to commit. */
void seat_leave(struct seat *seat, bool is_certain);

/* All up to here is visible. */
void seat_reach(struct seat *seat, struct anchor anchor);

/* And so is all before this transaction. */
void seat_note_next(struct seat *seat, uint64_t position, uint64_t version);

/* No later transaction may be begun; UINT64_MAX for no limit. */
uint64_t seat_ceiling(struct seat *seat);

/* Whether the other streams have had applied all that came before that write of its own. */
bool seat_is_settled(struct seat *seat, uint64_t version);

/* The same for one node's writes up to that version, unless no stream comes from that node. */
bool seat_has_seen(struct seat *seat, const char *node, uint64_t version);

/* ---- For its referees ---- */

struct waker *seat_waker(const struct seat *seat);
stamp seat_stamp(const struct seat *seat, uint64_t version);

/* Returns a ticket. `ends_counts`: the writes up to that version delete a row with counters. A
 * delta that is made here afterwards must not reach a third peer first, or it would seem to cross
 * that. */
uint64_t seat_ask_barrier(struct seat *seat, uint64_t version, bool ends_counts);
bool seat_has_passed(struct seat *seat, uint64_t ticket);

struct row_version seat_find(struct seat *seat, struct identity row);

/* Whether all the claims hold, which are in the order of their versions. NULL is none. */
bool seat_upholds(struct seat *seat, const GArray *claims);
