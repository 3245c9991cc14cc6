/* The large values of the row that is about to come. Their chunks are logged just before it, as
 * inserts into the table's TOAST relation. */
#pragma once

#include <glib.h>

#include "capture/codec/varlena.h"

/* Zeroed memory holds none. */
struct toast {
    struct buffer bytes;
    GArray *values;
    GHashTable *numbers; /* From a value's id to its index, plus one. */
};

/* False if the tuple is not a chunk, or not the next of its value. */
bool toast_add(struct toast *toast, struct slice tuple);

/* The joined chunks, borrowed until the next change. False if none were logged. */
bool toast_find(struct toast *toast, uint32_t value_id, struct slice *stored);

void toast_forget(struct toast *toast);
void toast_free(struct toast *toast);
