/* Time. Stages are handed theirs, and do not call these. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)
#define NEVER UINT64_MAX

/* Nanoseconds that only go forward; every `now` and `deadline` in the program is on this clock. */
static inline uint64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

/* Microseconds since 1970, the unit of commit times. */
static inline int64_t clock_wall(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Those nanoseconds, as system calls take them. */
static inline struct timespec clock_timespec(uint64_t span)
{
    return (struct timespec){(time_t)(span / SECOND), (long)(span % SECOND)};
}
