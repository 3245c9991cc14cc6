/* Lines over a non-blocking socket, for the files of ctl/socket. Each call gives up at the
 * deadline, on the halt, or when the other end has gone. */
#pragma once

#include <glib.h>

#include "dataplane/runtime/halt.h"

struct lines {
    int descriptor;
    const struct halt *halt;
    GString *input;
};

/* Takes over the descriptor. */
struct lines lines_open(int descriptor, const struct halt *halt);
void lines_close(struct lines *lines);

/* Without its ending, for g_free; or NULL. A last line needs no ending. One that passes `limit` is
 * returned as soon as it does, so that the caller can refuse it. */
char *lines_read(struct lines *lines, size_t limit, uint64_t deadline);

bool lines_write(struct lines *lines, const char *line, uint64_t deadline);
