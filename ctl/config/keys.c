#include "ctl/config/keys.h"

#include <glib.h>
#include <string.h>

#include "ctl/config/nearest.h"

const char *const section_kind_names[] = {"cluster", "node",         "mirror",      "queue",
                                          "topic",   "subscription", "publication", "table",
                                          "alerts",  "hooks",        "access"};

static const struct key_rule key_rules[] = {
    {SECTION_CLUSTER, "name", NULL},
    {SECTION_CLUSTER, "key_file", NULL},
    {SECTION_CLUSTER, "authority", NULL},
    {SECTION_CLUSTER, "revoked", NULL},
    {SECTION_CLUSTER, "transport", "udp, tcp"},
    {SECTION_CLUSTER, "log_level", "debug, info, warning, error"},
    {SECTION_CLUSTER, "log_format", "text, json"},
    {SECTION_CLUSTER, "heartbeat", NULL},
    {SECTION_CLUSTER, "monitor_interval", NULL},
    {SECTION_CLUSTER, "monitor_retention", NULL},
    {SECTION_CLUSTER, "etcd", NULL},
    {SECTION_CLUSTER, "etcd_ca", NULL},
    {SECTION_CLUSTER, "etcd_certificate", NULL},
    {SECTION_CLUSTER, "etcd_key", NULL},
    {SECTION_NODE, "database", NULL},
    {SECTION_NODE, "data_dir", NULL},
    {SECTION_NODE, "address", NULL},
    {SECTION_NODE, "listen", NULL},
    {SECTION_NODE, "device", NULL},
    {SECTION_NODE, "gateway", NULL},
    {SECTION_NODE, "netmask", NULL},
    {SECTION_NODE, "compression", "none, lz4, zstd"},
    {SECTION_NODE, "cores", NULL},
    {SECTION_NODE, "queue_limit", NULL},
    {SECTION_NODE, "retain", NULL},
    {SECTION_NODE, "capture_memory", NULL},
    {SECTION_NODE, "max_retained_wal", NULL},
    {SECTION_NODE, "slow_target", "release, wait"},
    {SECTION_NODE, "log", "auto, files, stream, pgoutput"},
    {SECTION_NODE, "publication", NULL},
    {SECTION_NODE, "slot", NULL},
    {SECTION_NODE, "promotable", NULL},
    {SECTION_NODE, "pg_dump", NULL},
    {SECTION_NODE, "http", NULL},
    {SECTION_NODE, "http_token", NULL},
    {SECTION_NODE, "http_certificate", NULL},
    {SECTION_NODE, "http_key", NULL},
    {SECTION_NODE, "certificate", NULL},
    {SECTION_NODE, "private_key", NULL},
    {SECTION_NODE, "commands", NULL},
    {SECTION_NODE, "put", NULL},
    {SECTION_NODE, "get", NULL},
    {SECTION_SUBSCRIPTION, "source", NULL},
    {SECTION_SUBSCRIPTION, "target", NULL},
    {SECTION_SUBSCRIPTION, "tables", NULL},
    {SECTION_SUBSCRIPTION, "exclude", NULL},
    {SECTION_SUBSCRIPTION, "agents", NULL},
    {SECTION_SUBSCRIPTION, "apply_memory", NULL},
    {SECTION_SUBSCRIPTION, "mode", "one-way, two-way, peer-to-peer"},
    {SECTION_SUBSCRIPTION, "stripes", NULL},
    {SECTION_SUBSCRIPTION, "load", "auto, manual, none"},
    {SECTION_SUBSCRIPTION, "load_workers", NULL},
    {SECTION_SUBSCRIPTION, "load_rate", NULL},
    {SECTION_SUBSCRIPTION, "snapshot_life", NULL},
    {SECTION_SUBSCRIPTION, "ddl", "apply, stop, ignore"},
    {SECTION_SUBSCRIPTION, "owners", NULL},
    {SECTION_SUBSCRIPTION, "accept", NULL},
    {SECTION_SUBSCRIPTION, "reload", "auto, manual"},
    {SECTION_SUBSCRIPTION, "delay", NULL},
    {SECTION_SUBSCRIPTION, "on_error", "stop, stop-table, record"},
    {SECTION_SUBSCRIPTION, "on_conflict", "stop, ignore, force"},
    {SECTION_SUBSCRIPTION, "conflict_rule", "key, changed, all"},
    {SECTION_SUBSCRIPTION, "winner", NULL},
    {SECTION_SUBSCRIPTION, "foreign_keys", "skip, check"},
    {SECTION_SUBSCRIPTION, "ok_sqlstates", NULL},
    {SECTION_SUBSCRIPTION, "fence", "no, yes"},
    {SECTION_SUBSCRIPTION, "sequence_margin", NULL},
    {SECTION_PUBLICATION, "source", NULL},
    {SECTION_PUBLICATION, "tables", NULL},
    {SECTION_PUBLICATION, "exclude", NULL},
    {SECTION_PUBLICATION, "sink", NULL},
    {SECTION_PUBLICATION, "format", "json, xml"},
    {SECTION_PUBLICATION, "prefix", NULL},
    {SECTION_PUBLICATION, "messages", "row, transaction"},
    {SECTION_PUBLICATION, "message_limit", NULL},
    {SECTION_PUBLICATION, "wrapper", "no, yes"},
    {SECTION_PUBLICATION, "decimals", "precise, string"},
    {SECTION_PUBLICATION, "exact_values", "no, yes"},
    {SECTION_PUBLICATION, "before_values", "auto, yes, no"},
    {SECTION_PUBLICATION, "changed_only", "no, yes"},
    {SECTION_PUBLICATION, "partitions", "parent, own"},
    {SECTION_PUBLICATION, "truncates", "yes, no"},
    {SECTION_PUBLICATION, "tombstones", "yes, no"},
    {SECTION_PUBLICATION, "group_by", "table, row"},
    {SECTION_PUBLICATION, "schema_messages", "no, yes"},
    {SECTION_PUBLICATION, "heartbeat_messages", NULL},
    {SECTION_PUBLICATION, "snapshot", "none, initial"},
    {SECTION_PUBLICATION, "snapshot_life", NULL},
    {SECTION_PUBLICATION, "reload", "auto, manual"},
    {SECTION_PUBLICATION, "rotate_size", NULL},
    {SECTION_PUBLICATION, "rotate_age", NULL},
    {SECTION_PUBLICATION, "keep_files", NULL},
    {SECTION_PUBLICATION, "follows", NULL},
    {SECTION_PUBLICATION, "take_over", NULL},
    {SECTION_MIRROR, "node", NULL},
    {SECTION_MIRROR, "mode", "synchronous, asynchronous"},
    {SECTION_TABLE, "filter", NULL},
    {SECTION_TABLE, "columns", NULL},
    {SECTION_TABLE, "omit", NULL},
    {SECTION_TABLE, "key", NULL},
    {SECTION_TABLE, "counters", NULL},
    {SECTION_TABLE, "into", NULL},
    {SECTION_TABLE, "deletes", "apply, suppress"},
    {SECTION_TABLE, "shared", "no, yes"},
    {SECTION_TABLE, "kind", "copy, history, procedure"},
    {SECTION_TABLE, "complete", "yes, no"},
    {SECTION_TABLE, "condensed", "no, yes"},
    {SECTION_TABLE, "before_values", "no, yes"},
    {SECTION_ALERTS, "latency", NULL},
    {SECTION_ALERTS, "queue_depth", NULL},
    {SECTION_ALERTS, "retained_wal", NULL},
    {SECTION_ALERTS, "exceptions", NULL},
    {SECTION_ALERTS, "errors", NULL},
    {SECTION_ALERTS, "for", NULL},
    {SECTION_ALERTS, "maintenance", NULL},
    {SECTION_ALERTS, "command", NULL},
    {SECTION_ALERTS, "webhook", NULL},
    {SECTION_ALERTS, "email", NULL},
    {SECTION_ALERTS, "email_from", NULL},
    {SECTION_ALERTS, "smtp", NULL},
    {SECTION_ALERTS, "silent_node", "on, off"},
    {SECTION_ALERTS, "stopped_table", "on, off"},
    {SECTION_HOOKS, "pause", NULL},
    {SECTION_HOOKS, "point", NULL},
    {SECTION_HOOKS, "resume", NULL},
    {SECTION_QUEUE, "nodes", NULL},
    {SECTION_QUEUE, "weights", NULL},
    {SECTION_QUEUE, "priorities", NULL},
    {SECTION_QUEUE, "max_depth", NULL},
    {SECTION_QUEUE, "max_size", NULL},
    {SECTION_QUEUE, "exclusive", "no, yes"},
    {SECTION_QUEUE, "backout_limit", NULL},
    {SECTION_QUEUE, "retry_delay", NULL},
    {SECTION_QUEUE, "dead_letter", NULL},
    {SECTION_QUEUE, "expiry", NULL},
    {SECTION_QUEUE, "on_expiry", "discard, dead-letter"},
    {SECTION_QUEUE, "trigger", NULL},
    {SECTION_QUEUE, "trigger_on", "first, every, depth"},
    {SECTION_QUEUE, "trigger_depth", NULL},
    {SECTION_TOPIC, "subscribers", NULL},
    {SECTION_TOPIC, "publishers", NULL},
    {SECTION_ACCESS, "users", NULL},
    {SECTION_ACCESS, "groups", NULL},
    {SECTION_ACCESS, "commands", NULL},
    {SECTION_ACCESS, "put", NULL},
    {SECTION_ACCESS, "get", NULL},
};

