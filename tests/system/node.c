#include "tests/system/node.h"

#include "tests/support/test.h"
#include "tests/support/volume.h"

const char *node_log(const struct cluster_node *node)
{
    return child_errors(node->process);
}

void node_expect_log(const struct cluster_node *node, const char *part)
{
    cr_assert(child_await_text(node->process, part, TEST_PATIENCE_SECONDS),
              "\"%s\" is not in the log of %s:\n%s", part, node->name, node_log(node));
}

const char *node_queue_file(const struct cluster_node *node, const char *queue)
{
    return text_of("%s/queues/%s/data.mdb", node->data_dir, queue);
}

void node_delete_data_dir(const struct cluster_node *node)
{
    child_check(.arguments = STRINGS("rm", "-r", node->data_dir));
}

const char *node_give_disk(struct cluster_node *node, unsigned megabytes)
{
    require_root();
    const char *disk = scratch_path("disk-%s", node->name);
    if (!volume_mount(disk, megabytes))
        skip_test("this machine does not allow mounts, even in a namespace");
    node->data_dir = text_of("%s/data", disk);
    return disk;
}
