/* What the environment says about a run of tests or benchmarks, and how the support code gives up.
 * Nothing in tests/support returns an error: it says why on standard error, and aborts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Fixed, unless TAILRACE_TEST_SEED gives another. A failed run prints it. */
uint32_t test_seed(void);

/* TAILRACE_TEST_FULL=1: run the whole matrix, and not a seeded sample. */
bool test_full(void);

/* TAILRACE_TEST_LIGHT=1: the build is slow, as under a sanitizer, so shrink heavy workloads. */
bool test_light(void);

/* CI=true: nothing may be skipped. */
bool test_in_ci(void);

/* How long to wait for something that should happen. Only a failing test waits it out. */
enum {
    TEST_PATIENCE_SECONDS = 60
};

_Noreturn void test_abort(const char *format, ...) __attribute__((format(printf, 1, 2)));
