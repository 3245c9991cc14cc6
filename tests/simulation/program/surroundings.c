/* The clock, the randomness and the log that the product gets here, in place of the real ones. */
#include <gnutls/crypto.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xxhash.h>

#include "dataplane/base/log.h"
#include "tests/simulation/program/world.h"

#define WALL_OFFSET (UINT64_C(1800000000) * SECOND)

struct world world;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the library's are reserved.
int clock_gettime(clockid_t clock, struct timespec *time)
{
    if (world.network == NULL)
        return (int)syscall(SYS_clock_gettime, clock, time);
    uint64_t now = world_now() + (clock == CLOCK_REALTIME ? WALL_OFFSET : 0);
    *time = (struct timespec){(time_t)(now / SECOND), (long)(now % SECOND)};
    return 0;
}

/* Apart from the world's own numbers, which must not depend on what the library does only once. */
int gnutls_rnd(gnutls_rnd_level_t level, void *data, size_t len)
{
    static uint64_t count;
    static uint64_t last_trace;
    count = world.trace == last_trace ? count : 0;
    last_trace = world.trace;
    for (size_t index = 0; index < len; index++, count++)
        ((uint8_t *)data)[index] = (uint8_t)XXH3_64bits_withSeed(&count, sizeof count, world.trace);
    (void)level;
    return 0;
}

static void say(const char *subject, const char *format, va_list arguments)
{
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    fprintf(stderr, "%12.6f %s%s%s\n", (double)world_now() / (double)SECOND, subject,
            subject[0] != '\0' ? ": " : "", text);
}

void log_line(enum log_level level, const char *code, const char *subject, const char *format, ...)
{
    (void)level;
    (void)code;
    va_list arguments;
    va_start(arguments, format);
    if (world.verbose)
        say(subject, format, arguments);
    va_end(arguments);
}

void world_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    world.trace = XXH3_64bits_withSeed(format, strlen(format), world.trace + world_now());
    if (world.verbose)
        say("", format, arguments);
    va_end(arguments);
}

void world_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say("BROKEN PROMISE", format, arguments);
    va_end(arguments);
    _exit(EXIT_FAILURE);
}
