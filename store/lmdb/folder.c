#include "store/lmdb/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/file.h>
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
    /* A move off a full disk may have taken the block of `format`, and must be able to run again.
     */
    g_autofree char *data = g_build_filename(directory, FOLDER_DATA_FILE, NULL);
    int code = folder_mark_format(directory);
    if (code == ENOSPC && access(data, F_OK) == 0)
        code = 0;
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

bool folder_flush_parent(const char *directory, struct error *error)
{
    g_autofree char *parent = g_path_get_dirname(directory);
    int code = folder_flush(parent);
    return code == 0 || fail(error, ERROR_OPERATOR, "cannot flush %s: %s; check its disk", parent,
                             strerror(code));
}

bool folder_is_link(const char *directory)
{
    return g_file_test(directory, G_FILE_TEST_IS_SYMLINK);
}

char *folder_place(const char *directory)
{
    g_autofree char *target = g_file_read_link(directory, NULL);
    g_autofree char *relative_parent = g_path_get_dirname(directory);
    g_autofree char *parent = g_canonicalize_filename(relative_parent, NULL);
    return target != NULL ? g_canonicalize_filename(target, parent) : NULL;
}

bool folder_check_link(const char *directory, struct error *error)
{
    g_autofree char *place = folder_place(directory);
    if (place == NULL || access(directory, F_OK) == 0)
        return true;
    return fail(error, ERROR_OPERATOR,
                "%s has been moved to %s, which cannot be reached (%s); mount that disk, or if it "
                "is lost for good, stop the node and delete the link %s, and what it held is sent, "
                "captured or loaded again",
                directory, place, strerror(errno), directory);
}

static bool fail_to_delete(const char *path, struct error *error)
{
    return fail(error, ERROR_OPERATOR, "cannot delete %s: %s; run as its owner", path,
                strerror(errno));
}

/* The format file is made first and deleted last, so it marks a folder as ours throughout. */
static bool delete_files(const char *directory, struct error *error)
{
    static const char *const files[] = {FOLDER_NEXT_DATA_FILE, FOLDER_DATA_FILE, FOLDER_LOCK_FILE,
                                        FOLDER_FORMAT_FILE};
    g_autofree char *mark = g_build_filename(directory, FOLDER_FORMAT_FILE, NULL);
    if (access(mark, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR))
        return true;
    for (size_t index = 0; index < G_N_ELEMENTS(files); index++) {
        g_autofree char *path = g_build_filename(directory, files[index], NULL);
        if (unlink(path) != 0 && errno != ENOENT)
            return fail_to_delete(path, error);
    }
    rmdir(directory);
    return true;
}

static bool remove_entry(const char *entry, struct error *error)
{
    g_autofree char *place = folder_place(entry);
    if (!delete_files(entry, error))
        return false;
    rmdir(place != NULL ? place : entry);
    return place == NULL || unlink(entry) == 0 || fail_to_delete(entry, error);
}

char *folder_spare(const char *directory)
{
    g_autofree char *parent = g_path_get_dirname(directory);
    g_autofree char *name = g_path_get_basename(directory);
    return g_strconcat(parent, "/.", name, NULL);
}

int folder_claim_spares(const char *directory)
{
    g_autofree char *parent = g_path_get_dirname(directory);
    int descriptor = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0 || flock(descriptor, LOCK_EX | LOCK_NB) == 0)
        return descriptor;
    int code = errno;
    close(descriptor);
    errno = code;
    return -1;
}

/* An exchange that is not yet on disk would be undone by a power cut, and the spare needed again.
 */
bool folder_remove_spare(const char *directory, struct error *error)
{
    g_autofree char *spare = folder_spare(directory);
    return folder_flush_parent(directory, error) && remove_entry(spare, error);
}

void folder_tidy(const char *directory)
{
    g_autofree char *spare = folder_spare(directory);
    struct error ignored; /* It only takes up room, and the next move says why. */
    int claim =
        folder_is_link(spare) || access(spare, F_OK) == 0 ? folder_claim_spares(directory) : -1;
    if (claim < 0)
        return;
    folder_remove_spare(directory, &ignored);
    close(claim);
}

bool folder_delete(const char *directory, struct error *error)
{
    if (!folder_check_link(directory, error))
        return false;
    folder_tidy(directory);
    return delete_files(directory, error);
}

bool folder_remove(const char *directory, struct error *error)
{
    return folder_delete(directory, error) && remove_entry(directory, error);
}
