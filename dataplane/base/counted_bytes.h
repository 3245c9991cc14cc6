/* GLib's counted bytes, as slices and in sets. */
#pragma once

#include <glib.h>

#include "dataplane/base/bytes.h"

/* Borrowed from them. */
static inline struct slice slice_of_bytes(GBytes *bytes)
{
    return (struct slice){g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)};
}

/* It owns its GBytes. For g_hash_table_unref. */
static inline GHashTable *bytes_set_new(void)
{
    return g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
}

/* Copies the bytes. Returns whether the set lacked them. */
static inline bool bytes_set_add(GHashTable *set, struct slice bytes)
{
    return g_hash_table_add(set, g_bytes_new(bytes.bytes, bytes.size));
}
