#include "store/broker/rules.h"

/* A right to a queue is also one to its own dead letters. */
bool grants_cover(char *const *patterns, const char *name)
{
    g_autofree char *plain = g_str_has_suffix(name, DEAD_LETTER_SUFFIX)
                                 ? g_strndup(name, strlen(name) - strlen(DEAD_LETTER_SUFFIX))
                                 : NULL;
    for (; patterns != NULL && *patterns != NULL; patterns++) {
        if (g_pattern_match_simple(*patterns, name) ||
            (plain != NULL && g_pattern_match_simple(*patterns, plain)))
            return true;
    }
    return false;
}

void grants_clear(struct grants *grants)
{
    g_strfreev(grants->commands);
    g_strfreev(grants->puts);
    g_strfreev(grants->gets);
    *grants = (struct grants){0};
}

static void clear_host(void *host)
{
    g_free(((struct host_rules *)host)->node);
}

static void free_queue(void *item)
{
    struct queue_rules *queue = item;
    g_free(queue->name);
    g_array_unref(queue->hosts);
    g_free(queue->dead_letter);
    g_free(queue->trigger);
    g_free(queue);
}

static void free_topic(void *item)
{
    struct topic_rules *topic = item;
    g_free(topic->name);
    g_strfreev(topic->subscribers);
    g_strfreev(topic->publishers);
    g_free(topic);
}

struct broker_rules broker_rules_new(void)
{
    return (struct broker_rules){g_ptr_array_new_with_free_func(free_queue),
                                 g_ptr_array_new_with_free_func(free_topic)};
}

void broker_rules_clear(struct broker_rules *rules)
{
    g_ptr_array_unref(rules->queues);
    g_ptr_array_unref(rules->topics);
}

struct queue_rules *rules_add_queue(struct broker_rules *rules, const char *name)
{
    struct queue_rules *queue = g_new0(struct queue_rules, 1);
    queue->name = g_ascii_strdown(name, -1);
    queue->hosts = g_array_new(FALSE, FALSE, sizeof(struct host_rules));
    g_array_set_clear_func(queue->hosts, clear_host);
    g_ptr_array_add(rules->queues, queue);
    return queue;
}

/* Either kind begins with its name. */
static const void *find_named(const GPtrArray *all, const char *name)
{
    for (unsigned index = 0; index < all->len; index++) {
        if (g_ascii_strcasecmp(*(char **)all->pdata[index], name) == 0)
            return all->pdata[index];
    }
    return NULL;
}

const struct queue_rules *rules_find_queue(const struct broker_rules *rules, const char *name)
{
    return find_named(rules->queues, name);
}

const struct topic_rules *rules_find_topic(const struct broker_rules *rules, const char *name)
{
    return find_named(rules->topics, name);
}

struct host_rules *rules_find_host(const struct queue_rules *queue, const char *node)
{
    for (unsigned index = 0; index < queue->hosts->len; index++) {
        struct host_rules *host = &g_array_index(queue->hosts, struct host_rules, index);
        if (g_ascii_strcasecmp(host->node, node) == 0)
            return host;
    }
    return NULL;
}
