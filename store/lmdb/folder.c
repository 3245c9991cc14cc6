#include "store/lmdb/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

enum {
    LOCK_FILE_SIZE = 8192
};

/* Empty for a file that is missing, or that holds no number and so is damaged. */
static char *read_version(const char *directory)
{
    g_autofree char *path = g_build_filename(directory, "format", NULL);
    g_autofree char *text = NULL;
    bool found = g_file_get_contents(path, &text, NULL, NULL) &&
                 g_ascii_string_to_unsigned(g_strstrip(text), 10, 1, UINT32_MAX, NULL, NULL);
    return found ? g_steal_pointer(&text) : g_strdup("");
}

/* The version stands in a plain file, so that it can be read whatever a later format looks like. */
bool folder_check_format(const char *directory, struct error *error)
{
    g_autofree char *found = read_version(directory);
    if (found[0] == '\0' || g_ascii_strtoull(found, NULL, 10) == STORE_FORMAT_VERSION)
        return true;
    return fail(error, ERROR_OPERATOR,
                "%s has format version %s, and this program reads version %d; it was left "
                "untouched, so run the release of Tailrace that wrote it",
                directory, found, STORE_FORMAT_VERSION);
}

static int write_format(const char *directory)
{
    g_autofree char *path = g_build_filename(directory, "format", NULL);
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return errno;
    bool written = dprintf(descriptor, "%d", STORE_FORMAT_VERSION) > 0 && fsync(descriptor) == 0;
    int code = written ? 0 : errno;
    close(descriptor);
    return code;
}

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
    g_autofree char *version = read_version(directory);
    if (g_mkdir_with_parents(directory, 0700) != 0)
        return errno;
    int code = version[0] == '\0' ? write_format(directory) : 0;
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
