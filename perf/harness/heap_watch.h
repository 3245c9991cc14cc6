/* Finds the peak heap of a few processes, each with its children, by looking every 20 ms. */
#pragma once

#include <sys/types.h>

enum {
    HEAP_WATCH_LIMIT = 4
};

struct heap_watch;

/* They must go on running until the watch is finished. */
struct heap_watch *heap_watch_start(const pid_t *pids, unsigned count);

/* Gives each one's peak in megabytes, and frees the watch. */
void heap_watch_finish(struct heap_watch *watch, double *peaks);
