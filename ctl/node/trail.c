#include "ctl/node/trail.h"

void trail_add(struct trail *trail, uint64_t position, uint64_t now)
{
    if (trail->count > 0 && position <= trail->steps[trail->count - 1].position)
        return;
    if (trail->count == TRAIL_LIMIT) {
        trail->count /= 2;
        for (unsigned index = 0, from = 0; index < trail->count; index++, from += 2)
            trail->steps[index] = trail->steps[from];
    }
    trail->steps[trail->count].position = position;
    trail->steps[trail->count++].time = now;
}

uint64_t trail_passed_at(const struct trail *trail, uint64_t position)
{
    for (unsigned index = 0; index < trail->count; index++) {
        if (trail->steps[index].position > position)
            return trail->steps[index].time;
    }
    return 0;
}

void trail_forget(struct trail *trail, uint64_t position)
{
    unsigned kept = 0;
    for (unsigned index = 0; index < trail->count; index++) {
        if (trail->steps[index].position > position)
            trail->steps[kept++] = trail->steps[index];
    }
    trail->count = kept;
}
