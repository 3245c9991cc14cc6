#include "ctl/node/offset.h"

#include <glib.h>
#include <stdlib.h>

#define OFFSET_LIFE (30 * G_TIME_SPAN_SECOND)
/* A time that is further off is no clock's. */
#define OFFSET_LIMIT (G_TIME_SPAN_DAY * 365 * 100)

struct offset offset_measure(int64_t asked_at, int64_t theirs, int64_t answered_at)
{
    int64_t doubt = (answered_at - asked_at) / 2;
    theirs = CLAMP(theirs, asked_at - OFFSET_LIMIT, asked_at + OFFSET_LIMIT);
    return (struct offset){theirs - asked_at - doubt, llabs(doubt), answered_at};
}

void offset_improve(struct offset *offset, struct offset newer)
{
    if (newer.doubt <= offset->doubt || llabs(newer.taken_at - offset->taken_at) > OFFSET_LIFE ||
        llabs(newer.value - offset->value) > newer.doubt + offset->doubt)
        *offset = newer;
}

int64_t offset_correction(struct offset offset)
{
    return llabs(offset.value) > offset.doubt + 1 ? offset.value : 0;
}
