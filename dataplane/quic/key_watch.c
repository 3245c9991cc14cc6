#include "dataplane/quic/key_watch.h"

#include <glib.h>
#include <stdatomic.h>

#include "dataplane/base/log.h"
#include "dataplane/runtime/lookout.h"

/* What one look has found: keys, or else an error. */
struct sighting {
    struct keyring keys;
    struct error error;
};

struct key_watch {
    char *path;
    char *subject;
    struct sighting last;
    bool is_news; /* That has not been acted on. */
    struct lookout lookout;

    pthread_mutex_t lock;
    _Atomic uint64_t edition;
    struct keyring keys;
};

struct key_watch *key_watch_open(const char *path, const char *node, struct error *error)
{
    struct keyring keys;
    if (!keyring_load(path, &keys, error))
        return NULL;
    struct key_watch *watch = g_new(struct key_watch, 1);
    *watch = (struct key_watch){.path = g_strdup(path),
                                .subject = g_strconcat(node, " keys", NULL),
                                .last.keys = keys,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .edition = 1,
                                .keys = keys};
    return watch;
}

void key_watch_free(struct key_watch *watch)
{
    if (watch == NULL)
        return;
    lookout_stop(&watch->lookout);
    g_free(watch->path);
    g_free(watch->subject);
    explicit_bzero(watch, sizeof *watch);
    g_free(watch);
}

static void take_up(struct key_watch *watch, const struct sighting *found)
{
    if (found->error.kind != ERROR_NONE) {
        log_warning("keys_kept", watch->subject, "%s (the earlier keys stay in use)",
                    found->error.text);
        return;
    }
    pthread_mutex_lock(&watch->lock);
    watch->keys = found->keys;
    atomic_fetch_add(&watch->edition, 1);
    pthread_mutex_unlock(&watch->lock);
    log_info("keys_changed", watch->subject, "now uses the %s in %s",
             found->keys.count == 1 ? "one key" : "two keys", watch->path);
}

void key_watch_look(struct key_watch *watch)
{
    struct sighting found = {0};
    if (!keyring_load(watch->path, &found.keys, &found.error))
        found.keys = (struct keyring){0};
    bool is_steady = memcmp(&found.keys, &watch->last.keys, sizeof found.keys) == 0 &&
                     strcmp(found.error.text, watch->last.error.text) == 0;
    if (is_steady && watch->is_news)
        take_up(watch, &found);
    watch->is_news = !is_steady;
    watch->last = found;
}

static void look(void *watch)
{
    key_watch_look(watch);
}

void key_watch_start(struct key_watch *watch)
{
    lookout_start(&watch->lookout, "keys", look, watch);
}

bool key_watch_update(struct key_watch *watch, uint64_t *edition, struct keyring *keys)
{
    if (atomic_load(&watch->edition) == *edition)
        return false;
    pthread_mutex_lock(&watch->lock);
    *edition = atomic_load(&watch->edition);
    *keys = watch->keys;
    pthread_mutex_unlock(&watch->lock);
    return true;
}
