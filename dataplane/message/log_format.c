#include "dataplane/message/log_format.h"

#include "dataplane/base/lsn.h"

void anchor_put(struct buffer *buffer, struct anchor anchor)
{
    put_u64(buffer, anchor.position);
    put_u64(buffer, (uint64_t)anchor.time);
    put_u64(buffer, anchor.restart);
    put_u64(buffer, anchor.clock);
}

struct anchor anchor_read(struct reader *reader)
{
    struct anchor anchor = {.position = read_u64(reader)};
    anchor.time = (int64_t)read_u64(reader);
    anchor.restart = read_u64(reader);
    anchor.clock = read_u64(reader);
    return anchor;
}

void log_header_write(const struct log_header *header, uint8_t bytes[LOG_HEADER_SIZE])
{
    store_u64(bytes, header->incarnation);
    store_u64(bytes + 8, header->after);
    store_u64(bytes + 16, header->through);
    store_u32(bytes + 24, header->piece);
    store_u8(bytes + 28, header->flags);
    store_u64(bytes + 29, (uint64_t)header->time_before);
    store_u64(bytes + 37, (uint64_t)header->time);
    store_u64(bytes + 45, header->restart);
    store_u64(bytes + 53, (uint64_t)header->read_at);
    store_u64(bytes + LOG_SEALED_AT_OFFSET, (uint64_t)header->sealed_at);
    store_u64(bytes + 69, header->clock);
}

struct message *log_message_new(const struct log_header *header, uint32_t table_count,
                                struct slice descriptors, struct slice entries)
{
    uint8_t head[LOG_HEADER_SIZE + sizeof table_count];
    log_header_write(header, head);
    store_u32(head + LOG_HEADER_SIZE, table_count);
    const struct slice parts[] = {{head, sizeof head}, descriptors, entries};
    return message_new(MESSAGE_LOG, parts, G_N_ELEMENTS(parts));
}

static bool read_header(struct slice body, struct log_header *header)
{
    struct reader reader = reader_of(body);
    header->incarnation = read_u64(&reader);
    header->after = read_u64(&reader);
    header->through = read_u64(&reader);
    header->piece = read_u32(&reader);
    header->flags = read_u8(&reader);
    header->time_before = (int64_t)read_u64(&reader);
    header->time = (int64_t)read_u64(&reader);
    header->restart = read_u64(&reader);
    header->read_at = (int64_t)read_u64(&reader);
    header->sealed_at = (int64_t)read_u64(&reader);
    header->clock = read_u64(&reader);
    return !reader.failed && header->after < header->through;
}

struct log_header log_header_of_head(struct slice head)
{
    struct log_header header;
    struct reader reader = reader_of(head);
    read_slice(&reader, MESSAGE_FRAME_SIZE);
    return read_header(read_slice(&reader, LOG_HEADER_SIZE), &header) ? header
                                                                      : (struct log_header){0};
}

bool log_header_read(const struct message *message, struct log_header *header, struct error *error)
{
    if (!read_header(message_body(message), header) || message_kind(message) != MESSAGE_LOG)
        return fail(error, ERROR_OPERATOR,
                    "a log message has a malformed header; " FIX_SAME_RELEASE);
    return true;
}

static bool check_follows(const struct log_place *place, const struct log_header *header,
                          struct error *error)
{
    if (header->incarnation != place->incarnation &&
        (place->forebear == 0 || header->incarnation != place->forebear))
        return fail(error, ERROR_OPERATOR, "the changes after " LSN_FORMAT " are of another stream",
                    LSN_PARTS(place->position));
    if (header->after > place->position)
        return fail(error, ERROR_OPERATOR,
                    "the changes from " LSN_FORMAT " to " LSN_FORMAT " are missing",
                    LSN_PARTS(place->position), LSN_PARTS(header->after));
    if (header->through > place->position && header->piece != 0 &&
        (header->piece != place->next_piece || header->through != place->piece_through))
        return fail(error, ERROR_OPERATOR,
                    "piece %u of the transaction at " LSN_FORMAT " came out of turn", header->piece,
                    LSN_PARTS(header->through));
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
