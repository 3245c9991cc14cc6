#include "tests/support/test.h"
#include "tests/system/cases.h"

static const struct case_book book = {"rows.sql", "more_rows.sql", .at_least = 33};

Test(rows, first_share)
{
    cases_run_share(&book, 0);
}

Test(rows, second_share)
{
    cases_run_share(&book, 1);
}

Test(rows, third_share)
{
    cases_run_share(&book, 2);
}

Test(rows, fourth_share)
{
    cases_run_share(&book, 3);
}
