#include "store/state/file.h"

#include <glib.h>

bool file_replace(const char *path, const char *text, struct error *error)
{
    return g_file_set_contents_full(path, text, -1,
                                    G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
                                    0600, NULL) ||
           fail(error, ERROR_OPERATOR, "cannot write %s; check its disk, and the free space there",
                path);
}
