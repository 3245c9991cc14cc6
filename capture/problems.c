#include "capture/problems.h"

#include <glib.h>

void problems_start(struct problems *problems, const char *node)
{
    g_autofree char *subject = g_strconcat(node, " capture", NULL);
    *problems = (struct problems){.health = health_new(subject)};
    pthread_mutex_init(&problems->lock, NULL);
}

void problems_end(struct problems *problems)
{
    pthread_mutex_destroy(&problems->lock);
    health_free(problems->health);
}

void problems_set(struct problems *problems, enum problem_owner owner, const struct error *error)
{
    pthread_mutex_lock(&problems->lock);
    problems->errors[owner] = error != NULL ? *error : (struct error){0};
    const struct error *shown = &problems->errors[PROBLEM_OF_STAGE];
    if (shown->kind == ERROR_NONE)
        shown = &problems->errors[PROBLEM_OF_KEEPER];
    if (shown->kind == ERROR_NONE)
        health_clear(problems->health);
    else
        health_set(problems->health, shown);
    pthread_mutex_unlock(&problems->lock);
}
