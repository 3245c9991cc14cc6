#include "dataplane/port/doze.h"

#include <glib.h>

#include "dataplane/base/clock.h"

#define SHORTEST_SLEEP (50 * MICROSECOND)
/* A ring of 1,024 frames takes longer than this to fill, at 25 Gbit/s. */
#define FLOODED_SLEEP (250 * MICROSECOND)
#define FLOOD_SPAN (5 * MILLISECOND)
/* Full bursts that keep coming, as in a load. The databases then need the cores more than any row
 * needs its fraction of a millisecond. */
#define BULK_GAP (30 * MILLISECOND)
#define BULK_SPAN (200 * MILLISECOND)
/* These cost 2 to 3% of a core. */
#define LONGEST_SLEEP MILLISECOND

enum {
    /* Acknowledgements and keep-alives are smaller, and any row is larger. */
    NEWS_SIZE = 128,
    FLOOD_COUNT = 16,
    BULK_COUNT = 8,
    /* A sleep is this fraction of the silence so far, and at most that of the time since news. */
    SILENCE_DIVISOR = 4,
    NEWS_DIVISOR = 128,
};

static bool is_flooded(const struct doze *doze, uint64_t now)
{
    return now - doze->last_flood < FLOOD_SPAN;
}

void doze_note_traffic(struct doze *doze, unsigned count, uint64_t now)
{
    if (count > 0)
        doze->last_traffic = now;
    if (count >= FLOOD_COUNT) {
        doze->last_news = 0;
        doze->last_flood = now;
    }
    if (count >= BULK_COUNT) {
        doze->bulk_since = now - doze->last_bulk < BULK_GAP ? doze->bulk_since : now;
        doze->last_bulk = now;
    }
}

void doze_note_received(struct doze *doze, const struct datagram *datagrams, unsigned count,
                        uint64_t now)
{
    doze_note_traffic(doze, count, now);
    doze->news_before = doze->last_news;
    for (unsigned index = 0; index < count && !is_flooded(doze, now); index++) {
        if (datagrams[index].size >= NEWS_SIZE)
            doze->last_news = now;
    }
}

void doze_withdraw_news(struct doze *doze)
{
    doze->last_news = doze->news_before;
}

uint64_t doze_span(const struct doze *doze, uint64_t now)
{
    /* The longest sleeps are kept for the gaps. Right after a burst, the sender may be waiting for
     * its acknowledgement, and ngtcp2 sizes the window for the shortest round trip that it has
     * seen.
     */
    if (now - doze->last_bulk < BULK_GAP && doze->last_bulk - doze->bulk_since >= BULK_SPAN)
        return CLAMP(now - doze->last_bulk, FLOODED_SLEEP, LONGEST_SLEEP);
    uint64_t span =
        MIN((now - doze->last_traffic) / SILENCE_DIVISOR, (now - doze->last_news) / NEWS_DIVISOR);
    uint64_t least = is_flooded(doze, now) ? FLOODED_SLEEP : SHORTEST_SLEEP;
    return CLAMP(span, least, LONGEST_SLEEP);
}
