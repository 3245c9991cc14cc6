#include "ctl/cli/files.h"

#include <glib.h>

bool write_private_file(const char *path, const char *text, struct error *error)
{
    g_autoptr(GError) problem = NULL;
    if (g_file_test(path, G_FILE_TEST_EXISTS))
        return fail(error, ERROR_USAGE, "%s is already there; move it away, or name another file",
                    path);
    return g_file_set_contents_full(path, text, -1,
                                    G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
                                    0600, &problem) ||
           fail(error, ERROR_OPERATOR, "%s; choose a folder that you can write to",
                problem->message);
}
