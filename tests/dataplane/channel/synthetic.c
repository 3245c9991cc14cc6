#include "tests/dataplane/channel/synthetic.h"

#include <inttypes.h>

#include "dataplane/message/log_format.h"
#include "tests/support/settings.h"

struct message *synthetic_message(uint64_t number)
{
    uint64_t mixed = number * UINT64_C(0x9E3779B97F4A7C15);
    uint64_t range = mixed >> 60U == 0 ? 256 << 10 : 2000;
    size_t words = 8 + (mixed >> 20U) % range / sizeof(uint64_t);
    g_autofree uint64_t *filler = g_new(uint64_t, words);
    for (size_t index = 0; index < words; index++)
        filler[index] = mixed + index;
    uint8_t header[LOG_HEADER_SIZE];
    log_header_write(&(struct log_header){.incarnation = SYNTHETIC_INCARNATION,
                                          .after = number - 1,
                                          .through = number},
                     header);
    struct slice parts[] = {{header, sizeof header}, {(uint8_t *)filler, words * sizeof *filler}};
    return message_new(MESSAGE_LOG, parts, G_N_ELEMENTS(parts));
}

static void source_seek(struct cursor *cursor, uint64_t position)
{
    struct synthetic_source *source = (struct synthetic_source *)cursor;
    source->sought = position;
    /* A real cursor may land early too, and the receiver has to drop the repeat. */
    source->position = position > 0 ? position - 1 : 0;
}

static struct message *source_next(struct cursor *cursor)
{
    struct synthetic_source *source = (struct synthetic_source *)cursor;
    return source->position < source->end ? synthetic_message(++source->position) : NULL;
}

static uint64_t source_lacks(const struct cursor *cursor)
{
    (void)cursor;
    return 0;
}

static void source_release(struct cursor *cursor, uint64_t position)
{
    ((struct synthetic_source *)cursor)->released = position;
}

struct synthetic_source synthetic_source(uint64_t end)
{
    static const struct cursor_operations operations = {source_seek, source_next, source_lacks,
                                                        source_release};
    return (struct synthetic_source){.cursor = {&operations}, .end = end};
}

static uint64_t sink_position(const struct appender *appender)
{
    return *((const struct synthetic_sink *)appender)->position;
}

static bool sink_has_room(struct appender *appender)
{
    return sink_position(appender) < ((struct synthetic_sink *)appender)->limit;
}

static void sink_append(struct appender *appender, struct message *message, struct log_mark mark)
{
    uint64_t next = sink_position(appender) + 1;
    g_autoptr(message_handle) expected = synthetic_message(next);
    if (mark.through != next || !slice_equal(message_body(message), message_body(expected)))
        test_abort("message %" PRIu64 " is not the expected %" PRIu64, mark.through, next);
    *((struct synthetic_sink *)appender)->position = next;
    message_release(message);
}

struct synthetic_sink synthetic_sink(uint64_t *position)
{
    static const struct appender_operations operations = {.has_room = sink_has_room,
                                                          .append = sink_append,
                                                          .position = sink_position,
                                                          .durable_position = sink_position};
    return (struct synthetic_sink){{.operations = &operations}, position, UINT64_MAX};
}
