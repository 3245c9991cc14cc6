/* Named threads. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Zeroed memory is a thread that was never started. */
struct thread {
    pthread_t handle;
    bool started;
};

/* `name` shows in `top -H`, cut to 15 bytes. Signals stay with the main thread. */
void thread_start(struct thread *thread, const char *name, void *(*body)(void *), void *argument);

/* Does nothing unless the thread was started. */
void thread_join(struct thread *thread);
