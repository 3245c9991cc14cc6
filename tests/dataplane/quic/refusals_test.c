#include "dataplane/quic/refusals.h"

#include "dataplane/base/clock.h"
#include "tests/dataplane/quic/papers.h"
#include "tests/support/test.h"

Test(refusals, a_flood_fills_no_log_and_is_counted)
{
    struct refusals refusals = {0};
    union address from;
    struct error cause;
    cr_assert(address_parse("[2001:db8::1]:7400", &from));
    log_keep();
    for (unsigned count = 0; count < 1000; count++) {
        fail(&cause, ERROR_OPERATOR, "cause %u", count / 2);
        refusals_log(&refusals, "east", &from, &cause, SECOND + count * MILLISECOND);
    }
    cr_assert_eq(log_count("link_refused: refused [2001:db8::1]:7400: cause"), REFUSALS_A_MINUTE);
    cr_assert_eq(log_count("cause 0\n"), 1);
    refusals_log(&refusals, "east", &from, &cause, 62 * SECOND);
    cr_assert_eq(log_count("cause 499 (984 other refusals were not logged)"), 1);
}
