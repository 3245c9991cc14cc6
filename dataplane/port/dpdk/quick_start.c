/* Takes two delays out of the EAL's start, which would otherwise be most of a node's. The linker
 * sends the EAL's own calls of these functions here. */
#include <rte_cycles.h>

#include "dataplane/base/clock.h"

/* The two clocks are read within a microsecond of each other, so this is right to a thousandth. */
#define CALIBRATION_SPAN (2 * MILLISECOND)

enum {
    READING_TRIES = 16
};

struct reading {
    uint64_t time;
    uint64_t cycles;
};

/* The tightest of several tries, since the thread may be preempted in any one. */
static struct reading read_both_clocks(void)
{
    struct reading best = {0};
    uint64_t least_gap = NEVER;
    for (int count = 0; count < READING_TRIES; count++) {
        uint64_t before = clock_now();
        uint64_t cycles = rte_rdtsc_precise();
        uint64_t gap = clock_now() - before;
        if (gap < least_gap) {
            least_gap = gap;
            best = (struct reading){before + gap / 2, cycles};
        }
    }
    return best;
}

/* The linker chooses these names. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
 */
int eal_cpu_detected(unsigned core);
unsigned __real_eal_cpu_socket_id(unsigned core);

/* Where the processor does not state its frequency, as in most virtual machines, the EAL would
 * count its cycles for 100 ms. */
uint64_t __wrap_get_tsc_freq(void)
{
    struct reading first = read_both_clocks();
    struct reading last;
    do {
        nanosleep(&(struct timespec){.tv_nsec = CALIBRATION_SPAN}, NULL);
        last = read_both_clocks();
    } while (last.time - first.time < CALIBRATION_SPAN);
    return (uint64_t)((double)(last.cycles - first.cycles) * (double)SECOND /
                      (double)(last.time - first.time));
}

/* It would search every possible NUMA node for each core that does not exist, and then answer 0. */
unsigned __wrap_eal_cpu_socket_id(unsigned core)
{
    return eal_cpu_detected(core) != 0 ? __real_eal_cpu_socket_id(core) : 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
 */
