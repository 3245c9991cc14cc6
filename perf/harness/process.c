#include "perf/harness/process.h"

#include <glib.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "tests/support/settings.h"

/* For g_free. NULL if the process has ended, and then the figures below are 0. */
static char *read_entry(pid_t pid, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task/%d/%s", pid, pid, name);
    char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? text : NULL;
}

static double seconds_of(pid_t pid)
{
    clockid_t clock = 0;
    struct timespec used;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
        return 0;
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static double megabytes_of(pid_t pid, const char *label)
{
    g_autofree char *text = read_entry(pid, "status");
    const char *line = text != NULL ? strstr(text, label) : NULL;
    return line != NULL ? strtod(line + strlen(label), NULL) * 1024 / 1e6 : 0;
}

static double heap_of(pid_t pid)
{
    return megabytes_of(pid, "RssAnon:");
}

static double required(pid_t pid, double figure)
{
    if (figure <= 0)
        test_abort("process %d has ended", pid);
    return figure;
}

static double sum_of_children(pid_t pid, double (*measure)(pid_t))
{
    g_autofree char *text = read_entry(pid, "children");
    if (text == NULL)
        test_abort("cannot list the children of process %d", pid);
    double sum = 0;
    char *at = text;
    for (long child; (child = strtol(at, &at, 10)) > 0;)
        sum += measure((pid_t)child);
    return sum;
}

static double seconds_of_ended_children(pid_t pid)
{
    /* Counted from the bracket that ends the name, which may hold spaces. */
    enum {
        USER_TICKS = 14,
        SYSTEM_TICKS = 15
    };
    g_autofree char *path = g_strdup_printf("/proc/%d/stat", pid);
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL))
        test_abort("process %d has ended", pid);
    g_auto(GStrv) fields = g_strsplit(strrchr(text, ')'), " ", -1);
    return (strtod(fields[USER_TICKS], NULL) + strtod(fields[SYSTEM_TICKS], NULL)) /
           (double)sysconf(_SC_CLK_TCK);
}

double process_seconds(pid_t pid)
{
    return required(pid, seconds_of(pid));
}

double process_family_seconds(pid_t pid)
{
    return process_seconds(pid) + sum_of_children(pid, seconds_of) + seconds_of_ended_children(pid);
}

double process_resident_megabytes(pid_t pid)
{
    return required(pid, megabytes_of(pid, "VmRSS:"));
}

double process_peak_megabytes(pid_t pid)
{
    return required(pid, megabytes_of(pid, "VmHWM:"));
}

double process_family_heap_megabytes(pid_t pid)
{
    return required(pid, heap_of(pid)) + sum_of_children(pid, heap_of);
}
