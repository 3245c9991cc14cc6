#include "tests/support/volume.h"

#include <fcntl.h>
#include <glib.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/settings.h"

bool volume_mount(const char *folder, unsigned megabytes)
{
    g_autofree char *options = g_strdup_printf("size=%um", megabytes);
    return mkdir(folder, 0755) == 0 && unshare(CLONE_NEWNS) == 0 &&
           mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) == 0 &&
           mount("tmpfs", folder, "tmpfs", 0, options) == 0;
}

void volume_fill(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, "filler", NULL);
    int filler = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (filler < 0)
        test_abort("cannot make %s", path);
    for (off_t step = 1 << 28; step >= 4096; step /= 2) {
        while (posix_fallocate(filler, lseek(filler, 0, SEEK_END), step) == 0)
            continue;
    }
    close(filler);
}

void volume_relieve(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, "filler", NULL);
    if (unlink(path) != 0)
        test_abort("cannot delete %s", path);
}
