/* Nodes of the `tailrace` program, driven as a user does. Free of Criterion, so that benchmarks can
 * link it; it needs jansson, and TAILRACE_PROGRAM defined. As in tests/support, all that is
 * returned lasts as long as the process, and a failure aborts (showing the nodes' logs). So does a
 * crash or a sanitizer's report in any process that was started here. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "tests/support/child.h"

enum layout {
    ONE_PROCESS,
    OVER_SOCKETS, /* A process for each node, on free ports of the loopback interface. */
    OVER_MEMIF,   /* A process for each of two nodes. */
};

enum {
    CLUSTER_NODE_LIMIT = 4
};

struct cluster_node {
    const char *name;
    const char *database;
    const char *data_dir;
    const char *settings; /* More lines for its section. */
    const char *host;     /* An address of the loopback interface, unless changed. */
    unsigned port;
    const char *mirrored;      /* The node that it is a mirror of, or NULL. */
    const char *overrides[2];  /* For --set in its own process, or NULL. */
    const struct child *space; /* The namespace that it runs in, or NULL. */
    struct child *process;     /* NULL while stopped. In ONE_PROCESS, the nodes have the same. */
};

/* Change any field, and then call cluster_write. */
struct cluster {
    enum layout layout;
    const char *name;   /* `shop`. Two clusters with one source need a name each. */
    const char *folder; /* Where commands run, and so find the file. */
    const char *config_path;
    const char *key_file;
    const char *settings;      /* More lines for [cluster]. */
    const char *subscriptions; /* Their sections, as text. */
    unsigned node_count;
    struct cluster_node nodes[CLUSTER_NODE_LIMIT];
};

/* Writes a configuration in which node `east` sends public.* to node `west` by the subscription
 * `orders`. Starts nothing. */
struct cluster *cluster_new(enum layout layout, const char *source, const char *target);

/* The same in one process, with databases that cannot be reached. */
struct cluster *cluster_without_databases(void);

#define EAST(cluster) (&(cluster)->nodes[0])
#define WEST(cluster) (&(cluster)->nodes[1])

struct cluster_node *cluster_add_node(struct cluster *cluster, const char *name,
                                      const char *database);
void cluster_write(const struct cluster *cluster);

/* A path in the cluster's folder. Makes nothing. */
const char *cluster_path(const struct cluster *cluster, const char *name);

/* Each acts on the node's process, or with NULL on all. Starting is `run --yes`, and waits for
 * nothing. Stopping is SIGTERM, and requires exit status 0. */
void cluster_start(struct cluster *cluster, struct cluster_node *node);
void cluster_stop(struct cluster *cluster, struct cluster_node *node);
void cluster_kill(struct cluster *cluster, struct cluster_node *node);

/* Starts the one process of ONE_PROCESS with those words in place of `run --yes`. Returns it. */
#define cluster_start_as(cluster, ...) cluster_start_as_with(cluster, STRINGS(__VA_ARGS__))
struct child *cluster_start_as_with(struct cluster *cluster, const char *const *words);

/* Starts `tailrace` with those words, in the cluster's folder. */
#define cluster_spawn(cluster, ...) cluster_spawn_with(cluster, STRINGS(__VA_ARGS__))
#define cluster_spawn_with(cluster, words) cluster_spawn_in(cluster, NULL, words)
struct child *cluster_spawn_in(const struct cluster *cluster, const struct child *space,
                               const char *const *words);

/* Waits for its end, and requires that exit status. Returns its output, followed by its errors. */
const char *cluster_collect(const struct cluster *cluster, struct child *command, int status);

/* Both at once, as in cluster_command(cluster, 0, "check"). */
#define cluster_command(cluster, status, ...) \
    cluster_collect(cluster, cluster_spawn(cluster, __VA_ARGS__), status)

/* The same with --json, parsed. */
#define cluster_json(cluster, status, ...) \
    cluster_json_with(cluster, status, STRINGS("--json", __VA_ARGS__))
json_t *cluster_json_with(const struct cluster *cluster, int status, const char *const *words);

/* Prints the end of each running node's log on standard error. */
void cluster_show_logs(const struct cluster *cluster);

/* Runs `wait`, and requires success. */
void cluster_wait(const struct cluster *cluster);

/* `status --json`, which has "ok" false while no node listens. */
json_t *cluster_poll_status(const struct cluster *cluster);

/* Pauses between two polls. False once patience has run out since that monotonic time. */
bool cluster_pause_within(int64_t started);

/* Polls `status --json` until the value at the path, as text, contains `part`; a number must be
 * all of it. Returns the report. */
json_t *cluster_await(const struct cluster *cluster, const char *path, const char *part);

/* The same, until the number there is over `count`. */
void cluster_await_above(const struct cluster *cluster, const char *path, uint64_t count);

/* Polls until there is a problem of that kind ("retrying" or "needs_operator") whose message
 * contains `part`. Returns the message. */
const char *cluster_await_problem(const struct cluster *cluster, const char *kind,
                                  const char *part);

/* Requires the same rows in every table of the schema `public` in both. */
void cluster_require_equal(const struct cluster *cluster, const char *one, const char *other);

/* Waits, and requires that every node's database is equal to the first's. */
void cluster_converge(const struct cluster *cluster);

/* Converges and stops. A leak is only reported by a process that was stopped. */
void cluster_finish(struct cluster *cluster);

/* The value at a path such as "subscriptions/0/state": a string as it is, anything else as JSON,
 * and "" if there is none. */
const char *report_at(const json_t *report, const char *path);

/* The number there. Aborts if the path leads nowhere, which would pass for 0 under any limit. */
double report_number_at(const json_t *report, const char *path);

json_t *report_parse(const char *text);
