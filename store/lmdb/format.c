#include "store/lmdb/format.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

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

int folder_mark_format(const char *directory)
{
    g_autofree char *version = read_version(directory);
    if (version[0] != '\0')
        return 0;
    g_autofree char *path = g_build_filename(directory, "format", NULL);
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return errno;
    bool written = dprintf(descriptor, "%d", STORE_FORMAT_VERSION) > 0 && fsync(descriptor) == 0;
    int code = written ? 0 : errno;
    close(descriptor);
    return code;
}