bool section_kind_read(const char *word, enum section_kind *kind, struct error *error)
{
    struct nearest nearest = {.typed = word};
    for (size_t index = 0; index < G_N_ELEMENTS(section_kind_names); index++) {
        nearest_offer(&nearest, section_kind_names[index]);
        *kind = (enum section_kind)index;
        if (nearest.distance == 0)
            return true;
    }
    return fail(error, ERROR_USAGE, "unknown section [%s]; did you mean [%s]?", word, nearest.name);
}

const struct key_rule *key_find(enum section_kind kind, const char *key, struct error *error)
{
    static const struct key_rule of_kafka = {SECTION_PUBLICATION, KAFKA_KEY_PREFIX, NULL};
    bool is_kafkas = g_ascii_strncasecmp(key, KAFKA_KEY_PREFIX, strlen(KAFKA_KEY_PREFIX)) == 0;
    if (is_kafkas && kind == SECTION_PUBLICATION)
        return &of_kafka;
    struct nearest nearest = {.typed = key};
    const struct key_rule *elsewhere = is_kafkas ? &of_kafka : NULL;
    for (size_t index = 0; index < G_N_ELEMENTS(key_rules); index++) {
        const struct key_rule *rule = &key_rules[index];
        bool same = g_ascii_strcasecmp(rule->key, key) == 0;
        bool fits = rule->kind == kind || (rule->kind == SECTION_NODE && kind == SECTION_MIRROR);
        if (fits && same)
            return rule;
        if (fits)
            nearest_offer(&nearest, rule->key);
        else if (same && elsewhere == NULL)
            elsewhere = rule;
    }
    if (elsewhere != NULL && !(kind == SECTION_QUEUE && nearest.distance == 1))
        fail(error, ERROR_USAGE, "`%s` belongs in a [%s] section, not in [%s]; move it there", key,
             section_kind_names[elsewhere->kind], section_kind_names[kind]);
    else if (kind == SECTION_PUBLICATION && strcmp(key, "topic.prefix") == 0)
        fail(error, ERROR_USAGE, "unknown key `%s` in [publication]; it is `prefix` here", key);
    else if (kind == SECTION_PUBLICATION && strchr(key, '.') != NULL)
        fail(error, ERROR_USAGE,
             "unknown key `%s` in [publication]; write a producer setting as `" KAFKA_KEY_PREFIX
             "%s`",
             key, key);
    else if (kind == SECTION_TABLE && strchr(key, ' ') != NULL)
        fail(error, ERROR_USAGE,
             "`%s` is not a key; keep each value, even a long filter, on one line", key);
    else
        fail(error, ERROR_USAGE, "unknown key `%s` in [%s]; did you mean `%s`?", key,
             section_kind_names[kind], nearest.name);
    return NULL;
}

