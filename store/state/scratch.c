#include "store/state/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

bool state_fail_scratch(const struct state *state, struct error *error)
{
    return fail(error, ERROR_OPERATOR,
                "cannot keep a working file in the data_dir %s: %s; make room on its disk",
                state_directory(state), strerror(errno));
}

FILE *state_open_scratch(const struct state *state, struct error *error)
{
    g_autofree char *path = g_build_filename(state_directory(state), "scratch-XXXXXX", NULL);
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor < 0) {
        state_fail_scratch(state, error);
        return NULL;
    }
    unlink(path);
    return fdopen(descriptor, "w+");
}
