/* Values from a source's encoding into UTF-8. A byte that cannot be converted becomes \xNN. */
#pragma once

#include <glib.h>

#include "dataplane/base/bytes.h"

/* Zeroed memory with `encoding` set is ready. */
struct transcoder {
    const char *encoding;   /* From encoding_find. */
    GHashTable *characters; /* Those converted so far, since iconv is slow to ask. */
    struct buffer converted;
};

void transcoder_clear(struct transcoder *transcoder);

/* The text itself if it needs no change. Otherwise borrowed until the next call. */
struct slice transcoder_convert(struct transcoder *transcoder, struct slice text);
