#include "ctl/errand/errand.h"

#include "ctl/node/report.h"
#include "ctl/procedure/move.h"
#include "dataplane/base/clock.h"

#define ORDER_PATIENCE (30 * SECOND)
#define FIRST_ANSWER_PAUSE (500 * MICROSECOND)
#define ANSWER_PAUSE_LIMIT (5 * MILLISECOND)
#define ORDER_PAUSE (10 * MILLISECOND)

static const struct errand_kind *find_kind(const char *command, const char *verb)
{
    const struct errand_kind *const lists[] = {
        dial_errands,    queue_errands,    exception_errands,   skip_errands,      compare_errands,
        schema_errands,  log_errands,      reconfigure_errands, history_errands,   bundle_errands,
        realign_errands, snapshot_errands, post_errands,        switch_log_errands};
    for (size_t index = 0; index < G_N_ELEMENTS(lists); index++) {
        for (const struct errand_kind *kind = lists[index]; kind->command != NULL; kind++) {
            if (strcmp(kind->command, command) == 0 && strcmp(kind->verb, verb) == 0)
                return kind;
        }
    }
    return NULL;
}

static bool fail_for_key(const char *key, struct error *error)
{
    if (strchr(key, '=') != NULL)
        return fail(error, ERROR_USAGE,
                    "give the key and its value as two words, as `tailrace set queue_limit 4GB`");
    g_autoptr(GString) keys = g_string_new(NULL);
    for (const struct errand_kind *kind = dial_errands; kind->command != NULL; kind++) {
        if (strcmp(kind->command, "set") == 0 && kind->verb[0] != '\0')
            g_string_append_printf(keys, "%s%s", keys->len > 0 ? ", " : "", kind->verb);
    }
    return fail(error, ERROR_USAGE,
                "`set` has no key `%s`, but only %s; any other is changed in the file, with "
                "`tailrace reconfigure`",
                key, keys->str);
}

bool errand_parse(const char *command, const char *const *words, struct errand *errand,
                  struct error *error)
{
    const struct errand_kind *kind =
        words[0] != NULL && words[0][0] != '\0' ? find_kind(command, words[0]) : NULL;
    if (kind != NULL)
        words++;
    else
        kind = find_kind(command, "");
    unsigned count = g_strv_length((char **)words);
    if (kind != NULL && kind->verb[0] == '\0' && count > 0 && strcmp(command, "set") == 0)
        return fail_for_key(words[0], error);
    if (kind == NULL || count < kind->least_words || count > kind->most_words)
        return fail(error, ERROR_USAGE, "those are not arguments of `%s`", command);
    errand->kind = kind;
    for (unsigned index = 0; index < G_N_ELEMENTS(errand->words); index++) {
        errand->words[index] = index < count ? words[index] : "";
        if (!g_utf8_validate(errand->words[index], -1, NULL) ||
            strchr(errand->words[index], '\n') != NULL)
            return fail(error, ERROR_USAGE, "an argument must be UTF-8 text on one line");
    }
    return true;
}

static json_t *make_request(const struct errand *errand)
{
    g_autofree char *id = g_uuid_string_random();
    return json_pack("{ss ss ss ss ss so sI ss? sb sb sb}", "id", id, "command",
                     errand->kind->command, "verb", errand->kind->verb, "first", errand->words[0],
                     "second", errand->words[1], "after", report_position(errand->after), "limit",
                     (json_int_t)errand->limit, "subscription", errand->subscription, "all",
                     errand->all, "sql", errand->sql, "confirmed", errand->confirmed);
}

json_t *errand_deliver(struct node *node, const struct node_config *whom, json_t *request,
                       struct error *error)
{
    json_t *outcome = node_send_errand(node, whom, request);
    for (uint64_t pause = FIRST_ANSWER_PAUSE; outcome != NULL && json_object_size(outcome) == 0;
         pause = MIN(pause + FIRST_ANSWER_PAUSE, ANSWER_PAUSE_LIMIT)) {
        json_decref(outcome);
        outcome = halt_pause(node_site(node)->database.halt, pause)
                      ? node_send_errand(node, whom, request)
                      : NULL;
    }
    if (outcome == NULL)
        fail(error, ERROR_UNAVAILABLE, "node %s cannot be reached", whom->name);
    return outcome;
}

bool errand_send(struct node *node, const struct node_config *whom, const struct errand *errand,
                 struct error *error)
{
    json_auto_t *request = make_request(errand);
    json_auto_t *outcome = whom == node_site(node)->node
                               ? errand_serve(node, request)
                               : errand_deliver(node, whom, request, error);
    if (outcome == NULL)
        return false;
    json_array_extend(errand->items, json_object_get(outcome, "items"));
    return json_object_get(outcome, "error") == NULL ||
           fail(error, ERROR_OPERATOR, "node %s: %s", whom->name, member_text(outcome, "error"));
}

