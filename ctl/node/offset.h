/* How far another machine's clock is ahead of ours, from questions that it has answered with its
 * time. All in microseconds. Zeroed memory knows nothing yet. */
#pragma once

#include <stdint.h>

struct offset {
    int64_t value;
    int64_t doubt; /* Half of the round trip. */
    int64_t taken_at;
};

/* It said `theirs` at some time between the other two. */
struct offset offset_measure(int64_t asked_at, int64_t theirs, int64_t answered_at);

/* Keeps the surer of the two, unless the older is old or they cannot both be right. */
void offset_improve(struct offset *offset, struct offset newer);

/* 0 while the clocks may agree, since a correction would then only add noise. */
int64_t offset_correction(struct offset offset);
