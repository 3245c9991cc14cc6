#include "dataplane/message/log_format.h"

#include "dataplane/base/lsn.h"

void log_header_write(const struct log_header *header, uint8_t bytes[LOG_HEADER_SIZE])
{
    store_u64(bytes, header->incarnation);
    store_u64(bytes + 8, header->after);
    store_u64(bytes + 16, header->through);
    store_u32(bytes + 24, header->piece);
    store_u8(bytes + 28, header->flags);
}

bool log_header_read(const struct message *message, struct log_header *header, struct error *error)
{
    struct reader reader = reader_of(message_body(message));
    header->incarnation = read_u64(&reader);
    header->after = read_u64(&reader);
    header->through = read_u64(&reader);
    header->piece = read_u32(&reader);
    header->flags = read_u8(&reader);
    if (reader.failed || message_kind(message) != MESSAGE_LOG || header->after >= header->through)
        return fail(error, ERROR_OPERATOR,
                    "a log message has a malformed header; run the same release of Tailrace on "
                    "every node");
    return true;
}

static bool check_follows(const struct log_place *place, const struct log_header *header,
                          struct error *error)
{
    if (header->incarnation != place->incarnation)
        return fail(error, ERROR_OPERATOR,
                    "the source began a new stream, so changes since " LSN_FORMAT
                    " may be missing; " FIX_START_AFRESH,
                    LSN_PARTS(place->position));
    if (header->after > place->position)
        return fail(error, ERROR_OPERATOR,
                    "the changes from " LSN_FORMAT " to " LSN_FORMAT
                    " are no longer in the queues, as when a target is restored from a "
                    "backup; " FIX_START_AFRESH,
                    LSN_PARTS(place->position), LSN_PARTS(header->after));
    if (header->through > place->position && header->piece != 0 &&
        (header->piece != place->next_piece || header->through != place->piece_through))
        return fail(error, ERROR_OPERATOR,
                    "piece %u of the transaction at " LSN_FORMAT
                    " came out of turn; restart this node to have it sent again",
                    header->piece, LSN_PARTS(header->through));
    return true;
}

enum log_verdict log_admit(struct log_place *place, const struct log_header *header,
                           struct error *error)
{
    if (!check_follows(place, header, error))
        return LOG_BROKEN;
    if (header->through <= place->position)
        return LOG_SKIP;
    bool restart = header->piece == 0 && place->next_piece != 0;
    bool more = (header->flags & LOG_MORE) != 0;
    place->next_piece = more ? header->piece + 1 : 0;
    place->piece_through = header->through;
    if (!more)
        place->position = header->through;
    return restart ? LOG_RESTART : LOG_TAKE;
}
