#include "ctl/node/latency.h"
#include "ctl/node/offset.h"
#include "ctl/node/trail.h"
#include "tests/support/test.h"

Test(clocks, the_surest_offset_is_kept_until_a_clock_is_set)
{
    struct offset offset = {0};
    offset_improve(&offset, offset_measure(100000000, 100000900, 100001000));
    cr_assert_eq(offset_correction(offset), 0);
    offset_improve(&offset, offset_measure(101000000, 101000350, 101000100));
    offset_improve(&offset, offset_measure(102000000, 102000900, 102001000));
    cr_assert_eq(offset_correction(offset), 300);
    offset_improve(&offset, offset_measure(103000000, 93000500, 103001000));
    cr_assert_eq(offset_correction(offset), -10000000);
}

Test(clocks, a_long_trail_keeps_its_start_and_never_overstates_an_age)
{
    static struct trail trail;
    for (uint64_t second = 1; second <= 100000; second++)
        trail_add(&trail, 10 * second, second);
    cr_assert_eq(trail_passed_at(&trail, 9), 1);
    cr_assert_geq(trail_passed_at(&trail, 500000), 50001);
    cr_assert_eq(trail_passed_at(&trail, 999995), 100000);
    cr_assert_eq(trail_passed_at(&trail, 1000000), 0);
}

Test(clocks, a_quantile_lies_in_its_bucket)
{
    static struct latencies latencies;
    histogram_add(&latencies.of[LATENCY_APPLY], -5, 50);
    histogram_add(&latencies.of[LATENCY_APPLY], 2000, 50);
    json_auto_t *report = json_pack("{so}", "latencies", latencies_report(&latencies));
    struct spread spread = spread_between(NULL, report, LATENCY_APPLY);
    cr_assert_float_eq(spread_mean(&spread), 0.001, 1e-9);
    cr_assert_float_eq(spread_quantile(&spread, 0.5), 0.0001, 1e-9);
    cr_assert_float_eq(spread_quantile(&spread, 0.75), 0.00175, 1e-9);
}
