/* What `check` foresees, and what `remove` spares. */
#include <sys/stat.h>

#include "tests/system/shop.h"

Test(check, remove_spares_the_users_files_in_a_data_dir)
{
    struct shop shop = shop_running(ONE_PROCESS);
    cluster_stop(shop.cluster, NULL);
    const char *data_dir = EAST(shop.cluster)->data_dir;
    cr_assert_eq(mkdir(text_of("%s/queues/mine", data_dir), 0700), 0);
    const char *files[] = {"state/notes", "queues/notes", "queues/mine/data.mdb"};
    for (size_t index = 0; index < G_N_ELEMENTS(files); index++)
        file_write(text_of("%s/%s", data_dir, files[index]), "mine");
    cluster_command(shop.cluster, 0, "remove", "--yes");
    for (size_t index = 0; index < G_N_ELEMENTS(files); index++)
        cr_assert_str_eq(file_text(text_of("%s/%s", data_dir, files[index])), "mine");
    cr_assert_str_eq(
        child_check(.arguments = STRINGS("find", data_dir, "-type", "f", "-printf", "x")), "xxx");
    cr_assert_not(g_file_test(WEST(shop.cluster)->data_dir, G_FILE_TEST_EXISTS));
}
