#include "apply/sink/output.h"

#include <errno.h>
#include <glib.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    WRITE_SIZE = 64 << 10,
    PATIENCE_MILLISECONDS = 2000,
    /* After the halt, for a reader that is only slow. */
    GRACE_MILLISECONDS = 1000
};

struct output_sink {
    struct sink interface;
    int descriptor;
    bool is_file;
    const struct halt *halt;
    struct health *health;
    struct buffer lines;
    struct error failure;
};

static bool fail_unread(struct error *error)
{
    return fail(error, ERROR_UNAVAILABLE, "the standard output is not being read");
}

static bool await_room(struct output_sink *output)
{
    struct pollfd ends[] = {{output->descriptor, POLLOUT, 0},
                            {halt_descriptor(output->halt), POLLIN, 0}};
    if (poll(ends, G_N_ELEMENTS(ends), PATIENCE_MILLISECONDS) == 0) {
        struct error wait;
        fail_unread(&wait);
        health_set(output->health, &wait);
        poll(ends, G_N_ELEMENTS(ends), -1);
        health_clear(output->health);
    }
    return ends[0].revents != 0 || poll(ends, 1, GRACE_MILLISECONDS) > 0 ||
           fail_unread(&output->failure);
}

/* The descriptor is shared with other processes, so it stays blocking, and is given no more than
 * cannot block. That ends with a line where it can, so that a kill tears none. */
static size_t measure_write(const struct output_sink *output, struct reader rest)
{
    if (output->is_file || rest.left <= PIPE_BUF)
        return rest.left;
    const uint8_t *end = memrchr(rest.at, '\n', PIPE_BUF);
    return end != NULL ? (size_t)(end + 1 - rest.at) : PIPE_BUF;
}

static bool flush(struct sink *sink, struct error *error)
{
    struct output_sink *output = (struct output_sink *)sink;
    struct reader rest = reader_of(buffer_slice(&output->lines));
    while (output->failure.kind == ERROR_NONE && rest.left > 0 && await_room(output)) {
        ssize_t count = write(output->descriptor, rest.at, measure_write(output, rest));
        if (count < 0 && errno != EAGAIN)
            fail(&output->failure, ERROR_OPERATOR,
                 "cannot write to the standard output: %s; start the node again, with a reader",
                 strerror(errno));
        read_slice(&rest, (size_t)MAX(count, 0));
    }
    buffer_reset(&output->lines);
    if (output->failure.kind != ERROR_NONE)
        *error = output->failure;
    return output->failure.kind == ERROR_NONE;
}

static bool write_line(struct sink *sink, const struct record *record, struct error *error)
{
    struct output_sink *output = (struct output_sink *)sink;
    put_slice(&output->lines, record->value);
    put_u8(&output->lines, '\n');
    return output->lines.size < WRITE_SIZE || flush(sink, error);
}

static bool settle(struct sink *sink, struct error *error)
{
    struct output_sink *output = (struct output_sink *)sink;
    if (output->is_file && flush(sink, error) && fdatasync(output->descriptor) != 0)
        fail(&output->failure, ERROR_OPERATOR,
             "cannot sync the standard output: %s; check its disk", strerror(errno));
    return flush(sink, error);
}

static void close_sink(struct sink *sink)
{
    buffer_free(&((struct output_sink *)sink)->lines);
    g_free(sink);
}

struct sink *output_sink_open(int descriptor, const struct halt *halt, struct health *health)
{
    static const struct sink_operations operations = {write_line, flush, settle, close_sink};
    struct stat facts;
    struct output_sink *output = g_new(struct output_sink, 1);
    *output =
        (struct output_sink){.interface = {&operations},
                             .descriptor = descriptor,
                             .is_file = fstat(descriptor, &facts) == 0 && S_ISREG(facts.st_mode),
                             .halt = halt,
                             .health = health};
    return &output->interface;
}
