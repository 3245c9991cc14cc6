/* Counts calls of the allocator, those of the libraries included. */
#pragma once

#include <stdint.h>

/* By the calling thread, so far. Always 0 under a sanitizer, which has an allocator of its own. */
uint64_t allocations_of_thread(void);
