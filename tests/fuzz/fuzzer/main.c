/* What libFuzzer calls. It is compiled once for each FUZZ_TARGET. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/parts.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);

enum {
    PART_GROWTH = 256
};

enum mutation {
    MUTATE_WHOLE,
    MUTATE_DROP_PART,
    MUTATE_COPY_PART,
    MUTATION_CHOICES = 16 /* The rest change one part. */
};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    FUZZ_TARGET((struct slice){bytes, size});
    return 0;
}

static struct slice choose_part(struct slice input, unsigned *seed)
{
    struct slice chosen = {input.bytes, 0};
    int count = 0;
    for (struct reader parts = reader_of(input); parts.left > 0;) {
        struct slice part = read_part(&parts);
        if (rand_r(seed) % ++count == 0)
            chosen = part;
    }
    return chosen;
}

/* Every part is as likely as any other, so that a page image does not draw all the mutations away
 * from the short records around it. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed)
{
    struct slice input = {bytes, size};
    int mutation = rand_r(&seed) % MUTATION_CHOICES;
    struct slice part = choose_part(input, &seed);
    if (mutation == MUTATE_WHOLE || part.size == 0)
        return LLVMFuzzerMutate(bytes, size, capacity);
    size_t start = (size_t)(part.bytes - bytes);
    size_t end = start + part.size;
    struct buffer fresh = {0};
    if (mutation == MUTATE_DROP_PART) {
        end = MIN(size, end + PART_SEPARATOR_SIZE);
    } else if (mutation == MUTATE_COPY_PART) {
        put_slice(&fresh, choose_part(input, &seed));
        end_part(&fresh);
        end = start;
    } else {
        put_slice(&fresh, part);
        buffer_extend(&fresh, PART_GROWTH);
        fresh.size = LLVMFuzzerMutate(fresh.bytes, part.size, fresh.size);
    }
    put_bytes(&fresh, bytes + end, size - end);
    size = MIN(capacity, start + fresh.size);
    if (size > start)
        memcpy(bytes + start, fresh.bytes, size - start);
    buffer_free(&fresh);
    return size;
}
