#include "capture/pgoutput/spool.h"
#include "tests/support/test.h"

enum {
    MESSAGE_COUNT = 100,
    MESSAGE_SIZE = 1000
};

/* Returns whether the messages passed through a file. */
static bool pass_through(size_t memory_limit)
{
    struct spool spool = {.directory = scratch_folder(), .memory_limit = memory_limit};
    struct error error;
    uint8_t bytes[MESSAGE_SIZE];
    for (int index = 0; index < MESSAGE_COUNT; index++) {
        memset(bytes, index, sizeof bytes);
        cr_assert(spool_put(&spool, (struct slice){bytes, sizeof bytes}, &error));
        cr_assert_leq(spool.memory.size, memory_limit);
    }
    cr_assert(spool_rewind(&spool, &error));
    struct slice message;
    for (int index = 0; index < MESSAGE_COUNT; index++) {
        memset(bytes, index, sizeof bytes);
        cr_assert(spool_next(&spool, &message, &error));
        cr_assert(slice_equal(message, (struct slice){bytes, sizeof bytes}));
    }
    cr_assert(spool_next(&spool, &message, &error) && message.size == 0);
    bool on_disk = spool.file != NULL;
    spool_free(&spool);
    return on_disk;
}

Test(spool, goes_to_disk_only_past_its_limit)
{
    cr_assert_not(pass_through(1 << 20));
    cr_assert(pass_through((size_t)7 * MESSAGE_SIZE));
}
