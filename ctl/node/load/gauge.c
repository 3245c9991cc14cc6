#include "ctl/node/load/gauge.h"

#include <glib.h>

#include "dataplane/base/clock.h"

/* The workers may make up for so much time in which they took nothing. */
#define PACING_SLACK (100 * MILLISECOND)

void gauge_reset(struct gauge *gauge)
{
    pthread_mutex_lock(&gauge->lock);
    gauge->finished = gauge->total = gauge->done = gauge->carried = gauge->timed_since =
        gauge->timed_bytes = 0;
    pthread_mutex_unlock(&gauge->lock);
}

void gauge_plan(struct gauge *gauge, uint64_t bytes)
{
    pthread_mutex_lock(&gauge->lock);
    gauge->total = gauge->finished + bytes;
    gauge->carried = MAX(gauge->carried, gauge->done);
    gauge->done = gauge->finished;
    if (gauge->timed_since == 0) {
        gauge->timed_since = clock_now();
        gauge->received = gauge->rows = 0;
    }
    pthread_mutex_unlock(&gauge->lock);
}

static uint64_t add(struct gauge *gauge, uint64_t *counter, uint64_t amount)
{
    pthread_mutex_lock(&gauge->lock);
    uint64_t sum = *counter += amount;
    pthread_mutex_unlock(&gauge->lock);
    return sum;
}

void gauge_advance(struct gauge *gauge, uint64_t bytes, bool earlier)
{
    pthread_mutex_lock(&gauge->lock);
    gauge->done += bytes;
    gauge->timed_bytes += earlier ? 0 : bytes;
    gauge->carried = earlier ? gauge->carried : 0;
    pthread_mutex_unlock(&gauge->lock);
}

void gauge_finish_table(struct gauge *gauge, uint64_t bytes)
{
    add(gauge, &gauge->finished, bytes);
}

void gauge_count_rows(struct gauge *gauge, uint64_t rows)
{
    add(gauge, &gauge->rows, rows);
}

uint64_t gauge_received(struct gauge *gauge)
{
    return add(gauge, &gauge->received, 0);
}

uint64_t gauge_rows(struct gauge *gauge)
{
    return add(gauge, &gauge->rows, 0);
}

void gauge_receive(struct gauge *gauge, size_t bytes, uint64_t rate, const struct halt *halt)
{
    uint64_t now = clock_now();
    pthread_mutex_lock(&gauge->lock);
    gauge->received += bytes;
    uint64_t until = gauge->paced_until =
        rate != 0 ? MAX(gauge->paced_until, now - PACING_SLACK) + bytes * SECOND / rate : 0;
    pthread_mutex_unlock(&gauge->lock);
    if (until > now)
        halt_pause(halt, until - now);
}

json_t *gauge_report(struct gauge *gauge)
{
    pthread_mutex_lock(&gauge->lock);
    uint64_t total = gauge->total;
    uint64_t done = MIN(MAX(gauge->done, gauge->carried), total);
    uint64_t timed = gauge->timed_bytes;
    double seconds = (double)(clock_now() - gauge->timed_since) / (double)SECOND;
    pthread_mutex_unlock(&gauge->lock);
    if (total == 0)
        return json_null();
    return json_pack("{sI sI sI so}", "bytes", (json_int_t)done, "total_bytes", (json_int_t)total,
                     "percent", (json_int_t)(100.0 * (double)done / (double)total), "seconds_left",
                     timed > 0 ? json_real(seconds * (double)(total - done) / (double)timed)
                               : json_null());
}
