/* The intake: a reader of the WAL, from the source that the plan names, together with the feed that
 * tells it how far to read. Feeds come and go, since opening one blocks. One thread at a time. */
#pragma once

#include "capture/log_plan.h"
#include "capture/source/feed.h"
#include "capture/source_facts.h"
#include "capture/wal/reader.h"

struct intake {
    struct wal_reader *reader;
    bool streamed;
    uint32_t timeline;
    struct feed *feed; /* Owned. Its user sets it whenever it is NULL and one is wanted. */
    uint64_t flushed;  /* As last heard. */
};

struct intake *intake_open(const struct log_plan *plan, const struct source_facts *facts,
                           uint64_t position, struct error *error);

/* NULL is allowed. */
void intake_close(struct intake *intake);

/* For `feed_open`. */
uint64_t intake_wanted(const struct intake *intake);

/* Polls the feed, if there is one, and closes it when it ends. */
enum feed_news intake_listen(struct intake *intake, uint64_t now, struct error *error);

/* `waiting` is whether the reader said WAL_WAITING, and will be asked again. */
void intake_rest(struct intake *intake, bool waiting, struct rest *rest);
