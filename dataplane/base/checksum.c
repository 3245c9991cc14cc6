/* ISA-L picks the best code for the processor at run time. That folds wide vectors, which takes
 * longer to set up than most WAL records take with the plain instruction. */
#include "dataplane/base/checksum.h"

#include <assert.h>
#include <isa-l/crc.h>
#include <limits.h>

#include "dataplane/base/bytes.h"

#ifdef __x86_64__
#include <nmmintrin.h>

enum {
    SHORT_LIMIT = 256
};

__attribute__((target("sse4.2"))) static uint32_t add_short(uint32_t running, const uint8_t *bytes,
                                                            size_t size)
{
    uint64_t wide = running;
    for (; size >= sizeof(uint64_t); size -= sizeof(uint64_t), bytes += sizeof(uint64_t))
        wide = _mm_crc32_u64(wide, load_u64(bytes));
    running = (uint32_t)wide;
    if ((size & 4) != 0)
        running = _mm_crc32_u32(running, load_u32(bytes));
    if ((size & 2) != 0)
        running = _mm_crc32_u16(running, load_u16(bytes + (size & 4)));
    return (size & 1) != 0 ? _mm_crc32_u8(running, bytes[size - 1]) : running;
}
#endif

uint32_t checksum_add(uint32_t running, const void *bytes, size_t size)
{
#ifdef __x86_64__
    if (size < SHORT_LIMIT && __builtin_cpu_supports("sse4.2"))
        return add_short(running, bytes, size);
#endif
    assert(size <= INT_MAX);
    return crc32_iscsi((unsigned char *)bytes, (int)size, running);
}
