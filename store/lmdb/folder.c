#include "store/lmdb/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

enum {
    LOCK_FILE_SIZE = 8192
};

/* LMDB would leave it sparse, and on a full disk fault at the first touch. */
static int allocate_lock_file(const char *directory)
{
    g_autofree char *path = g_build_filename(directory, FOLDER_LOCK_FILE, NULL);
    int descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return errno;
    int code = lseek(descriptor, 0, SEEK_END) >= LOCK_FILE_SIZE
                   ? 0
                   : posix_fallocate(descriptor, 0, LOCK_FILE_SIZE);
    close(descriptor);
    return code;
}

int folder_prepare(const char *directory)
{
    if (g_mkdir_with_parents(directory, 0700) != 0)
        return errno;
    int code = folder_mark_format(directory);
    return code != 0 ? code : allocate_lock_file(directory);
}

int folder_flush(const char *directory)
{
    static const char *const steps[] = {".", "..", "../.."};
    for (size_t index = 0; index < G_N_ELEMENTS(steps); index++) {
        g_autofree char *path = g_build_filename(directory, steps[index], NULL);
        int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (descriptor < 0)
            continue; /* A parent that we may not read is not one that we made. */
        int code = fsync(descriptor) == 0 ? 0 : errno;
        close(descriptor);
        if (code != 0)
            return code;
    }
    return 0;
}

/* The format file is made first and deleted last, so it marks a folder as ours throughout. */
bool folder_delete(const char *directory, struct error *error)
{
    static const char *const files[] = {FOLDER_NEXT_DATA_FILE, FOLDER_DATA_FILE, FOLDER_LOCK_FILE,
                                        "format"};
    g_autofree char *mark = g_build_filename(directory, "format", NULL);
    if (access(mark, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR))
        return true;
    for (size_t index = 0; index < G_N_ELEMENTS(files); index++) {
        g_autofree char *path = g_build_filename(directory, files[index], NULL);
        if (unlink(path) != 0 && errno != ENOENT)
            return fail(error, ERROR_OPERATOR, "cannot delete %s: %s; run as its owner", path,
                        strerror(errno));
    }
    rmdir(directory);
    return true;
}
