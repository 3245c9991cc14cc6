#include "dataplane/port/resolver.h"

#include <glib.h>
#include <pthread.h>

#include "dataplane/base/clock.h"
#include "dataplane/runtime/thread.h"

#define REFRESH_SPAN SECOND

struct resolver {
    char *text;
    int family;
    struct thread thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool busy; /* A look-up is wanted or under way. */
    bool stopping;
    bool abandoned; /* The thread frees the resolver. */
    uint64_t answered_at;
    struct address_list known;
    unsigned turn;
    struct error error;
};

static void destroy(struct resolver *resolver)
{
    pthread_cond_destroy(&resolver->changed);
    pthread_mutex_destroy(&resolver->lock);
    g_free(resolver->text);
    g_free(resolver);
}

/* Called with the lock, which it lets go meanwhile. */
static void look_up(struct resolver *resolver)
{
    struct address_list list;
    struct error error = {0};
    pthread_mutex_unlock(&resolver->lock);
    bool found = address_resolve_all(resolver->text, resolver->family, &list, &error);
    pthread_mutex_lock(&resolver->lock);
    if (found)
        resolver->known = list;
    resolver->error = error;
    resolver->answered_at = clock_now();
    resolver->busy = false;
}

static void *run(void *argument)
{
    struct resolver *resolver = argument;
    pthread_mutex_lock(&resolver->lock);
    while (!resolver->stopping) {
        if (resolver->busy)
            look_up(resolver);
        else
            pthread_cond_wait(&resolver->changed, &resolver->lock);
    }
    bool abandoned = resolver->abandoned;
    pthread_mutex_unlock(&resolver->lock);
    if (abandoned)
        destroy(resolver);
    return NULL;
}

struct resolver *resolver_new(const char *text, int family, struct error *error)
{
    if (!address_check_family(text, family, error))
        return NULL;
    union address address = {0};
    bool numeric = address_parse(text, &address);
    struct resolver *resolver = g_new(struct resolver, 1);
    *resolver = (struct resolver){.text = g_strdup(text),
                                  .family = family,
                                  .busy = !numeric,
                                  .known = {numeric ? 1 : 0, {address}}};
    pthread_mutex_init(&resolver->lock, NULL);
    pthread_cond_init(&resolver->changed, NULL);
    if (!numeric)
        thread_start(&resolver->thread, "resolver", run, resolver);
    return resolver;
}

void resolver_free(struct resolver *resolver)
{
    if (resolver == NULL)
        return;
    pthread_mutex_lock(&resolver->lock);
    bool abandoned = resolver->busy;
    resolver->abandoned = abandoned;
    resolver->stopping = true;
    if (abandoned)
        pthread_detach(resolver->thread.handle);
    pthread_cond_signal(&resolver->changed);
    pthread_mutex_unlock(&resolver->lock);
    if (abandoned)
        return;
    thread_join(&resolver->thread);
    destroy(resolver);
}

bool resolver_read(struct resolver *resolver, union address *address, struct error *error)
{
    pthread_mutex_lock(&resolver->lock);
    if (resolver->thread.started && clock_now() - resolver->answered_at >= REFRESH_SPAN) {
        resolver->busy = true;
        pthread_cond_signal(&resolver->changed);
    }
    bool known = resolver->known.count > 0;
    if (known)
        *address = resolver->known.items[resolver->turn++ % resolver->known.count];
    else
        *error = resolver->error;
    pthread_mutex_unlock(&resolver->lock);
    return known;
}
