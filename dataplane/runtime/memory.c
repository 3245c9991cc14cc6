#include "dataplane/runtime/memory.h"

#include <malloc.h>

enum {
    LARGEST_IN_HEAP = 32 << 20, /* The most that glibc allows. */
    KEPT_LIMIT = 128 << 20,
    GROWTH_STEP = 1 << 20,
};

/* By default each message, batch and LMDB commit gives its pages back and faults them in again,
 * which costs several times more than filling them. */
void memory_keep_freed(void)
{
    mallopt(M_MMAP_THRESHOLD, LARGEST_IN_HEAP);
    mallopt(M_TRIM_THRESHOLD, KEPT_LIMIT);
    mallopt(M_TOP_PAD, GROWTH_STEP);
    /* malloc_trim does not shrink the end of any other arena. */
    mallopt(M_ARENA_MAX, 1);
}
