/* Reaching the nodes. */
#include <signal.h>

#include "ctl/conduct/parts.h"
#include "ctl/config/courses.h"
#include "ctl/monitor/grid.h"
#include "ctl/node/report.h"
#include "ctl/socket/socket.h"

#define FIRST_PAUSE (2 * MILLISECOND)
#define PAUSE_LIMIT (250 * MILLISECOND)
#define FIRST_WORD_SPAN (3 * SECOND)
#define WORD_SPAN (10 * SECOND)
/* For nodes that are starting again, as a move makes them. */
#define GATHERING_PATIENCE (2 * SECOND)

static const char *find_data_dir(const struct config *config, const char *node, struct error *error)
{
    const char *found = socket_find_way(config, node);
    if (found == NULL)
        fail(error, ERROR_UNAVAILABLE,
             "no node of %s answers on this machine; start one, and run this as its user",
             config->path);
    return found;
}

json_t *envoy_command(const struct conductor *conductor, const char *line, struct error *error)
{
    const char *node = conductor->legs->len > 0 ? leg_at(conductor, 0)->course.move.heir : "";
    const char *data_dir = find_data_dir(conductor->config, node, error);
    return data_dir != NULL ? socket_request(data_dir, line, NEVER, error) : NULL;
}

/* Only a merge or a set-up takes long, so a node that is frozen is given up with the step. */
static json_t *ask_by(const struct conductor *conductor, const struct request *request,
                      uint64_t deadline, struct error *error)
{
    json_auto_t *whole = json_pack("{ss ss ss}", "duty", request->duty, "node", request->node,
                                   "subscription", request->subscription);
    json_object_update(whole, (json_t *)request->more);
    g_autofree char *line = json_dumps(whole, JSON_COMPACT);
    const char *data_dir = find_data_dir(conductor->config, request->node, error);
    json_auto_t *outcome =
        data_dir != NULL ? socket_request(data_dir, line, deadline, error) : NULL;
    if (outcome == NULL || json_object_get(outcome, "done") != NULL)
        return json_incref(outcome);
    fail(error, member_flag(outcome, "passes") ? ERROR_UNAVAILABLE : ERROR_OPERATOR, "%s",
         member_text(outcome, "error"));
    return NULL;
}

json_t *envoy_ask(const struct conductor *conductor, const struct request *request,
                  struct error *error)
{
    return ask_by(conductor, request, NEVER, error);
}

static sigset_t stop_signals(void)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGHUP);
    return stops;
}

void envoy_defer_signals(bool defers)
{
    const sigset_t stops = stop_signals();
    pthread_sigmask(defers ? SIG_BLOCK : SIG_UNBLOCK, &stops, NULL);
}

bool envoy_is_interrupted(void)
{
    const sigset_t stops = stop_signals();
    return sigtimedwait(&stops, NULL, &(struct timespec){0}) > 0;
}

bool envoy_waits(struct patience *patience, uint64_t deadline, struct error *error)
{
    uint64_t now = clock_now();
    patience->start = patience->start != 0 ? patience->start : now;
    if (error->kind != ERROR_UNAVAILABLE)
        return false;
    if (envoy_is_interrupted())
        return fail_within(error, "interrupted");
    if (now >= deadline)
        return fail_within(error, "timed out");
    if (now - patience->start >= FIRST_WORD_SPAN &&
        (patience->spoke_at == 0 || now - patience->spoke_at >= WORD_SPAN)) {
        fprintf(stderr, "        waiting: %s\n", error->text);
        patience->spoke_at = now;
    }
    return halt_pause(NULL, CLAMP((now - patience->start) / 10, FIRST_PAUSE, PAUSE_LIMIT));
}

json_t *envoy_insist(const struct conductor *conductor, const struct request *request,
                     uint64_t deadline, struct error *error)
{
    struct patience patience = {0};
    json_t *outcome = NULL;
    do
        outcome =
            ask_by(conductor, request,
                   deadline != NEVER ? MAX(deadline, clock_now()) + 3 * SECOND : NEVER, error);
    while (outcome == NULL && envoy_waits(&patience, deadline, error));
    return outcome;
}

bool envoy_store(const struct conductor *conductor, const struct leg *leg, const char *node,
                 uint64_t deadline, struct error *error)
{
    json_auto_t *more = json_pack("{so}", "course", course_encode(&leg->course));
    json_auto_t *outcome =
        envoy_insist(conductor, &(struct request){node, leg->subscription->name, "store", more},
                     deadline, error);
    return outcome != NULL;
}

void conductor_warn(const struct conductor *conductor, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *shown = printable_vprintf(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Warning: %s\n", shown);
    json_array_append_new(json_object_get(conductor->report, "warnings"), json_string(shown));
}

/* ---- Gathering ---- */

/* Returns how many have answered. */
static unsigned ask_for_courses(struct conductor *conductor, json_t *courses, struct error *error)
{
    const struct config *config = conductor->config;
    if (config->subscriptions->len == 0) {
        fail(error, ERROR_USAGE, "%s has no [subscription], and so no writes to move",
             config->path);
        return 0;
    }
    const struct subscription_config *any = config->subscriptions->pdata[0];
    g_hash_table_remove_all(conductor->absent);
    for (unsigned index = 0; index < config->nodes->len; index++) {
        const char *node = ((const struct node_config *)config->nodes->pdata[index])->name;
        json_auto_t *outcome =
            ask_by(conductor, &(struct request){node, any->name, "courses", NULL},
                   clock_now() + 2 * GATHERING_PATIENCE, error);
        if (outcome == NULL)
            g_hash_table_add(conductor->absent, g_strdup(node));
        courses_merge(courses, json_object_get(outcome, "courses"));
    }
    return config->nodes->len - g_hash_table_size(conductor->absent);
}

bool conductor_gather(struct conductor *conductor, const struct config *config, struct error *error)
{
    json_auto_t *courses = config_courses(config);
    struct config *own = config_with_courses(config, courses, error);
    conductor_clear(conductor);
    conductor->config = own;
    conductor->absent = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    conductor->legs = g_array_new(FALSE, FALSE, sizeof(struct leg));
    if (own == NULL)
        return false;
    unsigned count = 0;
    uint64_t deadline = clock_now() + GATHERING_PATIENCE;
    do
        count = ask_for_courses(conductor, courses, error);
    while (count < own->nodes->len && clock_now() < deadline && halt_pause(NULL, 10 * FIRST_PAUSE));
    conductor->config = count > 0 ? config_with_courses(own, courses, error) : NULL;
    config_free(own);
    return conductor->config != NULL;
}

void conductor_clear(struct conductor *conductor)
{
    g_clear_pointer(&conductor->config, config_free);
    g_clear_pointer(&conductor->absent, g_hash_table_unref);
    g_clear_pointer(&conductor->legs, g_array_unref);
}
