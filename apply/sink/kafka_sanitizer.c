/* What TSan needs to run beside librdkafka. apply/CMakeLists.txt links it into every program. */
#ifdef __SANITIZE_THREAD__
#include <glib.h>
#include <pthread.h>
#include <threads.h>

/* librdkafka is not instrumented, so TSan would see its calls of memcpy and free, and none of the
 * locks and atomics between them. No code of ours runs on its threads. */
const char *__tsan_default_suppressions(void)
{
    return "called_from_lib:librdkafka.so\n";
}

struct start {
    thrd_start_t body;
    void *argument;
};

static void *run_body(void *context)
{
    struct start start = *(struct start *)context;
    g_free(context);
    return GINT_TO_POINTER(start.body(start.argument));
}

/* glibc's C11 threads go round pthread_create, and TSan crashes in a thread that it did not see
 * start. These take their place. */
int thrd_create(thrd_t *thread, thrd_start_t body, void *argument)
{
    struct start *start = g_new(struct start, 1);
    *start = (struct start){body, argument};
    if (pthread_create(thread, NULL, run_body, start) == 0)
        return thrd_success;
    g_free(start);
    return thrd_error;
}

int thrd_join(thrd_t thread, int *result)
{
    void *returned = NULL;
    if (pthread_join(thread, &returned) != 0)
        return thrd_error;
    if (result != NULL)
        *result = GPOINTER_TO_INT(returned);
    return thrd_success;
}

int thrd_detach(thrd_t thread)
{
    return pthread_detach(thread) == 0 ? thrd_success : thrd_error;
}
#endif
