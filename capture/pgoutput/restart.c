#include "capture/pgoutput/restart.h"

#include "capture/history/fork.h"
#include "dataplane/base/counted_bytes.h"
#include "dataplane/base/version_range.h"

/* u8 version, u64 incarnation, u64 start, u32 timeline, the view. */
static const char state_name[] = RESTART_STATE_NAME;

enum {
    FORMAT_VERSION = 1
};

static bool fail_version(const struct state *state, unsigned version, struct error *error)
{
    const struct version_range range = {FORMAT_VERSION, FORMAT_VERSION};
    return fail(error, ERROR_OPERATOR,
                "capture's state in the data_dir %s has format version %u, and this program reads "
                "%s; %s",
                state_directory(state), version, version_range_text(range).text,
                version_range_fix(range, version));
}

bool restart_check_format(struct state *state, struct error *error)
{
    g_autoptr(GBytes) bytes = NULL;
    if (!state_get(state, state_name, &bytes, error))
        return false;
    if (bytes == NULL)
        return true;
    struct reader reader = reader_of(slice_of_bytes(bytes));
    unsigned version = read_u8(&reader);
    return version <= FORMAT_VERSION || fail_version(state, version, error);
}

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
    struct reader reader = reader_of(slice_of_bytes(bytes));
    unsigned version = read_u8(&reader);
    if (version != FORMAT_VERSION)
        return fail_version(state, version, error);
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
    put_slice(&bytes, slice_of_bytes(view));
    bool saved = state_put(options->database->state, state_name, buffer_slice(&bytes), error);
    buffer_free(&bytes);
    return saved;
}
