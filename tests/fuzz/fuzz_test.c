/* Keeps the targets and their seeds in working order. tests/fuzz/run does the real search. */
#include "tests/fuzz/fuzz.h"

#include "tests/support/test.h"

enum {
    MUTATIONS = 200
};

/* Every seed must be taken. Of their mutations, some must be taken and some refused. */
static void check_target(fuzz_target *target, fuzz_seeder *seeder)
{
    g_autoptr(GPtrArray) seeds = seeds_new();
    seeder(seeds, true);
    cr_assert_gt(seeds->len, 0);
    for (unsigned index = 0; index < seeds->len; index++)
        cr_assert(target(seeds_at(seeds, index)), "seed %u is refused", index);

    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed());
    unsigned taken = 0;
    for (unsigned round = 0; round < MUTATIONS; round++) {
        struct slice seed = seeds_at(seeds, round % seeds->len);
        g_autofree uint8_t *changed = g_memdup2(seed.bytes, seed.size);
        for (unsigned left = 1 + g_rand_int(random) % 3; left > 0; left--)
            changed[g_rand_int(random) % seed.size] ^= (uint8_t)g_rand_int_range(random, 1, 256);
        taken += target((struct slice){changed, seed.size});
    }
    cr_assert(taken > 0 && taken < MUTATIONS, "%u were taken", taken);
}

Test(fuzz, codec)
{
    check_target(fuzz_codec, seed_codec);
}

Test(fuzz, message)
{
    check_target(fuzz_message, seed_message);
}

Test(fuzz, pgoutput)
{
    check_target(fuzz_pgoutput, seed_pgoutput);
}

Test(fuzz, wal)
{
    check_target(fuzz_wal, seed_wal);
}