bool errand_check_matched(const json_t *items, struct error *error)
{
    const json_t *first = json_object_get(json_array_get(items, 0), "unmatched");
    for (size_t index = 0; index < json_array_size(first); index++) {
        const char *pattern = json_string_value(json_array_get(first, index));
        size_t count = 0;
        for (size_t item = 0; item < json_array_size(items); item++)
            count +=
                list_has_text(json_object_get(json_array_get(items, item), "unmatched"), pattern);
        if (count == json_array_size(items))
            return fail(error, ERROR_OPERATOR,
                        "no subscribed table matches %s; `tailrace status --json` lists them",
                        pattern);
    }
    return true;
}

bool errand_require_one_source(const struct errand *errand, const struct config *config,
                               struct error *error)
{
    unsigned sources = 0;
    for (unsigned index = 0; index < config->nodes->len; index++)
        sources += (config_roles(config, config->nodes->pdata[index]) & ROLE_SOURCE) != 0;
    return sources == 1 || errand->narrowed ||
           fail(error, ERROR_USAGE, "there are several sources; name one with -n");
}

json_t *errand_serve(void *node, const json_t *request)
{
    const struct errand errand = {
        .kind = find_kind(member_text(request, "command"), member_text(request, "verb")),
        .words = {member_text(request, "first"), member_text(request, "second")},
        .after = member_position(request, "after"),
        .limit = member_count(request, "limit"),
        .subscription = member_text(request, "subscription"),
        .all = member_flag(request, "all"),
        .sql = member_flag(request, "sql"),
        .confirmed = member_flag(request, "confirmed"),
        .site = node_site(node),
        .node = node,
        .items = json_array()};
    struct error error;
    bool done = errand.kind != NULL ? errand.kind->perform(&errand, &error)
                                    : fail(&error, ERROR_OPERATOR,
                                           "it does not know that command; " FIX_SAME_RELEASE);
    if (json_dumpb(errand.items, NULL, 0, JSON_COMPACT) > OUTCOME_SIZE_LIMIT) {
        json_array_clear(errand.items);
        done = fail(&error, ERROR_OPERATOR, "its answer is over %d MB; ask for less with --limit",
                    OUTCOME_SIZE_LIMIT >> 20);
    }
    return json_pack("{so ss*}", "items", errand.items, "error", done ? NULL : error.text);
}

/* One that is stranded may be gone for good, and has none until it has had some changes. */
static bool has_merged(const struct course *course, const char *node)
{
    const struct member *absentee = course_absentee(course);
    return absentee != NULL &&
           (strcmp(course->source, node) == 0 ||
            (strcmp(absentee->node, node) == 0 && absentee->entry == ENTRY_AS_IT_IS));
}

bool errand_concerns(const struct errand_kind *kind, const struct config *config,
                     const struct node_config *node)
{
    bool concerns = (config_roles(config, node) & kind->roles) != 0 ||
                    (kind->roles == ANY_ROLE && config->broker.queues->len > 0);
    for (unsigned index = 0; kind->of_merges && index < config->subscriptions->len; index++) {
        const struct subscription_config *subscription = config->subscriptions->pdata[index];
        concerns |= has_merged(&subscription->course, node->name);
    }
    return concerns;
}

bool errand_is_for(const struct errand *errand, const struct subscription_config *subscription)
{
    return subscription_has_target(subscription, errand->site->node) &&
           (errand->subscription[0] == '\0' ||
            subscription_answers_to(subscription, errand->subscription));
}

void errand_add(const struct errand *errand, json_t *item)
{
    json_t *named = json_pack("{ss}", "node", errand->site->node->name);
    json_object_update_new(named, item);
    json_array_append_new(errand->items, named);
}

GPtrArray *errand_dials(const struct errand *errand, struct error *error)
{
    return errand->node != NULL ? g_ptr_array_ref(node_host(errand->node)->dials)
                                : dials_load(errand->site, error);
}

json_t *errand_give_order(struct node *node, const struct node_config *target, json_t *order,
                          struct error *error)
{
    uint64_t deadline = clock_now() + ORDER_PATIENCE;
    do {
        json_auto_t *reply = node_order(node, target, order);
        if (reply == NULL) {
            fail(error, ERROR_UNAVAILABLE,
                 "node %s cannot be reached; start it, or choose another target with --to",
                 target->name);
            return NULL;
        }
        if (json_object_get(reply, "error") != NULL) {
            fail(error, ERROR_OPERATOR, "node %s: %s", target->name, member_text(reply, "error"));
            return NULL;
        }
        if (json_object_size(reply) > 0)
            return json_incref(reply);
    } while (clock_now() < deadline && halt_pause(node_site(node)->database.halt, ORDER_PAUSE));
    fail(error, ERROR_UNAVAILABLE, "node %s has not taken the order; `tailrace status` says why",
         target->name);
    return NULL;
}
