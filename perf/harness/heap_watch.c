#include "perf/harness/heap_watch.h"

#include <glib.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "perf/harness/process.h"

enum {
    PAUSE_MICROSECONDS = 20000
};

struct heap_watch {
    GThread *thread;
    atomic_bool done;
    unsigned count;
    pid_t pids[HEAP_WATCH_LIMIT];
    double peaks[HEAP_WATCH_LIMIT];
};

static void *keep_watch(void *argument)
{
    struct heap_watch *watch = argument;
    do {
        g_usleep(PAUSE_MICROSECONDS);
        for (unsigned index = 0; index < watch->count; index++) {
            double heap = process_family_heap_megabytes(watch->pids[index]);
            watch->peaks[index] = MAX(watch->peaks[index], heap);
        }
    } while (!atomic_load(&watch->done));
    return NULL;
}

struct heap_watch *heap_watch_start(const pid_t *pids, unsigned count)
{
    g_assert(count <= HEAP_WATCH_LIMIT);
    struct heap_watch *watch = g_new0(struct heap_watch, 1);
    watch->count = count;
    memcpy(watch->pids, pids, count * sizeof *pids);
    watch->thread = g_thread_new("heap watch", keep_watch, watch);
    return watch;
}

void heap_watch_finish(struct heap_watch *watch, double *peaks)
{
    atomic_store(&watch->done, true);
    g_thread_join(watch->thread);
    memcpy(peaks, watch->peaks, watch->count * sizeof *peaks);
    g_free(watch);
}
