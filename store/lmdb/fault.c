#include "store/lmdb/fault.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>

/* Signal handlers belong to the process, so these cannot be anybody's own. */
static _Thread_local sigjmp_buf *way_out;
static struct sigaction earlier_for_bus;
static struct sigaction earlier_for_segment;

/* Any other fault comes again on the return, and goes where it would have gone. */
static void on_signal(int signal, siginfo_t *cause, void *context)
{
    (void)context;
    bool was_sent = cause->si_code <= 0;
    if (way_out != NULL && !was_sent)
        siglongjmp(*way_out, 1);
    sigaction(signal, signal == SIGBUS ? &earlier_for_bus : &earlier_for_segment, NULL);
    if (was_sent)
        raise(signal);
}

static void on_assertion(MDB_env *handle, const char *message)
{
    (void)handle, (void)message;
    if (way_out != NULL)
        siglongjmp(*way_out, 1);
}

static void install(void)
{
    const struct sigaction action = {.sa_sigaction = on_signal,
                                     .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};
    sigaction(SIGBUS, &action, &earlier_for_bus);
    sigaction(SIGSEGV, &action, &earlier_for_segment);
}

void fault_watch(MDB_env *handle)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);
    mdb_env_set_assert(handle, on_assertion);
}

bool fault_survive(void (*body)(void *context), void *context)
{
    sigjmp_buf here;
    sigjmp_buf *outer = way_out;
    if (sigsetjmp(here, 0) != 0) {
        way_out = outer;
        return false;
    }
    way_out = &here;
    body(context);
    way_out = outer;
    return true;
}
