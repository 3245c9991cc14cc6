#include "dataplane/runtime/health.h"

#include <glib.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "dataplane/base/log.h"

struct health {
    char *subject;
    char *retrying_code;
    char *stopped_code;
    atomic_bool troubled;
    pthread_mutex_t lock;
    struct error problem;
};

struct health *health_new(const char *part, const char *subject)
{
    struct health *health = g_new0(struct health, 1);
    health->subject = g_strdup(subject);
    health->retrying_code = g_strdelimit(g_strconcat(part, "_retrying", NULL), " ", '_');
    health->stopped_code = g_strdelimit(g_strconcat(part, "_stopped", NULL), " ", '_');
    pthread_mutex_init(&health->lock, NULL);
    return health;
}

void health_free(struct health *health)
{
    if (health == NULL)
        return;
    pthread_mutex_destroy(&health->lock);
    g_free(health->subject);
    g_free(health->retrying_code);
    g_free(health->stopped_code);
    g_free(health);
}

const char *health_subject(const struct health *health)
{
    return health->subject;
}

const char *health_code(const struct health *health, enum error_kind kind)
{
    return kind == ERROR_UNAVAILABLE ? health->retrying_code : health->stopped_code;
}

void health_set(struct health *health, const struct error *problem)
{
    pthread_mutex_lock(&health->lock);
    bool news = strcmp(health->problem.text, problem->text) != 0;
    health->problem = *problem;
    atomic_store(&health->troubled, true);
    pthread_mutex_unlock(&health->lock);
    if (news && problem->kind == ERROR_UNAVAILABLE)
        log_warning(health->retrying_code, health->subject, "%s (retrying)", problem->text);
    else if (news)
        log_error(health->stopped_code, health->subject, "%s", problem->text);
}

void health_clear(struct health *health)
{
    if (!atomic_load(&health->troubled))
        return;
    pthread_mutex_lock(&health->lock);
    health->problem = (struct error){0};
    atomic_store(&health->troubled, false);
    pthread_mutex_unlock(&health->lock);
    log_info("recovered", health->subject, "working again");
}

bool health_read(struct health *health, struct error *problem)
{
    pthread_mutex_lock(&health->lock);
    *problem = health->problem;
    pthread_mutex_unlock(&health->lock);
    return problem->kind != ERROR_NONE;
}
