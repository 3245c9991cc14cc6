/* A client's line to a node: one request at a time, over a socket that may be lost at any moment.
 */
#pragma once

#include "dataplane/client/client.h"
#include "dataplane/client/wire.h"

enum {
    LINE_ERROR_SIZE = 1024
};

struct line {
    struct dialer dialer; /* With no `dial`, it goes by these: */
    char **data_dirs;
    int descriptor; /* -1 while there is no connection. */
    struct buffer answer;
    char error[LINE_ERROR_SIZE];
};

/* Sets the error, and returns the status. */
enum tailrace_status line_fail(struct line *line, enum tailrace_status status, const char *format,
                               ...) __attribute__((format(printf, 3, 4)));

/* Tries the nodes in turn, until one takes the hello, one refuses it for good, or the deadline has
 * passed. `rest` is as below. */
enum tailrace_status line_open(struct line *line, const struct buffer *hello, uint64_t deadline,
                               struct reader *rest);

/* On TAILRACE_OK, `rest` is what the answer gives, valid until the next call. TAILRACE_UNAVAILABLE
 * means that the connection is lost, and that the request may or may not have been obeyed. */
enum tailrace_status line_ask(struct line *line, const struct buffer *request, uint64_t deadline,
                              struct reader *rest);

/* Closes the connection, if there is one, after those last words, which may be NULL. */
void line_hang_up(struct line *line, const struct buffer *last_words);
