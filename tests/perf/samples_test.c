#include "perf/harness/samples.h"
#include "tests/support/test.h"

Test(samples, the_median_is_the_middle_or_between_the_two_in_the_middle)
{
    struct samples samples = {0};
    samples_add(&samples, 9);
    cr_assert_eq(samples_median(&samples), 9);
    samples_add(&samples, 1);
    cr_assert_eq(samples_median(&samples), 5);
    samples_add(&samples, 2);
    cr_assert_eq(samples_median(&samples), 2);
    cr_assert_eq(samples_highest(&samples), 9);
    cr_assert_eq(samples.values[0], 9, "the order of the rounds is kept");
}

Test(samples, a_percentile_is_the_value_of_the_nearest_rank)
{
    double values[200];
    for (unsigned index = 0; index < G_N_ELEMENTS(values); index++)
        values[index] = index * 77 % 200 + 1;
    cr_assert_eq(percentile_of(values, 200, 50), 100);
    cr_assert_eq(percentile_of(values, 200, 99), 198);
    cr_assert_eq(percentile_of(values, 200, 100), 200);
    cr_assert_eq(percentile_of(values, 101, 99), 100);
    cr_assert_eq(percentile_of(values, 10, 99), 10, "among few, the slowest is not rounded away");
    cr_assert_eq(percentile_of(values, 1, 1), 1);
}
