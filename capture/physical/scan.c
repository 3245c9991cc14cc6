#include "capture/physical/scan.h"

#include "dataplane/base/clock.h"

enum {
    PATIENCE_MILLISECONDS = 1000
};

struct scan {
    const struct database *database;
    const struct source_facts *facts;
    struct intake *intake;
};

struct scan *scan_open(const struct capture_options *options, const struct source_facts *facts,
                       uint64_t position, struct error *error)
{
    struct intake *intake = intake_open(options->plan, facts, position, error);
    if (intake == NULL)
        return NULL;
    if (position % facts->identity.segment_size == 0)
        wal_reader_skip_continued(intake->reader);
    return g_memdup2(&(struct scan){options->database, facts, intake}, sizeof(struct scan));
}

void scan_close(struct scan *scan)
{
    if (scan == NULL)
        return;
    intake_close(scan->intake);
    g_free(scan);
}

/* Files need no feed here, since the end is known to be flushed. */
static bool await_bytes(struct scan *scan, struct error *error)
{
    struct intake *intake = scan->intake;
    if (intake->streamed && intake->feed == NULL &&
        (intake->feed = feed_open(scan->database, &scan->facts->identity, intake_wanted(intake),
                                  error)) == NULL)
        return false;
    enum feed_news news = intake_listen(intake, clock_now(), error);
    if (news == FEED_QUIET) {
        struct rest rest;
        rest_start(&rest, NEVER);
        intake_rest(intake, true, &rest);
        poll(rest.descriptors, rest.count, rest.deadline == NEVER ? PATIENCE_MILLISECONDS : 0);
    }
    return news != FEED_FAILED;
}

enum wal_step scan_next(struct scan *scan, uint64_t limit, struct wal_record *record,
                        struct error *error)
{
    while (!halt_raised(scan->database->halt)) {
        enum wal_step step = wal_reader_next(scan->intake->reader, limit, record, error);
        if (step == WAL_WAITING && !await_bytes(scan, error))
            return WAL_FAILED;
        if (step != WAL_WAITING && step != WAL_AGAIN)
            return step;
    }
    fail(error, ERROR_UNAVAILABLE, "stopping");
    return WAL_FAILED;
}

/* Its first header is enough to tell. */
bool scan_find_gone(const struct capture_options *options, const struct source_facts *facts,
                    uint64_t position, bool *gone, struct error *error)
{
    uint64_t start = position - position % facts->identity.segment_size;
    g_autoptr(scan_handle) scan = scan_open(options, facts, start, error);
    struct wal_record record;
    if (scan == NULL)
        return false;
    *gone = scan_next(scan, MIN(start + WAL_LONG_HEADER_SIZE, facts->flushed), &record, error) ==
            WAL_FAILED;
    return !*gone || error->kind != ERROR_UNAVAILABLE;
}

bool scan_finds_record_across(const struct capture_options *options,
                              const struct source_facts *facts, uint64_t position)
{
    struct error ignored;
    struct wal_record record;
    g_autoptr(scan_handle) scan =
        scan_open(options, facts, position - position % facts->identity.segment_size, &ignored);
    while (scan != NULL && scan_next(scan, facts->flushed, &record, &ignored) == WAL_RECORD) {
        if (record.end > position)
            return record.start < position;
    }
    return false;
}
