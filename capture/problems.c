#include "capture/problems.h"

#include <glib.h>

#include "dataplane/base/clock.h"

#define ABSENT_PAUSE (200 * MILLISECOND)
#define OPERATOR_PAUSE SECOND

void problems_start(struct problems *problems, const char *node)
{
    g_autofree char *subject = g_strconcat(node, " capture", NULL);
    *problems = (struct problems){.health = health_new("capture", subject)};
    pthread_mutex_init(&problems->lock, NULL);
}

void problems_end(struct problems *problems)
{
    pthread_mutex_destroy(&problems->lock);
    health_free(problems->health);
}

static const struct error *gravest(const struct problems *problems, enum problem_owner first)
{
    const struct error *found = &problems->errors[first];
    for (size_t owner = first + 1; owner < PROBLEM_OWNER_COUNT; owner++) {
        if (problems->errors[owner].kind > found->kind)
            found = &problems->errors[owner];
    }
    return found;
}

struct error problems_from(struct problems *problems, enum problem_owner first)
{
    pthread_mutex_lock(&problems->lock);
    struct error problem = *gravest(problems, first);
    pthread_mutex_unlock(&problems->lock);
    return problem;
}

void problems_set(struct problems *problems, enum problem_owner owner, const struct error *error)
{
    pthread_mutex_lock(&problems->lock);
    problems->errors[owner] = error != NULL ? *error : (struct error){0};
    const struct error *shown = gravest(problems, PROBLEM_OF_TABLES);
    if (shown->kind == ERROR_NONE)
        health_clear(problems->health);
    else
        health_set(problems->health, shown);
    pthread_mutex_unlock(&problems->lock);
}

uint64_t problem_pause(enum error_kind kind)
{
    return kind == ERROR_UNAVAILABLE ? ABSENT_PAUSE : OPERATOR_PAUSE;
}
