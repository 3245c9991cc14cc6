#include "tests/support/settings.h"

#include <glib.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    DEFAULT_SEED = 1
};

static bool variable_is(const char *name, const char *value)
{
    return g_strcmp0(getenv(name), value) == 0;
}

uint32_t test_seed(void)
{
    const char *text = getenv("TAILRACE_TEST_SEED");
    guint64 seed = DEFAULT_SEED;
    if (text != NULL && !g_ascii_string_to_unsigned(text, 10, 0, UINT32_MAX, &seed, NULL)) {
        fprintf(stderr, "TAILRACE_TEST_SEED must be a number from 0 to %u\n", UINT32_MAX);
        abort();
    }
    return (uint32_t)seed;
}

bool test_full(void)
{
    return variable_is("TAILRACE_TEST_FULL", "1");
}

bool test_light(void)
{
    return variable_is("TAILRACE_TEST_LIGHT", "1");
}

bool test_in_ci(void)
{
    return variable_is("CI", "true");
}

void test_abort(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    fprintf(stderr, "test aborted (seed %u): %s\n", test_seed(), text);
    g_free(text);
    abort();
}
