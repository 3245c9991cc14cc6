#include "capture/source/stream.h"

struct wal_stream {
    struct wal_source source;
    struct feed *const *feed;
    struct feed_chunk lent;
};

static bool fetch(struct wal_source *source, uint64_t position, uint64_t limit, struct slice *bytes,
                  struct error *error)
{
    (void)error;
    struct wal_stream *stream = (struct wal_stream *)source;
    struct feed_chunk *lent = &stream->lent;
    if (!feed_chunk_holds(lent, position)) {
        feed_chunk_clear(lent);
        if (*stream->feed != NULL)
            feed_take(*stream->feed, position, lent);
    }
    *bytes = (struct slice){0};
    if (lent->message != NULL)
        *bytes = (struct slice){lent->bytes.bytes + (position - lent->start),
                                MIN(limit, lent->start + lent->bytes.size) - position};
    return true;
}

static void refresh(struct wal_source *source)
{
    feed_chunk_clear(&((struct wal_stream *)source)->lent);
}

static void close_stream(struct wal_source *source)
{
    refresh(source);
    g_free(source);
}

struct wal_source *wal_stream_open(struct feed *const *feed)
{
    static const struct wal_source_operations operations = {fetch, refresh, close_stream};
    struct wal_stream *stream = g_new0(struct wal_stream, 1);
    stream->source = (struct wal_source){&operations, -1};
    stream->feed = feed;
    return &stream->source;
}