const struct key_rule *key_find_anywhere(const char *key, struct error *error)
{
    struct nearest nearest = {.typed = key};
    for (size_t index = 0; index < G_N_ELEMENTS(key_rules); index++) {
        if (key_rules[index].kind != SECTION_TABLE)
            nearest_offer(&nearest, key_rules[index].key);
        if (nearest.name != NULL && nearest.distance == 0)
            return &key_rules[index];
    }
    fail(error, ERROR_USAGE, "--set has no key `%s`; did you mean `%s`?", key, nearest.name);
    return NULL;
}

static bool is_among(const char *value, const char *choices)
{
    g_auto(GStrv) words = g_strsplit(choices != NULL ? choices : "", ", ", -1);
    g_autofree char *lower = g_ascii_strdown(value, -1);
    return g_strv_contains((const char *const *)words, lower);
}

static bool check_choice(const struct key_rule *rule, const char *value, struct error *error)
{
    if (rule->choices == NULL || value[0] == '\0' || is_among(value, rule->choices))
        return true;
    return fail(error, ERROR_USAGE, "there is no `%s = %s`; choose from: %s", rule->key, value,
                rule->choices);
}

bool key_settle_choice(const struct key_rule *rule, char *value, struct error *error)
{
    if (!check_choice(rule, value, error))
        return false;
    for (char *letter = value; rule->choices != NULL && *letter != '\0'; letter++)
        *letter = g_ascii_tolower(*letter);
    return true;
}
