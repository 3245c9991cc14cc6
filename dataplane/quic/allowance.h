/* Bounds the work that packets from anybody can cause. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zeroed memory is one that nothing was spent of. */
struct allowance {
    uint64_t renewal;
    unsigned left;
};

/* True for the first `limit` calls of each period. */
static inline bool allowance_spend(struct allowance *allowance, unsigned limit, uint64_t period,
                                   uint64_t now)
{
    if (now >= allowance->renewal)
        *allowance = (struct allowance){now + period, limit};
    if (allowance->left == 0)
        return false;
    allowance->left--;
    return true;
}
