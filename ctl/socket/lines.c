#include "ctl/socket/lines.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "dataplane/base/clock.h"

struct lines lines_open(int descriptor, const struct halt *halt)
{
    return (struct lines){descriptor, halt, g_string_new(NULL)};
}

void lines_close(struct lines *lines)
{
    close(lines->descriptor);
    g_string_free(lines->input, TRUE);
}

/* After a call that failed: whether to try it again. */
static bool await_ready(const struct lines *lines, short events, uint64_t deadline)
{
    struct pollfd watched[] = {{.fd = lines->descriptor, .events = events},
                               {.fd = halt_descriptor(lines->halt), .events = POLLIN}};
    uint64_t now = clock_now();
    if ((errno != EAGAIN && errno != EINTR) || now >= deadline)
        return false;
    poll(watched, G_N_ELEMENTS(watched), (int)MIN((deadline - now) / MILLISECOND + 1, INT_MAX));
    return !halt_raised(lines->halt);
}

char *lines_read(struct lines *lines, size_t limit, uint64_t deadline)
{
    GString *input = lines->input;
    const char *end = memchr(input->str, '\n', input->len);
    for (ssize_t size = 1; end == NULL && size != 0 && input->len <= limit;) {
        char chunk[16384];
        size = recv(lines->descriptor, chunk, sizeof chunk, 0);
        if (size < 0 && !await_ready(lines, POLLIN, deadline))
            return NULL;
        g_string_append_len(input, chunk, MAX(size, 0));
        if (size > 0)
            end = memchr(input->str + input->len - size, '\n', (size_t)size);
    }
    if (input->len == 0)
        return NULL;
    size_t length = end != NULL ? (size_t)(end - input->str) : input->len;
    char *line = g_strndup(input->str, length);
    g_string_erase(input, 0, (gssize)MIN(length + 1, input->len));
    return line;
}

bool lines_write(struct lines *lines, const char *line, uint64_t deadline)
{
    g_autofree char *ended = g_strconcat(line, "\n", NULL);
    size_t length = strlen(ended);
    for (size_t sent = 0; sent < length;) {
        ssize_t size = send(lines->descriptor, ended + sent, length - sent, MSG_NOSIGNAL);
        if (size < 0 && !await_ready(lines, POLLOUT, deadline))
            return false;
        sent += (size_t)MAX(size, 0);
    }
    return true;
}
