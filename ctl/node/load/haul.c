/* Cuts a round's parcels into jobs, and copies the small ones. */
#include "apply/load/loader.h"
#include "ctl/node/load/round.h"
#include "dataplane/base/clock.h"

enum {
    /* Small tables share a transaction, which keeps a lock on each and on its indexes. */
    GROUP_TABLES = 50,
    GROUP_BYTES = 4 << 20,
    JOBS_A_HAND = 4,
    /* A kill costs each worker at most one part. */
    PARTS_A_TABLE = 100,
    LEAST_PART_BYTES = 1 << 20,
    MOST_PART_BYTES = 64 << 20,
};

static bool is_copied(const struct parcel *parcel)
{
    return !atomic_load(&parcel->dropped) && parcel->request != TABLE_ACCEPT;
}

static bool request_group(struct hand *hand, const struct job *job, struct error *error)
{
    struct buffer *request = surveyor_draft(hand->surveyor, hand->round->survey->position);
    for (unsigned index = job->first; index < job->first + job->count; index++) {
        const struct parcel *parcel = parcel_at(hand->round, index);
        if (!is_copied(parcel))
            continue;
        surveyor_put_table(request, parcel->index, buffer_slice(&parcel->wanted));
        put_u64(request, ALL_PAGES.first);
        put_u64(request, ALL_PAGES.end);
    }
    return surveyor_request(hand->surveyor, LOAD_COPY, error);
}

/* Statistics that call a table empty would mislead the planner once it has rows. */
static bool copy_whole(struct hand *hand, struct parcel *parcel, struct error *error)
{
    uint64_t rows = 0;
    hand->culprit = parcel;
    return (parcel->request != TABLE_REPLACE ||
            loader_retire_rows(hand->clerk.pg, parcel->binding, hand->round->survey->position,
                               error)) &&
           hand_pour(hand, parcel, &rows, error) &&
           hand_tidy(hand, parcel, rows > 0 || parcel->request == TABLE_REPLACE, error);
}

static bool job_copy_group(struct hand *hand, const struct job *job, struct error *error)
{
    const struct round *round = hand->round;
    unsigned end = job->first + job->count;
    if (!request_group(hand, job, error) || !hand_begin(hand, error))
        return false;
    for (unsigned index = job->first; index < end; index++) {
        if (is_copied(parcel_at(round, index)) && !copy_whole(hand, parcel_at(round, index), error))
            return false;
    }
    hand->culprit = job->count == 1 ? hand->culprit : NULL;
    bool noted = hand_open_book(hand, error);
    for (unsigned index = job->first; noted && index < end; index++) {
        const struct parcel *parcel = parcel_at(round, index);
        gauge_advance(&round->load->counters->gauge, parcel->bytes, false);
        noted = atomic_load(&parcel->dropped) || hand_note_copied(hand, parcel, error);
    }
    return noted && hand_commit(hand, error);
}

/* ---- Planning ---- */

static void add_job(GArray *jobs, struct job job)
{
    g_array_append_val(jobs, job);
}

static void plan_parts(struct parcel *parcel, unsigned index, GArray *jobs)
{
    uint64_t bytes = CLAMP(parcel->bytes / PARTS_A_TABLE, LEAST_PART_BYTES, MOST_PART_BYTES);
    uint64_t step = MAX(parcel->pages * bytes / MAX(parcel->bytes, 1), 1);
    uint64_t first = 0;
    for (unsigned gap = 0; gap <= parcel->done->len; gap++) {
        struct page_range next = gap < parcel->done->len
                                     ? g_array_index(parcel->done, struct page_range, gap)
                                     : (struct page_range){parcel->pages, parcel->pages};
        for (uint64_t end = MIN(next.first, parcel->pages); first < end; first += step) {
            add_job(jobs,
                    (struct job){job_copy_part, index, 1, {first, MIN(first + step, end)}, true});
            atomic_fetch_add(&parcel->parts_left, 1);
        }
        first = next.end;
    }
}

