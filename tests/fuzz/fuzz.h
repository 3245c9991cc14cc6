/* The fuzz targets, and where their first inputs come from.
 *
 * A target gives any bytes at all to a parser, uses what comes out as the product would, and aborts
 * if a promise is broken. It keeps nothing from one call to the next. */
#pragma once

#include <glib.h>

#include "dataplane/base/bytes.h"

/* Whether it made something of the input and refused none of it, as it must for every seed. */
typedef bool fuzz_target(struct slice input);

/* Adds to an array of GBytes. With `few`, it keeps to one server and a handful of inputs. */
typedef void fuzz_seeder(GPtrArray *seeds, bool few);

fuzz_target fuzz_codec, fuzz_message, fuzz_pgoutput, fuzz_wal;
fuzz_seeder seed_codec, seed_message, seed_pgoutput, seed_wal;

static inline GPtrArray *seeds_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
}

/* Takes over the buffer's bytes, and leaves it empty. */
static inline void seeds_add(GPtrArray *seeds, struct buffer *input)
{
    g_ptr_array_add(seeds, g_bytes_new(input->bytes, input->size));
    buffer_free(input);
}

static inline struct slice seeds_at(const GPtrArray *seeds, unsigned index)
{
    GBytes *seed = seeds->pdata[index];
    return (struct slice){g_bytes_get_data(seed, NULL), g_bytes_get_size(seed)};
}
