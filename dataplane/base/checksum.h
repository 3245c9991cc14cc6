/* CRC-32C, which guards the WAL and all of our own formats. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define CHECKSUM_START UINT32_MAX

/* Feed parts to this from CHECKSUM_START, and invert the last result. */
uint32_t checksum_add(uint32_t running, const void *bytes, size_t size);

static inline uint32_t checksum(const void *bytes, size_t size)
{
    return ~checksum_add(CHECKSUM_START, bytes, size);
}
