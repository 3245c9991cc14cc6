#include "capture/physical/intake.h"

#include "capture/source/files.h"
#include "capture/source/stream.h"

struct intake *intake_open(const struct log_plan *plan, const struct source_facts *facts,
                           uint64_t position, struct error *error)
{
    struct intake *intake = g_new0(struct intake, 1);
    intake->timeline = facts->identity.timeline;
    intake->streamed = plan->source == LOG_SOURCE_STREAM;
    struct wal_source *source = intake->streamed
                                    ? wal_stream_open(&intake->feed)
                                    : wal_files_open(facts->wal_directory, &facts->identity, error);
    if (source == NULL) {
        g_free(intake);
        return NULL;
    }
    intake->reader = wal_reader_new(source, &facts->identity, position);
    return intake;
}

void intake_close(struct intake *intake)
{
    if (intake == NULL)
        return;
    wal_reader_free(intake->reader);
    feed_close(intake->feed);
    g_free(intake);
}

uint64_t intake_wanted(const struct intake *intake)
{
    return intake->streamed ? wal_reader_wanted(intake->reader) : FEED_NOTHING;
}

enum feed_news intake_listen(struct intake *intake, uint64_t now, struct error *error)
{
    if (intake->feed == NULL)
        return FEED_QUIET;
    enum feed_news news = feed_poll(intake->feed, intake_wanted(intake), now, error);
    intake->flushed = MAX(intake->flushed, feed_flushed(intake->feed));
    if (news == FEED_ENDED || news == FEED_FAILED)
        g_clear_pointer(&intake->feed, feed_close);
    return news;
}

void intake_rest(struct intake *intake, bool waiting, struct rest *rest)
{
    if (intake->feed != NULL)
        feed_rest(intake->feed, rest);
    if (waiting && !intake->streamed)
        rest_watch(rest, wal_reader_descriptor(intake->reader), POLLIN);
}
