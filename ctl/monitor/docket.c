#include "ctl/monitor/docket.h"

#include "ctl/errand/errand.h"
#include "ctl/node/report.h"
#include "dataplane/base/clock.h"
#include "dataplane/runtime/thread.h"

enum {
    EXCEPTION_LIMIT = 10,
    PATIENCE_SECONDS = 1
};

struct docket {
    struct node *node;
    struct thread thread;
    struct waker *waker;

    pthread_mutex_t lock;
    pthread_cond_t fetched;
    json_t *wanted; /* The targets to ask, as its keys; NULL if nobody waits. */
    json_t *items;
};

struct docket *docket_new(struct node *node)
{
    struct docket *docket = g_new(struct docket, 1);
    *docket = (struct docket){.node = node,
                              .waker = waker_new(),
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .fetched = PTHREAD_COND_INITIALIZER,
                              .items = json_array()};
    return docket;
}

/* A target whose database is away has none to show. */
static json_t *fetch(struct node *node, const json_t *targets)
{
    const GPtrArray *nodes = node_site(node)->config->nodes;
    struct error ignored;
    struct errand errand = {.limit = EXCEPTION_LIMIT, .subscription = "", .items = json_array()};
    errand_parse("exceptions", (const char *const[]){NULL}, &errand, &ignored);
    for (unsigned index = 0; index < nodes->len; index++) {
        const struct node_config *whom = nodes->pdata[index];
        if (json_object_get(targets, whom->name) != NULL)
            errand_send(node, whom, &errand, &ignored);
    }
    return errand.items;
}

static void *run(void *argument)
{
    struct docket *docket = argument;
    const struct halt *halt = node_site(docket->node)->database.halt;
    while (!halt_raised(halt)) {
        waker_arm(docket->waker);
        pthread_mutex_lock(&docket->lock);
        json_auto_t *targets = g_steal_pointer(&docket->wanted);
        pthread_mutex_unlock(&docket->lock);
        if (targets == NULL) {
            halt_sleep(halt, docket->waker, NEVER);
            continue;
        }
        json_t *items = fetch(docket->node, targets);
        pthread_mutex_lock(&docket->lock);
        json_decref(docket->items);
        docket->items = items;
        pthread_cond_broadcast(&docket->fetched);
        pthread_mutex_unlock(&docket->lock);
    }
    return NULL;
}

void docket_start(struct docket *docket)
{
    thread_start(&docket->thread, "docket", run, docket);
}

void docket_stop(struct docket *docket)
{
    thread_join(&docket->thread);
}

void docket_free(struct docket *docket)
{
    waker_free(docket->waker);
    json_decref(docket->wanted);
    json_decref(docket->items);
    g_free(docket);
}

json_t *docket_read(struct docket *docket, const json_t *status)
{
    json_auto_t *targets = json_object();
    size_t index = 0;
    json_t *flow = NULL;
    json_array_foreach(json_object_get(status, "subscriptions"), index, flow)
    {
        if (member_count(flow, "open_exceptions") > 0)
            json_object_set_new(targets, member_text(flow, "target"), json_true());
    }
    if (json_object_size(targets) == 0)
        return json_array();
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += PATIENCE_SECONDS;
    pthread_mutex_lock(&docket->lock);
    json_decref(docket->wanted);
    docket->wanted = g_steal_pointer(&targets);
    waker_wake(docket->waker);
    /* NOLINTNEXTLINE(bugprone-spuriously-wake-up-functions,cert-con36-c,cert-con54-cpp): the last
     * list will do. */
    pthread_cond_timedwait(&docket->fetched, &docket->lock, &deadline);
    json_t *items = json_deep_copy(docket->items);
    pthread_mutex_unlock(&docket->lock);
    return items;
}
