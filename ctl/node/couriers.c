#include "ctl/node/couriers.h"

#include <glib.h>
#include <stdatomic.h>

#include "ctl/node/mailbox.h"
#include "dataplane/runtime/thread.h"

enum {
    COURIER_COUNT = 8
};

struct courier {
    struct couriers *couriers;
    struct thread thread;
    json_t *request;
    atomic_bool busy;
};

struct couriers {
    errand_runner run;
    void *context;
    struct mailbox *mailbox;
    struct courier all[COURIER_COUNT];
};

struct couriers *couriers_new(errand_runner run, void *context)
{
    struct couriers *couriers = g_new0(struct couriers, 1);
    couriers->run = run;
    couriers->context = context;
    couriers->mailbox = mailbox_new();
    return couriers;
}

static void *run_errand(void *argument)
{
    struct courier *courier = argument;
    const struct couriers *couriers = courier->couriers;
    mailbox_settle(couriers->mailbox, courier->request,
                   couriers->run(couriers->context, courier->request));
    json_decref(courier->request);
    atomic_store(&courier->busy, false);
    return NULL;
}

/* An errand for which none is free is started when it is next asked about. */
json_t *couriers_ask(struct couriers *couriers, const json_t *request)
{
    json_t *reply = mailbox_ask(couriers->mailbox, request);
    for (struct courier *courier = couriers->all; courier < couriers->all + COURIER_COUNT;
         courier++) {
        if (atomic_load(&courier->busy))
            continue;
        thread_join(&courier->thread);
        courier->couriers = couriers;
        courier->request = mailbox_take(couriers->mailbox);
        if (courier->request == NULL)
            break;
        atomic_store(&courier->busy, true);
        thread_start(&courier->thread, "errand", run_errand, courier);
    }
    return reply;
}

void couriers_free(struct couriers *couriers)
{
    if (couriers == NULL)
        return;
    for (size_t index = 0; index < COURIER_COUNT; index++)
        thread_join(&couriers->all[index].thread);
    mailbox_free(couriers->mailbox);
    g_free(couriers);
}