/* A trigger that fires at the commit must have a table to take the blame. */
static bool goes_in_group(const struct parcel *parcel)
{
    return !parcel->in_parts && parcel->request != TABLE_REPAIR && !parcel->binding->defers;
}

static void plan_copies(const struct round *round, unsigned first, unsigned end, GArray *jobs)
{
    unsigned share = (end - first) / (JOBS_A_HAND * round->load->subscription->load_workers) + 1;
    for (unsigned index = first; index < end;) {
        struct parcel *parcel = parcel_at(round, index);
        struct job job = {parcel->request == TABLE_REPAIR ? job_repair : job_copy_group, index++, 1,
                          ALL_PAGES, true};
        for (uint64_t bytes = parcel->bytes;
             goes_in_group(parcel) && index < end && goes_in_group(parcel_at(round, index)) &&
             job.count < MIN(share, GROUP_TABLES) && bytes < GROUP_BYTES;
             job.count++)
            bytes += parcel_at(round, index++)->bytes;
        if (!parcel->in_parts)
            add_job(jobs, job);
        else if (!atomic_load(&parcel->dropped))
            plan_parts(parcel, job.first, jobs);
    }
}

static void run_copies(struct round *round, unsigned first, unsigned end)
{
    g_autoptr(GArray) jobs = g_array_new(FALSE, FALSE, sizeof(struct job));
    plan_copies(round, first, end, jobs);
    hands_run(round, jobs);
}

/* Before any is planned, none has parts left. */
static void run_for_each_in_parts(struct round *round, unsigned first, unsigned end, struct job job)
{
    g_autoptr(GArray) jobs = g_array_new(FALSE, FALSE, sizeof(struct job));
    for (job.first = first; job.first < end; job.first++) {
        const struct parcel *parcel = parcel_at(round, job.first);
        if (parcel->in_parts && atomic_load(&parcel->parts_left) == 0)
            add_job(jobs, job);
    }
    hands_run(round, jobs);
}

static void end_snapshot(const struct round *round)
{
    for (unsigned index = 0; index < round->load->subscription->load_workers; index++)
        surveyor_cancel(round->hands[index].surveyor);
    surveyor_cancel(round->load->surveyor);
}

/* A check that calls a function may look for rows in other tables, so its table comes later. The
 * tables in parts are finished once the source no longer has to keep the snapshot. */
static void run_jobs(struct round *round)
{
    const struct load *load = round->load;
    unsigned count = round->parcels->len;
    unsigned later = 0;
    while (later < count && !parcel_at(round, later)->binding->checks_by_function)
        later++;
    run_for_each_in_parts(round, 0, count, (struct job){.work = job_prepare, .count = 1});
    bool renews = load->subscription->snapshot_life != 0 && !atomic_load(&load->keeps_snapshot);
    round->deadline = renews ? clock_now() + load->subscription->snapshot_life : NEVER;
    run_copies(round, 0, later);
    if (later == count)
        end_snapshot(round);
    run_for_each_in_parts(round, 0, later, (struct job){.work = job_finish, .count = 1});
    run_copies(round, later, count);
    if (later < count)
        end_snapshot(round);
    run_for_each_in_parts(round, later, count, (struct job){.work = job_finish, .count = 1});
}

bool round_haul(struct round *round)
{
    unsigned count = round->load->subscription->load_workers;
    g_autofree struct hand *hands = g_new(struct hand, count);
    for (unsigned index = 0; index < count; index++) {
        hands[index] =
            (struct hand){round, round->clerk, &round->load->haulers[index], false, NULL};
        hands[index].clerk.pg = index == 0 ? round->clerk.pg : NULL;
    }
    round->hands = hands;
    run_jobs(round);
    round->clerk.pg = hands[0].clerk.pg;
    for (unsigned index = 1; index < count; index++)
        pg_close(hands[index].clerk.pg);
    round->hands = NULL;
    return round->delay.kind == ERROR_NONE;
}
