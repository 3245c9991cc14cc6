#include "dataplane/channel/cursor.h"

#include <assert.h>

#include "dataplane/message/log_format.h"

void appender_append_log(struct appender *appender, struct message *message)
{
    struct log_header header;
    struct error error;
    bool well_formed = log_header_read(message, &header, &error);
    assert(well_formed);
    struct log_mark mark = {
        .through = header.through,
        .first = header.piece == 0,
        .last = (header.flags & LOG_MORE) == 0,
    };
    counter_set(&appender->clock, header.clock);
    appender->operations->append(appender, message, mark);
}
