/* For printing an expression that is stored as a tree. One may be nested more deeply than our stack
 * allows, so what remains to be printed waits here. */
#pragma once

#include "dataplane/base/bytes.h"

struct task {
    const char *text; /* Static. If NULL, the task is the node at `place`. */
    size_t place;
    unsigned manner; /* The printer's own. */
};

/* Zeroed memory is empty. Release it with buffer_free(&tasks). */
struct agenda {
    struct buffer tasks;
    size_t fresh; /* Where those start that were added since the last was taken. */
};

static inline void agenda_add(struct agenda *agenda, struct task task)
{
    put_bytes(&agenda->tasks, &task, sizeof task);
}

static inline void agenda_add_text(struct agenda *agenda, const char *text)
{
    agenda_add(agenda, (struct task){.text = text});
}

/* The tasks added since the last call come first, in the order of their adding. */
static inline bool agenda_take(struct agenda *agenda, struct task *task)
{
    struct task *tasks = (struct task *)(void *)agenda->tasks.bytes;
    size_t count = agenda->tasks.size / sizeof *task;
    if (count == 0)
        return false;
    for (size_t low = agenda->fresh, high = count - 1; low < high; low++, high--) {
        struct task held = tasks[low];
        tasks[low] = tasks[high];
        tasks[high] = held;
    }
    *task = tasks[count - 1];
    agenda->tasks.size -= sizeof *task;
    agenda->fresh = count - 1;
    return true;
}
