/* The versions of a format or a protocol that a program knows. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Versions count from 1, and both ends are included. */
struct version_range {
    uint32_t oldest;
    uint32_t newest;
};

static inline bool version_range_has(struct version_range range, uint64_t version)
{
    return range.oldest <= version && version <= range.newest;
}

/* The highest version that both have, or 0. */
uint32_t version_range_agree(struct version_range one, struct version_range other);

struct version_range_text {
    char text[40];
};

/* "version 2", or "versions 2 to 4". */
struct version_range_text version_range_text(struct version_range range);

/* What to do about something that is stored in a version outside the range. A static text. */
const char *version_range_fix(struct version_range range, uint64_t stored);
