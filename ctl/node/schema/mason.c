#include "ctl/node/schema/mason.h"

#include "apply/session.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/runtime/thread.h"

#define RETRY_PAUSE (500 * MILLISECOND)

enum {
    /* A smaller table is locked for less time than a gentle build takes to start. */
    LARGE_TABLE_SIZE = 4 << 20
};

struct mason {
    struct database database; /* With a halt of the run's own. */
    struct halt *halt;
    const struct progress_key *key;
    unsigned workers;
    const char *subject;
    struct waker *owner;
    struct thread thread;
    atomic_bool ended;

    pthread_mutex_t lock; /* For the rest. */
    GPtrArray *chores;    /* Those that are begun are NULL. */
    unsigned first;       /* None is left before this. */
    unsigned left;
    enum chore_kind kind;
    GHashTable *busy; /* The keys of the objects that are worked on. */
    bool is_held;
    json_t *failures;
};

struct mason *mason_new(const struct database *database, const struct progress_key *key,
                        unsigned workers, const char *subject, struct waker *owner)
{
    struct mason *mason = g_new(struct mason, 1);
    *mason = (struct mason){.database = *database,
                            .key = key,
                            .workers = workers,
                            .subject = subject,
                            .owner = owner,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .busy = g_hash_table_new(g_str_hash, g_str_equal)};
    return mason;
}

static json_t *finish(struct mason *mason)
{
    thread_join(&mason->thread);
    g_clear_pointer(&mason->halt, halt_free);
    pthread_mutex_lock(&mason->lock);
    for (unsigned index = 0; mason->chores != NULL && index < mason->chores->len; index++)
        g_clear_pointer(&mason->chores->pdata[index], chore_free);
    g_clear_pointer(&mason->chores, g_ptr_array_unref);
    mason->left = 0;
    pthread_mutex_unlock(&mason->lock);
    return g_steal_pointer(&mason->failures);
}

void mason_free(struct mason *mason)
{
    mason_cancel(mason, NULL);
    json_decref(finish(mason));
    g_hash_table_unref(mason->busy);
    g_free(mason);
}

/* ---- The workers ---- */

static struct pg *connect_worker(const struct mason *mason, struct error *error)
{
    g_autoptr(pg_handle) pg = pg_connect(&mason->database, PG_MODE_SQL, "build", error);
    /* A view is filled with its owner's rights, under that role's policies. What a crash takes back
     * is found missing, and built again. */
    bool ready = pg != NULL && session_become_replica(pg, error) &&
                 session_use_own_path(pg, false, error) &&
                 pg_run(pg, "SET row_security = on; SET synchronous_commit = off", NULL, error);
    return ready ? g_steal_pointer(&pg) : NULL;
}

static struct chore *take_chore(struct mason *mason)
{
    struct chore *taken = NULL;
    pthread_mutex_lock(&mason->lock);
    while (mason->first < mason->chores->len && mason->chores->pdata[mason->first] == NULL)
        mason->first++;
    for (unsigned index = mason->first;
         taken == NULL && !mason->is_held && index < mason->chores->len; index++) {
        const struct chore *chore = mason->chores->pdata[index];
        if (chore != NULL && chore->kind != mason->kind)
            break;
        if (chore != NULL && !g_hash_table_contains(mason->busy, chore->key))
            taken = g_steal_pointer(&mason->chores->pdata[index]);
    }
    if (taken != NULL)
        g_hash_table_add(mason->busy, taken->key);
    pthread_mutex_unlock(&mason->lock);
    return taken;
}

/* Readers go on through a concurrent refresh, if the view allows for one. */
static bool refresh_gently(struct pg *pg, const struct chore *chore)
{
    struct error ignored;
    g_autofree char *sql =
        g_strconcat("REFRESH MATERIALIZED VIEW CONCURRENTLY ", chore->name, NULL);
    return chore->kind == CHORE_REFRESH && chore->contents[0] != '\0' &&
           pg_run(pg, sql, NULL, &ignored);
}

