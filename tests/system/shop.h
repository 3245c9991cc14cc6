/* What most system tests start from: two databases with the table `orders`, which has rows in the
 * source only, and a cluster between them that is not yet started. */
#pragma once

#include "tests/support/test.h"
#include "tests/system/cluster.h"
#include "tests/system/node.h"

struct shop {
    struct server *server; /* The source's. */
    const char *source;
    const char *target;
    struct cluster *cluster;
};

enum {
    SHOP_FIRST_ROWS = 100
};

/* Both databases are in one server, which is quicker. */
struct shop shop_new(enum layout layout);
struct shop shop_between(enum layout layout, struct server *source, struct server *target);

/* Starts the nodes, and requires that the copies become equal. */
void shop_start(const struct shop *shop);

/* A new shop that has been started and loaded. */
struct shop shop_running(enum layout layout);

/* The same under `ddl = ignore`, so that the test alters the target. */
struct shop shop_running_by_hand(enum layout layout);

/* A running shop with more tables, and more lines for the source node and for the subscription.
 * Each database has its own server, since a snapshot waits for every writer in its server. */
struct shop shop_running_apart(enum layout layout, const char *tables, const char *node,
                               const char *subscription);

/* Appends lines to the subscription, which may be whole sections, and writes the file. */
void shop_configure(const struct shop *shop, const char *lines);

/* Requires that the two queries give the same rows, in any order, and at least one. */
void assert_same_rows(const char *one, const char *query, const char *other,
                      const char *other_query);

/* Runs the statements over and over, each in its own transaction, until pgbench_stop. They can use
 * :n, a random number from 1 to `range`. */
struct child *shop_keep_writing(const struct server *server, const char *database, unsigned range,
                                const char *statements);

/* The target first, so that it never races with Tailrace. */
void shop_run_on_both(const struct shop *shop, const char *sql);

/* Runs it on the source, and waits until the target has it. */
void shop_change(const struct shop *shop, const char *sql);

/* Commits an insert of one row, and an update, on the source. */
void shop_trade(const struct shop *shop);

/* Requires that `status` shows a problem that needs the operator, with both the cause and the fix,
 * and that `wait` fails with it. */
void shop_expect_stop(const struct shop *shop, const char *cause, const char *fix);

#define assert_value(database, expected, ...)                                    \
    cr_assert_str_eq(sql_value(database, __VA_ARGS__), expected, "%s is not %s", \
                     text_of(__VA_ARGS__), expected)

/* A number that changes if the target's table `orders` is loaded again. */
const char *shop_copy_number(const struct shop *shop);

/* Until all that the first node has captured is released. */
void await_empty_send_queue(const struct cluster *cluster);

/* Until the source has heard that the target has flushed all that is committed now. */
void shop_await_release(const struct shop *shop);

/* With no key, a repeat would show. */
#define BULK_TABLE "CREATE TABLE bulk (n int, filler text)"

/* Commits that many rows of a kilobyte to it. */
void add_bulk(const char *database, unsigned rows);

/* Until the lasting slots of that server have passed all that is committed now. */
void await_slots(const char *database);

/* Makes the server let go of the WAL so far, unless a slot holds it. */
void recycle_wal(const char *database);

/* Until some session of that server waits for a lock. */
void await_lock_wait(const char *database);
