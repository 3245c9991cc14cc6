/* Compiled into every Criterion program. */
#include <criterion/criterion.h>
#include <criterion/hooks.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/settings.h"

/* Criterion ignores the exit status of a test that has reported success, so a leak, an overflow or
 * a race would pass unless the sanitizer aborts. */
#define SANITIZER_OPTIONS "abort_on_error=1:halt_on_error=1"
#define UNDEFINED_OPTIONS SANITIZER_OPTIONS ":print_stacktrace=1"

/* NOLINTBEGIN(bugprone-reserved-identifier): the sanitizers look for these names. */
const char *__asan_default_options(void)
{
    return SANITIZER_OPTIONS;
}

const char *__ubsan_default_options(void)
{
    return UNDEFINED_OPTIONS;
}

const char *__tsan_default_options(void)
{
    /* Criterion has threads of its own, and a test may fork a child with threads to kill it. */
    return SANITIZER_OPTIONS ":die_after_fork=0";
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* Each test is a fresh execution of this program, so it sees these, as do its children. GLib's own
 * allocator would hide leaks from ASan and its locks from TSan. */
__attribute__((constructor)) static void set_environment(void)
{
    setenv("G_SLICE", "always-malloc", true);
    setenv("ASAN_OPTIONS", SANITIZER_OPTIONS, false);
    setenv("UBSAN_OPTIONS", UNDEFINED_OPTIONS, false);
    setenv("TSAN_OPTIONS", SANITIZER_OPTIONS, false);
    /* It would lead the commands that a test runs to the user's own cluster. */
    unsetenv("TAILRACE_CONFIG");
}

#if defined(__SANITIZE_THREAD__) && defined(__x86_64__)
/* Criterion maps an arena at 0x200000000000 + (rand_r() << 24), which is mostly TSan's own memory.
 * This steers it to 0x550000000000 and up, which TSan leaves to the program. */
int rand_r(unsigned *seed)
{
    return 0x350000 + (int)((*seed)++ % 0x1000);
}
#endif

ReportHook(POST_ALL)(struct criterion_global_stats *statistics)
{
    if (statistics->tests_failed > 0)
        fprintf(stderr, "To repeat this run, set TAILRACE_TEST_SEED=%u\n", test_seed());
}
