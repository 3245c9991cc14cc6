/* How long a thread may sleep on a port that no interrupt tells of a frame.
 *
 * Each wake costs several microseconds, and each sleep is latency. So sleeps are short while single
 * messages are arriving, longer in a backlog, and longest in silence or in the gaps of a long
 * flood. Zeroed memory is silence. */
#pragma once

#include "dataplane/port/port.h"

struct doze {
    uint64_t last_traffic;
    uint64_t last_news;
    uint64_t news_before; /* The last burst. */
    uint64_t last_flood;
    uint64_t bulk_since;
    uint64_t last_bulk;
};

/* A burst that was sent, or whose content is of no account. */
void doze_note_traffic(struct doze *doze, unsigned count, uint64_t now);

void doze_note_received(struct doze *doze, const struct datagram *datagrams, unsigned count,
                        uint64_t now);

/* The last burst that was received has turned out to be none. */
void doze_withdraw_news(struct doze *doze);

uint64_t doze_span(const struct doze *doze, uint64_t now);
