#include "dataplane/runtime/thread.h"

#include <glib.h>
#include <signal.h>

void thread_start(struct thread *thread, const char *name, void *(*body)(void *), void *argument)
{
    sigset_t blocked;
    sigset_t previous;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    int code = pthread_create(&thread->handle, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (code != 0)
        g_error("cannot start a thread: %s; raise ulimit -u", strerror(code));
    char short_name[16];
    g_strlcpy(short_name, name, sizeof short_name);
    pthread_setname_np(thread->handle, short_name);
    thread->started = true;
}

void thread_join(struct thread *thread)
{
    if (thread->started)
        pthread_join(thread->handle, NULL);
    thread->started = false;
}
