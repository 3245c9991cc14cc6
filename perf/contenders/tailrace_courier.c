/* One node with one queue. A window is a unit. */
#include <glib.h>

#include "dataplane/client/tailrace.h"
#include "perf/contenders/courier.h"
#include "tests/support/settings.h"
#include "tests/system/cluster.h"

static struct cluster *cluster;

static void require(struct tailrace *connection, enum tailrace_status status)
{
    if (status != TAILRACE_OK)
        test_abort("Tailrace: %s", tailrace_error(connection));
}

static struct tailrace *connect_to(const char *queue)
{
    struct tailrace *connection = NULL;
    enum tailrace_status status = tailrace_connect(
        &(struct tailrace_options){.data_dir = EAST(cluster)->data_dir, .queue = queue},
        &connection);
    require(connection, status);
    return connection;
}

static pid_t start(void)
{
    cluster = cluster_new(ONE_PROCESS, "", "");
    cluster->node_count = 1;
    cluster->subscriptions = "[queue jobs]\nnodes = east\n";
    cluster_write(cluster);
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    return child_pid(EAST(cluster)->process);
}

static void produce(struct haul haul)
{
    struct tailrace *connection = connect_to(NULL);
    g_autofree uint8_t *bodies = g_malloc((size_t)haul.window * COURIER_MESSAGE_SIZE);
    g_autofree struct tailrace_message *messages = g_new(struct tailrace_message, haul.window);
    for (uint64_t done = 0; done < haul.count;) {
        size_t count = MIN(haul.window, haul.count - done);
        for (size_t index = 0; index < count; index++) {
            uint8_t *body = bodies + index * COURIER_MESSAGE_SIZE;
            courier_fill(body, done++);
            messages[index] = (struct tailrace_message){.body = body, .size = COURIER_MESSAGE_SIZE};
        }
        require(connection, tailrace_put(connection, "jobs", messages, count));
        require(connection, tailrace_commit(connection));
    }
    tailrace_close(connection);
}

static void consume(struct haul haul)
{
    struct tailrace *connection = connect_to("jobs");
    g_autofree struct tailrace_message *messages = g_new(struct tailrace_message, haul.window);
    for (uint64_t done = 0; done < haul.count;) {
        size_t count = haul.window;
        require(connection,
                tailrace_get(connection, NULL, TEST_PATIENCE_SECONDS * 1000, messages, &count));
        for (size_t index = 0; index < count; index++)
            courier_check(messages[index].body, messages[index].size, done++);
        require(connection, tailrace_commit(connection));
    }
    tailrace_close(connection);
}

static void stop(void)
{
    cluster_stop(cluster, NULL);
}

const struct courier tailrace_courier = {"Tailrace", start, produce, consume, stop};
