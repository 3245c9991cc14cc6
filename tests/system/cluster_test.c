/* The other tests rely on the helper to notice a node that fails. Here it must abort. */
#include <signal.h>

#include "tests/system/shop.h"

Test(cluster, a_node_that_dies_fails_the_test, .signal = SIGABRT)
{
    struct cluster *cluster = cluster_without_databases();
    cluster_start(cluster, NULL);
    child_signal(EAST(cluster)->process, SIGKILL);
    child_wait(EAST(cluster)->process, TEST_PATIENCE_SECONDS);
    cluster_kill(cluster, NULL);
}

Test(cluster, a_sanitizer_report_fails_the_test_whatever_the_status, .signal = SIGABRT)
{
    struct cluster *cluster = cluster_without_databases();
    cluster_collect(cluster, child_start(.arguments = STRINGS("echo", "WARNING: ThreadSanitizer")),
                    0);
}
