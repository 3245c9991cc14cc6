#include "perf/harness/process.h"

#include <glib.h>
#include <stdlib.h>
#include <time.h>

#include "tests/support/settings.h"

double process_seconds(pid_t pid)
{
    clockid_t clock = 0;
    struct timespec used;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
        test_abort("cannot read the processor time of process %d", pid);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static double megabytes(pid_t pid, const char *label)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/status", pid);
    g_autofree char *text = NULL;
    const char *line = g_file_get_contents(path, &text, NULL, NULL) ? strstr(text, label) : NULL;
    if (line == NULL)
        test_abort("process %d has ended", pid);
    return strtod(line + strlen(label), NULL) * 1024 / 1e6;
}

double process_resident_megabytes(pid_t pid)
{
    return megabytes(pid, "VmRSS:");
}

double process_heap_megabytes(pid_t pid)
{
    return megabytes(pid, "RssAnon:");
}
