#include "dataplane/client/line.h"

#include <errno.h>
#include <glib.h>
#include <poll.h>
#include <unistd.h>

#include "dataplane/base/clock.h"
#include "dataplane/client/unix_socket.h"

#define REDIAL_PAUSE (20 * MILLISECOND)
/* So that a node which is frozen leaves time for the next. */
#define HELLO_PATIENCE (5 * SECOND)

enum {
    READ_SIZE = 64 << 10
};

enum tailrace_status line_fail(struct line *line, enum tailrace_status status, const char *format,
                               ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_strlcpy(line->error, text, sizeof line->error);
    return status;
}

/* False once the deadline has passed, or the dialer has cancelled. */
static bool await(const struct line *line, int descriptor, short events, uint64_t deadline)
{
    struct pollfd watched[] = {{descriptor, events, 0}, {line->dialer.cancel, POLLIN, 0}};
    for (uint64_t now = clock_now(); now < deadline; now = clock_now()) {
        struct timespec span = clock_timespec(deadline - now);
        if (ppoll(watched, G_N_ELEMENTS(watched), deadline == NEVER ? NULL : &span, NULL) > 0)
            return watched[0].revents != 0;
    }
    return false;
}

static bool send_all(const struct line *line, struct slice frame, uint64_t deadline)
{
    for (struct reader rest = reader_of(frame); rest.left > 0;) {
        ssize_t count = send(line->descriptor, rest.at, rest.left, MSG_NOSIGNAL);
        if (count < 0 && (errno != EAGAIN || !await(line, line->descriptor, POLLOUT, deadline)))
            return false;
        read_slice(&rest, (size_t)MAX(count, 0));
    }
    return true;
}

static bool receive_frame(struct line *line, uint64_t deadline)
{
    struct buffer *answer = &line->answer;
    answer->size = 0;
    for (size_t whole = READ_SIZE; answer->size < whole;) {
        if (answer->capacity <= whole)
            buffer_grow(answer, whole - answer->size);
        if (!await(line, line->descriptor, POLLIN, deadline))
            return false;
        ssize_t count = recv(line->descriptor, answer->bytes + answer->size,
                             answer->capacity - answer->size - 1, 0);
        if (count == 0 || (count < 0 && errno != EAGAIN))
            return false;
        answer->size += (size_t)MAX(count, 0);
        if (answer->size >= FRAME_HEAD_SIZE)
            whole = FRAME_HEAD_SIZE + (size_t)load_u32(answer->bytes);
        if (whole > FRAME_HEAD_SIZE + FRAME_SIZE_LIMIT)
            return false;
    }
    return true;
}

void line_hang_up(struct line *line, const struct buffer *last_words)
{
    if (line->descriptor < 0)
        return;
    if (last_words != NULL)
        send_all(line, buffer_slice(last_words), 0);
    close(line->descriptor);
    line->descriptor = -1;
}

enum tailrace_status line_ask(struct line *line, const struct buffer *request, uint64_t deadline,
                              struct reader *rest)
{
    /* A node that refuses a client says why, and then hangs up. */
    bool is_sent = send_all(line, buffer_slice(request), deadline);
    bool is_answered = (is_sent || errno == EPIPE) && receive_frame(line, deadline);
    *rest = reader_of(buffer_slice(&line->answer));
    read_u32(rest);
    enum tailrace_status status = is_answered ? read_u8(rest) : TAILRACE_UNAVAILABLE;
    const char *reason = read_string(rest);
    if (!is_answered || rest->failed) {
        status = TAILRACE_UNAVAILABLE;
        reason = clock_now() >= deadline ? "the node does not answer; `tailrace status` may say why"
                                         : "the connection to the node was lost";
    }
    if (status == TAILRACE_UNAVAILABLE)
        line_hang_up(line, NULL);
    return status == TAILRACE_OK ? status : line_fail(line, status, "%s", reason);
}

static enum tailrace_status dial(struct line *line, const char *data_dir)
{
    if (line->dialer.dial != NULL)
        line->descriptor = line->dialer.dial(line->dialer.context);
    else
        line->descriptor = socket_at(data_dir, QUEUE_SOCKET_FILE, connect);
    if (line->descriptor >= 0)
        return TAILRACE_OK;
    bool is_denied = errno == EACCES;
    g_autofree char *place = data_dir != NULL ? g_build_filename(data_dir, QUEUE_SOCKET_FILE, NULL)
                                              : g_strdup("the node's " QUEUE_SOCKET_FILE);
    if (is_denied)
        return line_fail(
            line, TAILRACE_DENIED,
            "no permission to reach %s; name this user in an [access] section, and let "
            "it pass through the folders above",
            place);
    return line_fail(line, TAILRACE_UNAVAILABLE,
                     "nothing listens on %s; start the node, with a [queue] in its configuration",
                     place);
}

static enum tailrace_status greet(struct line *line, const char *data_dir,
                                  const struct buffer *hello, uint64_t deadline,
                                  struct reader *rest)
{
    enum tailrace_status status = dial(line, data_dir);
    if (status == TAILRACE_OK)
        status = line_ask(line, hello, deadline, rest);
    if (status != TAILRACE_OK)
        line_hang_up(line, NULL);
    return status;
}

enum tailrace_status line_open(struct line *line, const struct buffer *hello, uint64_t deadline,
                               struct reader *rest)
{
    unsigned count = line->dialer.dial != NULL ? 1 : g_strv_length(line->data_dirs);
    for (;;) {
        for (unsigned index = 0; index < count; index++) {
            enum tailrace_status status =
                greet(line, line->dialer.dial != NULL ? NULL : line->data_dirs[index], hello,
                      clock_now() + HELLO_PATIENCE, rest);
            if (status != TAILRACE_UNAVAILABLE)
                return status;
        }
        uint64_t next = clock_now() + REDIAL_PAUSE;
        if (next >= deadline || await(line, line->dialer.cancel, POLLIN, next))
            return TAILRACE_UNAVAILABLE;
    }
}
