#include "dataplane/port/dpdk/guard.h"

#include <errno.h>
#include <pthread.h>
#include <rte_alarm.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

/* One for the process, as the interrupt thread is. Writers go first, or spinning ports could shut
 * that thread out. */
static pthread_rwlock_t guard = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static sem_t installed;
static _Thread_local bool is_interrupt_thread;
static _Thread_local bool controls_memif;

bool guard_try_share(void)
{
    return pthread_rwlock_tryrdlock(&guard) == 0;
}

void guard_take(void)
{
    pthread_rwlock_wrlock(&guard);
}

void guard_release(void)
{
    pthread_rwlock_unlock(&guard);
}

void guard_mark_thread(void)
{
    controls_memif = true;
}

/* Alarms run on the interrupt thread. */
static void mark_interrupt_thread(void *unused)
{
    (void)unused;
    guard_mark_thread();
    guard_take();
    is_interrupt_thread = true;
    sem_post(&installed);
}

bool guard_install(void)
{
    static bool done;
    if (!done && sem_init(&installed, 0, 0) == 0 &&
        rte_eal_alarm_set(1, mark_interrupt_thread, NULL) == 0)
        done = TEMP_FAILURE_RETRY(sem_wait(&installed)) == 0;
    return done;
}

static bool is_memif_socket(int descriptor)
{
    int type = 0;
    socklen_t size = sizeof type;
    return controls_memif && getsockopt(descriptor, SOL_SOCKET, SO_TYPE, &type, &size) == 0 &&
           type == SOCK_SEQPACKET;
}

/* The linker chooses these names. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
 */
int __real_epoll_wait(int set, struct epoll_event *events, int limit, int timeout);
ssize_t __real_sendmsg(int descriptor, const struct msghdr *message, int flags);
int __real_connect(int descriptor, const struct sockaddr *address, socklen_t size);

int __wrap_epoll_wait(int set, struct epoll_event *events, int limit, int timeout)
{
    if (!is_interrupt_thread)
        return __real_epoll_wait(set, events, limit, timeout);
    guard_release();
    __real_epoll_wait(set, events, limit, timeout);
    guard_take();
    /* Ask again: whoever held the guard may have closed a descriptor that was ready. */
    return __real_epoll_wait(set, events, limit, 0);
}

/* Told that all is well, the driver finds the hang-up at its next read, where it copes. */
ssize_t __wrap_sendmsg(int descriptor, const struct msghdr *message, int flags)
{
    if (!is_memif_socket(descriptor))
        return __real_sendmsg(descriptor, message, flags);
    ssize_t sent = __real_sendmsg(descriptor, message, flags | MSG_NOSIGNAL);
    if (sent < 0 && (errno == EPIPE || errno == ECONNRESET))
        return (ssize_t)message->msg_iov[0].iov_len;
    return sent;
}

int __wrap_connect(int descriptor, const struct sockaddr *address, socklen_t size)
{
    struct timeval patience = {.tv_usec = 100000};
    if (!is_memif_socket(descriptor))
        return __real_connect(descriptor, address, size);
    setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    guard_release();
    int outcome = __real_connect(descriptor, address, size);
    int code = errno;
    guard_take();
    errno = code;
    return outcome;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
 */
