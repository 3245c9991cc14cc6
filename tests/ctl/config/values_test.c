#include "ctl/config/values.h"
#include "tests/support/test.h"

Test(values, a_size_is_shown_in_the_units_that_it_was_written_in)
{
    static const char *const sizes[][2] = {
        {"900kB", "900.0 kB"}, {"1536MB", "1.5 GB"}, {"32GB", "32.0 GB"}, {"2 TiB", "2.0 TB"}};
    for (size_t index = 0; index < G_N_ELEMENTS(sizes); index++) {
        uint64_t bytes = 0;
        struct error error;
        cr_assert(parse_small_size(sizes[index][0], &bytes, &error));
        g_autofree char *shown = size_rounded(bytes);
        cr_expect_str_eq(shown, sizes[index][1]);
    }
}
