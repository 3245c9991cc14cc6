/* Writes the seeds of FUZZ_TARGET into a folder, as numbered files. */
#include <stdio.h>

#include "tests/fuzz/fuzz.h"
#include "tests/support/settings.h"

int main(int count, char **arguments)
{
    if (count != 2) {
        fprintf(stderr, "usage: %s FOLDER\n", arguments[0]);
        return 2;
    }
    g_autoptr(GPtrArray) seeds = seeds_new();
    FUZZ_SEEDER(seeds, false);
    for (unsigned index = 0; index < seeds->len; index++) {
        struct slice seed = seeds_at(seeds, index);
        g_autofree char *path = g_strdup_printf("%s/%u", arguments[1], index);
        GError *error = NULL;
        if (!g_file_set_contents_full(path, (const char *)seed.bytes, (gssize)seed.size,
                                      G_FILE_SET_CONTENTS_NONE, 0644, &error))
            test_abort("%s", error->message);
        if (!FUZZ_TARGET(seed))
            test_abort("the target refuses its seed %s", path);
    }
    return 0;
}
