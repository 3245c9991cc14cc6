#include "store/lmdb/format.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <unistd.h>

/* One for each version after the oldest. */
static const char *const steps[] = {
    "capture's checkpoints compress their copy of the catalogs",
};

static_assert(G_N_ELEMENTS(steps) == STORE_FORMAT_VERSION - STORE_FORMAT_OLDEST,
              "each version needs a step");

const char *store_format_step(uint32_t version)
{
    assert(version > STORE_FORMAT_OLDEST && version <= STORE_FORMAT_VERSION);
    return steps[version - STORE_FORMAT_OLDEST - 1];
}

/* 0 for a file that is missing, or that holds no number and so is damaged. */
static uint32_t read_version(const char *directory)
{
    g_autofree char *path = g_build_filename(directory, FOLDER_FORMAT_FILE, NULL);
    g_autofree char *text = NULL;
    guint64 version = 0;
    bool found = g_file_get_contents(path, &text, NULL, NULL) &&
                 g_ascii_string_to_unsigned(g_strstrip(text), 10, 1, UINT32_MAX, &version, NULL);
    return found ? (uint32_t)version : 0;
}

/* In place and over all that was there: one short write is whole or absent after a kill, needs no
 * free space, and leaves no temporary file. */
static int write_version(const char *directory, uint32_t version, int flags)
{
    g_autofree char *path = g_build_filename(directory, FOLDER_FORMAT_FILE, NULL);
    int descriptor = open(path, O_WRONLY | O_CLOEXEC | flags, 0600);
    if (descriptor < 0)
        return errno;
    int width = (int)lseek(descriptor, 0, SEEK_END);
    bool written = lseek(descriptor, 0, SEEK_SET) == 0 &&
                   dprintf(descriptor, "%-*u", width, version) > 0 && fsync(descriptor) == 0;
    int code = written ? 0 : errno;
    close(descriptor);
    return code;
}

/* The version stands in a plain file, so that it can be read whatever a later format looks like. */
bool folder_check_format(const char *directory, struct error *error)
{
    uint32_t found = read_version(directory);
    if (found == 0 || version_range_has(STORE_FORMAT_RANGE, found))
        return true;
    return fail(error, ERROR_OPERATOR, "%s has format version %u, and this program reads %s; %s",
                directory, found, version_range_text(STORE_FORMAT_RANGE).text,
                version_range_fix(STORE_FORMAT_RANGE, found));
}

/* The state's is first, whether or not it exists. */
static GPtrArray *list_folders(const char *data_dir)
{
    GPtrArray *folders = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(folders, g_build_filename(data_dir, STATE_FOLDER, NULL));
    g_autofree char *parent = g_build_filename(data_dir, QUEUES_FOLDER, NULL);
    g_autoptr(GDir) queues = g_dir_open(parent, 0, NULL);
    for (const char *name = NULL; queues != NULL && (name = g_dir_read_name(queues)) != NULL;)
        g_ptr_array_add(folders, g_build_filename(parent, name, NULL));
    return folders;
}

/* It is the state's. If that is lost, a queue still knows it. */
uint32_t data_dir_version(const char *data_dir)
{
    g_autofree char *state = g_build_filename(data_dir, STATE_FOLDER, NULL);
    uint32_t version = read_version(state);
    g_autoptr(GPtrArray) folders = version == 0 ? list_folders(data_dir) : NULL;
    for (unsigned index = 0; version == 0 && index < folders->len; index++)
        version = read_version(folders->pdata[index]);
    return version_range_has(STORE_FORMAT_RANGE, version) ? version : STORE_FORMAT_VERSION;
}

static uint32_t version_for_new(const char *directory)
{
    g_autofree char *path = g_canonicalize_filename(directory, NULL);
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *grandparent = g_path_get_dirname(parent);
    if (g_str_has_suffix(path, "/" STATE_FOLDER))
        return data_dir_version(parent);
    return g_str_has_suffix(parent, "/" QUEUES_FOLDER) ? data_dir_version(grandparent)
                                                       : STORE_FORMAT_VERSION;
}

int folder_mark_format(const char *directory)
{
    if (read_version(directory) != 0)
        return 0;
    return write_version(directory, version_for_new(directory), O_CREAT | O_TRUNC);
}

bool data_dir_check_format(const char *data_dir, uint32_t *lowest, struct error *error)
{
    g_autoptr(GPtrArray) folders = list_folders(data_dir);
    *lowest = 0;
    for (unsigned index = 0; index < folders->len; index++) {
        uint32_t version = read_version(folders->pdata[index]);
        if (!folder_check_format(folders->pdata[index], error))
            return false;
        if (version != 0 && (*lowest == 0 || version < *lowest))
            *lowest = version;
    }
    return true;
}

/* A running node may delete a queue meanwhile. */
static bool change_version(const char *directory, uint32_t version, struct error *error)
{
    uint32_t found = read_version(directory);
    int code = found != 0 && found != version ? write_version(directory, version, 0) : 0;
    return code == 0 || code == ENOENT ||
           fail(error, ERROR_OPERATOR,
                "cannot write %s/format: %s; check its permissions and its disk, and migrate again",
                directory, strerror(code));
}

/* The state goes first, so that a queue that is made after the listing takes the new version. */
bool data_dir_set_version(const char *data_dir, uint32_t version, struct error *error)
{
    assert(version_range_has(STORE_FORMAT_RANGE, version));
    uint32_t lowest = 0;
    g_autofree char *state = g_build_filename(data_dir, STATE_FOLDER, NULL);
    if (!data_dir_check_format(data_dir, &lowest, error) || !change_version(state, version, error))
        return false;
    g_autoptr(GPtrArray) folders = list_folders(data_dir);
    for (unsigned index = 0; index < folders->len; index++) {
        if (!change_version(folders->pdata[index], version, error))
            return false;
    }
    return true;
}
