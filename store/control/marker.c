#include "store/control/marker.h"

enum {
    ORIGIN_SIZE_LIMIT = 255
};

static bool skip_text(struct reader *reader, const char *text)
{
    struct slice expected = {(const uint8_t *)text, strlen(text)};
    return slice_equal(read_slice(reader, expected.size), expected) && !reader->failed;
}

bool marker_is_wait(struct slice content)
{
    struct reader reader = reader_of(content);
    return skip_text(&reader, MARKER_WAIT) && reader_finished(&reader);
}

char *marker_read_origin(struct slice content, const char *cluster)
{
    struct reader reader = reader_of(content);
    if (!skip_text(&reader, MARKER_ORIGIN) || !skip_text(&reader, cluster) ||
        !skip_text(&reader, " ") || reader.left == 0 || reader.left > ORIGIN_SIZE_LIMIT)
        return NULL;
    for (size_t index = 0; index < reader.left; index++) {
        if (!g_ascii_isgraph(reader.at[index]))
            return NULL;
    }
    return g_strndup((const char *)reader.at, reader.left);
}