static bool do_chore(const struct mason *mason, struct pg *pg, const struct chore *chore,
                     struct error *error)
{
    g_autofree char *size = chore->gentle != NULL
                                ? pg_value(pg, "SELECT pg_catalog.pg_relation_size($1)",
                                           PG_ARGUMENTS(chore->name), error)
                                : g_strdup("0");
    if (size == NULL)
        return false;
    bool is_large = g_ascii_strtoull(size, NULL, 10) > LARGE_TABLE_SIZE;
    char **statements = refresh_gently(pg, chore) ? NULL : is_large ? chore->gentle : chore->plain;
    if (is_large)
        log_info("index_building", mason->subject, "builds the %s %s",
                 fact_text(chore->note, "kind"), fact_text(chore->note, "name"));
    for (char **statement = statements; statement != NULL && *statement != NULL; statement++) {
        struct error ignored;
        if (pg_run(pg, *statement, NULL, error))
            continue;
        if (chore->kind == CHORE_INDEX)
            pg_run(pg, statements[0], NULL, &ignored);
        return false;
    }
    return chore->contents == NULL ||
           roster_store_contents(pg, mason->key, chore->key, chore->contents, error);
}

/* A failure after the schema has changed may be for a name that no longer holds. */
static void end_chore(struct mason *mason, struct chore *chore, const struct error *failure)
{
    pthread_mutex_lock(&mason->lock);
    g_hash_table_remove(mason->busy, chore->key);
    mason->left--;
    if (failure != NULL && failure->kind != ERROR_UNAVAILABLE && !mason->is_held) {
        json_object_set_new(chore->note, "reason",
                            json_sprintf("is not carried over: %s", failure->text));
        json_array_append(mason->failures, chore->note);
    }
    pthread_mutex_unlock(&mason->lock);
    chore_free(chore);
}

static void *work(void *argument)
{
    struct mason *mason = argument;
    struct pg *pg = NULL;
    for (struct chore *chore = NULL; (chore = take_chore(mason)) != NULL;) {
        struct error error;
        pg = pg != NULL ? pg : connect_worker(mason, &error);
        bool done = pg != NULL && do_chore(mason, pg, chore, &error);
        end_chore(mason, chore, done ? NULL : &error);
        if (!done && error.kind == ERROR_UNAVAILABLE) {
            halt_pause(mason->halt, RETRY_PAUSE);
            break;
        }
    }
    pg_close(pg);
    return NULL;
}

/* Foreign keys lock two tables, and views may be made of views, so those go one by one. */
static void *run(void *argument)
{
    struct mason *mason = argument;
    g_autofree struct thread *threads = g_new0(struct thread, mason->workers);
    for (enum chore_kind kind = 0; kind < CHORE_KIND_COUNT; kind++) {
        mason->kind = kind;
        for (unsigned index = 1; kind == CHORE_INDEX && index < mason->workers; index++)
            thread_start(&threads[index], "build", work, mason);
        work(mason);
        for (unsigned index = 1; index < mason->workers; index++)
            thread_join(&threads[index]);
    }
    atomic_store(&mason->ended, true);
    waker_wake(mason->owner);
    return NULL;
}

/* ---- The owner ---- */

static int compare_chores(const void *left, const void *right)
{
    return (int)(*(struct chore *const *)left)->kind - (int)(*(struct chore *const *)right)->kind;
}

void mason_start(struct mason *mason, GPtrArray *chores)
{
    g_ptr_array_set_free_func(chores, NULL);
    g_ptr_array_sort(chores, compare_chores);
    mason->database.halt = mason->halt = halt_new();
    mason->failures = json_array();
    pthread_mutex_lock(&mason->lock);
    mason->chores = chores;
    mason->first = 0;
    mason->left = chores->len;
    mason->is_held = false;
    pthread_mutex_unlock(&mason->lock);
    thread_start(&mason->thread, "build", run, mason);
}

bool mason_is_busy(const struct mason *mason)
{
    return mason->halt != NULL;
}

json_t *mason_collect(struct mason *mason)
{
    return atomic_exchange(&mason->ended, false) ? finish(mason) : NULL;
}

void mason_hold(struct mason *mason)
{
    pthread_mutex_lock(&mason->lock);
    mason->is_held = true;
    pthread_mutex_unlock(&mason->lock);
}

void mason_cancel(struct mason *mason, const char *key)
{
    pthread_mutex_lock(&mason->lock);
    mason->is_held = true;
    if (mason->halt != NULL && (key == NULL || g_hash_table_contains(mason->busy, key)))
        halt_raise(mason->halt);
    pthread_mutex_unlock(&mason->lock);
}

unsigned mason_count_left(struct mason *mason)
{
    pthread_mutex_lock(&mason->lock);
    unsigned left = mason->left;
    pthread_mutex_unlock(&mason->lock);
    return left;
}
