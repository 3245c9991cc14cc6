#include "capture/pgoutput/restart.h"

#include "capture/history/fork.h"

/* u8 version, u64 incarnation, u64 start, u32 timeline, the view. */
static const char state_name[] = "capture/pgoutput";

enum {
    FORMAT_VERSION = 1
};

bool restart_load(const struct capture_options *options, struct restart *restart, GBytes **view,
                  struct error *error)
{
    struct state *state = options->database->state;
    g_autoptr(GBytes) bytes = NULL;
    if (!state_get(state, state_name, &bytes, error))
        return false;
    if (bytes == NULL)
        return appender_position(options->queue) == 0 ||
               fail(error, ERROR_OPERATOR,
                    "the send queue in the data_dir %s has content, but capture has no state to "
                    "continue it from; " FIX_START_COLD,
                    state_directory(state));
    struct reader reader = {g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), false};
    if (read_u8(&reader) != FORMAT_VERSION)
        return fail(error, ERROR_OPERATOR,
                    "capture's state in the data_dir %s has an unknown format; run the release "
                    "that wrote it",
                    state_directory(state));
    uint64_t incarnation = read_u64(&reader);
    restart->start = read_u64(&reader);
    restart->timeline = read_u32(&reader);
    if (reader.failed || incarnation != options->incarnation)
        return fail(error, ERROR_OPERATOR,
                    "capture's state in the data_dir %s belongs to another stream; %s",
                    state_directory(state), FIX_START_COLD);
    *view = g_bytes_new(reader.at, reader.left);
    return true;
}

bool restart_save(const struct capture_options *options, const struct restart *restart,
                  GBytes *view, struct error *error)
{
    struct buffer bytes = {0};
    put_u8(&bytes, FORMAT_VERSION);
    put_u64(&bytes, options->incarnation);
    put_u64(&bytes, restart->start);
    put_u32(&bytes, restart->timeline);
    put_bytes(&bytes, g_bytes_get_data(view, NULL), g_bytes_get_size(view));
    bool saved = state_put(options->database->state, state_name, buffer_slice(&bytes), error);
    buffer_free(&bytes);
    return saved;
}
