#include "dataplane/runtime/lookout.h"

#include "dataplane/base/clock.h"

#define LOOK_INTERVAL (500 * MILLISECOND)

static void *run(void *argument)
{
    const struct lookout *lookout = argument;
    while (halt_pause(lookout->halt, LOOK_INTERVAL))
        lookout->look(lookout->context);
    return NULL;
}

void lookout_start(struct lookout *lookout, const char *name, void (*look)(void *), void *context)
{
    *lookout = (struct lookout){look, context, halt_new(), {0}};
    thread_start(&lookout->thread, name, run, lookout);
}

void lookout_stop(struct lookout *lookout)
{
    if (lookout->halt == NULL)
        return;
    halt_raise(lookout->halt);
    thread_join(&lookout->thread);
    halt_free(lookout->halt);
    lookout->halt = NULL;
}
