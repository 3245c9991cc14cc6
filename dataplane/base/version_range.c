#include "dataplane/base/version_range.h"

#include <stdio.h>

uint32_t version_range_agree(struct version_range one, struct version_range other)
{
    uint32_t highest = one.newest < other.newest ? one.newest : other.newest;
    return version_range_has(one, highest) && version_range_has(other, highest) ? highest : 0;
}

struct version_range_text version_range_text(struct version_range range)
{
    struct version_range_text result;
    if (range.oldest == range.newest)
        snprintf(result.text, sizeof result.text, "version %u", range.newest);
    else
        snprintf(result.text, sizeof result.text, "versions %u to %u", range.oldest, range.newest);
    return result;
}

const char *version_range_fix(struct version_range range, uint64_t stored)
{
    return stored > range.newest
               ? "it was left untouched, so run the release of Tailrace that wrote it, or a later "
                 "one"
               : "it was left untouched, so run the release of Tailrace that wrote it, and upgrade "
                 "one release at a time, with `tailrace migrate` after each";
}
