/* What the tests of application queues start from: nodes with no database, and clients of theirs.
 * As in tests/support, all that is returned lasts as long as the process. */
#pragma once

#include "dataplane/client/tailrace.h"
#include "tests/system/shop.h"

#define NORTH(cluster) (&(cluster)->nodes[2])

/* Of east, west and north, the first `count`, each in a process of its own. Starts nothing. */
struct cluster *mailroom_new(unsigned count, const char *sections);

/* The same, started, and with its links up. */
struct cluster *mailroom_running(unsigned count, const char *sections);

/* As in mail_connect(EAST(cluster), .queue = "jobs"). For tailrace_close. */
#define mail_connect(node, ...) mail_connect_with(node, (struct tailrace_options){__VA_ARGS__})
struct tailrace *mail_connect_with(const struct cluster_node *node,
                                   struct tailrace_options options);

/* Requires that status, and that the reason has that part, which may be NULL. */
void mail_expect(struct tailrace *connection, enum tailrace_status found,
                 enum tailrace_status expected, const char *part);
#define mail_require(connection, call) mail_expect(connection, call, TAILRACE_OK, NULL)

/* Puts each word as a message like the model, and does not commit. */
#define mail_put(connection, queue, words, ...) \
    mail_put_with(connection, queue, words, (struct tailrace_message){__VA_ARGS__})
void mail_put_with(struct tailrace *connection, const char *queue, const char *words,
                   struct tailrace_message model);

/* One get of up to so many, with spaces between their bodies; "" if none came in that time. */
const char *mail_get(struct tailrace *connection, size_t count, int wait_ms);

/* Gets and commits until it has that many, likewise. */
const char *mail_take(struct tailrace *connection, size_t count);

/* `tailrace -n NODE queue put QUEUE` with that input, which must end with that status. Returns its
 * errors. */
const char *mail_put_lines(const struct cluster *cluster, const struct cluster_node *node,
                           const char *queue, const char *input, int status);

/* The lines of `seq`. */
const char *mail_numbers(unsigned first, unsigned last);

/* A member of a queue's report on one node, as text; and polling until it is that. */
const char *mail_fact(const struct cluster *cluster, const struct cluster_node *node,
                      const char *queue, const char *member);
void mail_await(const struct cluster *cluster, const struct cluster_node *node, const char *queue,
                const char *member, const char *value);
