#include "tests/system/instances.h"

#include <glib.h>

#include "tests/support/ports.h"
#include "tests/support/scratch.h"
#include "tests/support/settings.h"
#include "tests/support/text.h"

unsigned etcd_start(void)
{
    const unsigned ports[] = {free_port(), free_port()};
    g_autofree char *clients = g_strdup_printf("http://" SERVICE_HOST ":%u", ports[0]);
    g_autofree char *peers = g_strdup_printf("http://" SERVICE_HOST ":%u", ports[1]);
    g_autofree char *members = g_strconcat("default=", peers, NULL);
    struct child *etcd =
        child_start(.arguments =
                        STRINGS("etcd", "--data-dir", scratch_path("etcd%u", ports[0]),
                                "--listen-client-urls", clients, "--advertise-client-urls", clients,
                                "--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers,
                                "--initial-cluster", members));
    if (!child_await_text(etcd, "ready to serve client requests", TEST_PATIENCE_SECONDS))
        test_abort("etcd does not start:\n%s", child_errors(etcd));
    return ports[0];
}

unsigned cluster_add_etcd(struct cluster *cluster)
{
    unsigned port = etcd_start();
    cluster->settings = text_of("etcd = http://" SERVICE_HOST ":%u", port);
    return port;
}

struct cluster_node *cluster_add_mirror(struct cluster *cluster, const struct cluster_node *node,
                                        const char *name)
{
    struct cluster_node *mirror = cluster_add_node(cluster, name, node->database);
    mirror->mirrored = node->name;
    cluster_write(cluster);
    return mirror;
}

struct child *cluster_start_standby(const struct cluster *cluster, const struct cluster_node *node)
{
    struct child *standby = cluster_spawn(cluster, "run", node->name, "--standby", "--yes");
    if (!child_await_text(standby, "[standing_by]", TEST_PATIENCE_SECONDS))
        test_abort("the standby does not wait:\n%s", child_errors(standby));
    return standby;
}

static bool has_state(const json_t *status, const char *name, const char *state)
{
    const json_t *nodes = json_object_get(status, "nodes");
    for (size_t index = 0; index < json_array_size(nodes); index++) {
        const json_t *node = json_array_get(nodes, index);
        const json_t *instances = json_object_get(json_object_get(node, "mirroring"), "instances");
        for (size_t place = 0; place < json_array_size(instances); place++) {
            const json_t *instance = json_array_get(instances, place);
            if (g_str_equal(report_at(node, "state"), "running") &&
                g_str_equal(report_at(instance, "name"), name) &&
                g_str_equal(report_at(instance, "state"), state))
                return true;
        }
    }
    return false;
}

void cluster_await_instance(const struct cluster *cluster, const struct cluster_node *instance,
                            const char *state)
{
    for (gint64 started = g_get_monotonic_time();;) {
        json_t *status = cluster_poll_status(cluster);
        if (has_state(status, instance->name, state))
            return;
        if (!cluster_pause_within(started)) {
            cluster_show_logs(cluster);
            test_abort("%s never was %s: %s", instance->name, state, report_at(status, ""));
        }
    }
}
