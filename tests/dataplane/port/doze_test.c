#include "dataplane/base/clock.h"
#include "dataplane/port/doze.h"
#include "tests/support/test.h"

#define START (1000 * SECOND)

static uint64_t span_after(size_t size, unsigned count, uint64_t silence)
{
    struct datagram datagrams[PORT_BURST_LIMIT] = {0};
    for (unsigned index = 0; index < count; index++)
        datagrams[index] = (struct datagram){.size = size};
    struct doze doze = {0};
    doze_note_received(&doze, datagrams, count, START);
    return doze_span(&doze, START + silence);
}

Test(doze, only_single_messages_keep_the_sleeps_short)
{
    cr_assert_eq(span_after(300, 0, 0), MILLISECOND);
    cr_assert_eq(span_after(40, 1, 10 * MILLISECOND), MILLISECOND);
    cr_assert_lt(span_after(300, 1, 10 * MILLISECOND), 100 * MICROSECOND);
    cr_assert_eq(span_after(300, 1, 200 * MILLISECOND), MILLISECOND);
    cr_assert_gt(span_after(DATAGRAM_SIZE_LIMIT, PORT_BURST_LIMIT, 0), 200 * MICROSECOND);
    cr_assert_eq(span_after(DATAGRAM_SIZE_LIMIT, PORT_BURST_LIMIT, 10 * MILLISECOND), MILLISECOND);
}

Test(doze, the_gaps_of_a_long_flood_get_the_longest_sleeps_until_it_ends)
{
    struct doze doze = {0};
    uint64_t now = START;
    for (; now < START + SECOND; now += 4 * MILLISECOND) {
        doze_note_traffic(&doze, PORT_BURST_LIMIT, now);
        cr_assert_eq(doze_span(&doze, now + MILLISECOND) == MILLISECOND,
                     now >= START + 200 * MILLISECOND);
    }
    now += 50 * MILLISECOND;
    doze_note_received(&doze, &(struct datagram){.size = 300}, 1, now);
    cr_assert_lt(doze_span(&doze, now), 100 * MICROSECOND);
}

/* Each end sleeps as it is told. One sends a window whenever it has heard that the last arrived. */
static unsigned windows_in_a_second(unsigned packets)
{
    struct doze ends[2] = {0};
    uint64_t wakes[2] = {START, START + 100 * MICROSECOND};
    unsigned awaited = 0;
    unsigned passes = 0;
    while (wakes[0] < START + SECOND) {
        unsigned end = wakes[1] < wakes[0];
        if (end == awaited) {
            doze_note_traffic(&ends[end], packets, wakes[end]);
            awaited = 1 - end;
            passes++;
        }
        wakes[end] += doze_span(&ends[end], wakes[end]);
    }
    return passes / 2;
}

Test(doze, a_sender_that_its_window_holds_back_is_answered_soon)
{
    for (unsigned packets = 1; packets <= PORT_BURST_LIMIT; packets++)
        cr_assert_gt(windows_in_a_second(packets), 3500, "with %u packets", packets);
}

Test(doze, a_routine_message_neither_shortens_the_sleeps_nor_hides_news)
{
    for (int has_news = 0; has_news < 2; has_news++) {
        struct doze doze = {0};
        doze_note_received(&doze, &(struct datagram){.size = has_news ? 300 : 40}, 1, START);
        doze_note_received(&doze, &(struct datagram){.size = 300}, 1, START + MILLISECOND);
        doze_withdraw_news(&doze);
        cr_assert_eq(doze_span(&doze, START + 10 * MILLISECOND) < 100 * MICROSECOND, has_news);
    }
}
