/* Random transactions go through a writer and a reader. Each side describes what it saw, a line a
 * change, and the two accounts must be equal. */
#include "dataplane/base/checksum.h"
#include "dataplane/message/log_reader.h"
#include "dataplane/message/log_writer.h"
#include "tests/support/test.h"

enum {
    INCARNATION = 3,
    NOISE_SIZE = 12 * LOG_MESSAGE_TARGET_SIZE
};

struct trip {
    GRand *random;
    uint8_t *noise;
    GPtrArray *tables;
    struct log_writer *writer;
    uint64_t position;
    GString *written;

    struct log_reader reader;
    struct log_place place;
    GString *read;
    size_t read_committed; /* The length of `read` before any unfinished pieces. */
    uint64_t begun;
    unsigned pieces, joins, restarts;
};

static size_t below(struct trip *trip, size_t limit)
{
    return g_rand_int(trip->random) % limit;
}

static struct table *make_table(size_t number, size_t width)
{
    g_autofree char *name = g_strdup_printf("table_%zu", number);
    g_autofree struct column *columns = g_new(struct column, width);
    for (size_t index = 0; index < width; index++)
        columns[index] = (struct column){
            "a_column_with_a_long_name", {"pg_catalog", "text"}, -1, 0, 0, .recipe = NULL};
    return table_new(
        &(struct table_shape){.name = {"public", name}, .columns = columns, .column_count = width});
}

static void trip_open(struct trip *trip, size_t table_count, size_t width)
{
    *trip = (struct trip){.random = g_rand_new_with_seed(test_seed()),
                          .noise = g_malloc(NOISE_SIZE),
                          .tables = g_ptr_array_new_with_free_func(table_release),
                          .writer = log_writer_new(INCARNATION, 0),
                          .written = g_string_new(""),
                          .place = {.incarnation = INCARNATION},
                          .read = g_string_new("")};
    for (size_t at = 0; at < NOISE_SIZE; at += 4)
        store_u32(trip->noise + at, g_rand_int(trip->random));
    for (size_t number = 0; number < table_count; number++)
        g_ptr_array_add(trip->tables, make_table(number, width));
}

static void trip_close(struct trip *trip)
{
    log_reader_clear(&trip->reader);
    log_writer_free(trip->writer);
    g_ptr_array_unref(trip->tables);
    g_string_free(trip->written, TRUE);
    g_string_free(trip->read, TRUE);
    g_free(trip->noise);
    g_rand_free(trip->random);
}

static void describe_begin(GString *account, const struct transaction *transaction)
{
    g_string_append_printf(account, "begin %lu %u %ld %lu %s\n", transaction->position,
                           transaction->xid, transaction->commit_time, transaction->version,
                           transaction->origin);
}

static void describe(GString *account, const struct change *change, struct slice descriptor)
{
    g_string_append_printf(account, "%d %lx", change->kind, table_fingerprint(descriptor));
    if (change->kind <= CHANGE_DELETE)
        g_string_append_printf(account, " %d %x %x", change->old_kind,
                               checksum(change->old_row.bytes, change->old_row.size),
                               checksum(change->new_row.bytes, change->new_row.size));
    else if (change->kind != CHANGE_TRUNCATE)
        g_string_append(account, change->reason);
    g_string_append_c(account, '\n');
}

static void read_changes(struct trip *trip)
{
    struct log_reader *reader = &trip->reader;
    struct change change;
    struct error error;
    enum log_step step;
    while ((step = log_reader_next(reader, &change, &error)) == LOG_STEP_CHANGE) {
        trip->joins += change.holder != reader->message;
        if (change.kind != CHANGE_BEGIN) {
            describe(trip->read, &change, log_reader_table(reader, change.table));
            continue;
        }
        if (change.transaction.origin[0] != '\0' && (reader->header.flags & LOG_FOREIGN) == 0)
            cr_assert_fail("a message with an origin is not marked");
        if (change.transaction.position != trip->begun)
            describe_begin(trip->read, &change.transaction);
        trip->begun = change.transaction.position;
    }
    cr_assert_eq(step, LOG_STEP_END, "%s", error.text);
}

static void read_finished_messages(struct trip *trip)
{
    while (log_writer_ready(trip->writer)) {
        g_autoptr(message_handle) message = log_writer_take(trip->writer);
        struct error error;
        cr_assert(message_verify(message, &error));
        cr_assert_lt(message->size, 12 * LOG_MESSAGE_TARGET_SIZE);
        cr_assert(log_reader_open(&trip->reader, message, &error), "%s", error.text);
        cr_assert_eq(trip->reader.header.after, trip->place.position);
        enum log_verdict verdict = log_admit(&trip->place, &trip->reader.header, &error);
        cr_assert(verdict == LOG_TAKE || verdict == LOG_RESTART);
        if (verdict == LOG_RESTART) {
            g_string_truncate(trip->read, trip->read_committed);
            trip->restarts++;
        }
        read_changes(trip);
        if ((trip->reader.header.flags & LOG_MORE) != 0)
            trip->pieces++;
        else
            trip->read_committed = trip->read->len;
    }
}

static struct slice random_row(struct trip *trip, size_t largest)
{
    size_t size = below(trip, largest);
    return (struct slice){trip->noise + below(trip, NOISE_SIZE - size), size};
}

static void write_row(struct trip *trip, struct change *change, struct table *table, size_t largest)
{
    if (change->kind != CHANGE_INSERT)
        change->old_kind = change->kind == CHANGE_UPDATE ? below(trip, 3) : 1 + below(trip, 2);
    change->old_row = random_row(trip, change->old_kind != OLD_ROW_ABSENT ? largest : 1);
    change->new_row = random_row(trip, change->kind != CHANGE_DELETE ? largest : 1);
    struct buffer *row = log_writer_begin_row(trip->writer, change->kind, table, change->old_kind);
    put_slice(row, change->old_row);
    log_writer_new_row(trip->writer);
    put_slice(row, change->new_row);
    if (!log_writer_end_row(trip->writer))
        cr_assert_fail("a row was refused");
}

static void write_change(struct trip *trip, size_t largest_row)
{
    struct table *table = trip->tables->pdata[below(trip, trip->tables->len)];
    struct change change = {.kind = CHANGE_INSERT + below(trip, 6), .reason = "was rewritten"};
    if (change.kind <= CHANGE_DELETE)
        write_row(trip, &change, table, largest_row);
    else if (change.kind == CHANGE_TRUNCATE)
        log_writer_truncate(trip->writer, table);
    else
        log_writer_notice(trip->writer, change.kind, table, change.reason);
    describe(trip->written, &change, table->encoded);
}

static void write_transaction(struct trip *trip, size_t changes, size_t largest_row, bool commit)
{
    trip->position += 1 + below(trip, 1000);
    const struct transaction transaction = {
        trip->position,        g_rand_int(trip->random),          -(int64_t)below(trip, 1000),
        below(trip, SIZE_MAX), below(trip, 8) == 0 ? "west" : "", 0};
    size_t before = trip->written->len;
    log_writer_begin(trip->writer, &transaction);
    if (changes > 0)
        describe_begin(trip->written, &transaction);
    for (size_t count = 0; count < changes; count++)
        write_change(trip, largest_row);
    if (commit) {
        log_writer_commit(trip->writer);
        return;
    }
    if (below(trip, 2) == 0) /* In the middle of a row. */
        put_u8(log_writer_begin_row(trip->writer, CHANGE_INSERT, trip->tables->pdata[0], 0), 1);
    log_writer_abandon(trip->writer);
    g_string_truncate(trip->written, before);
}

static void travel(struct trip *trip, int transactions)
{
    static const size_t shapes[][2] = {{4, 100},   {4, 100},    {4, 100},
                                       {60, 3000}, {600, 3000}, {6, NOISE_SIZE}};
    if (test_full())
        transactions *= 20;
    else if (test_light())
        transactions /= 2;
    for (int count = 0; count < transactions; count++) {
        const size_t *shape = shapes[below(trip, G_N_ELEMENTS(shapes))];
        write_transaction(trip, below(trip, shape[0]), shape[1], below(trip, 4) > 0);
        if (below(trip, 8) == 0)
            log_writer_flush(trip->writer);
        read_finished_messages(trip);
    }
    write_transaction(trip, 0, 1, true);
    log_writer_flush(trip->writer);
    read_finished_messages(trip);
    cr_assert_eq(trip->place.position, trip->position);
    cr_assert(g_string_equal(trip->read, trip->written));
    cr_assert(trip->pieces > 0 && trip->joins > 0 && trip->restarts > 0);
}

Test(log_messages, round_trip_with_pieces_fragments_and_abandoned_transactions)
{
    struct trip trip;
    trip_open(&trip, 5, 3);
    travel(&trip, 600);
    trip_close(&trip);
}

Test(log_messages, round_trip_with_many_wide_tables)
{
    struct trip trip;
    trip_open(&trip, 400, 150);
    travel(&trip, 200);
    trip_close(&trip);
}

/* Reads a body as if it had arrived under a good checksum. Returns the number of changes, or -1. */
static int count_changes(struct slice body)
{
    g_autoptr(message_handle) message = message_new(MESSAGE_LOG, &body, 1);
    g_autoptr(GString) account = g_string_new("");
    struct log_reader reader = {0};
    struct change change;
    struct error error;
    enum log_step step = LOG_STEP_MALFORMED;
    int count = 0;
    if (log_reader_open(&reader, message, &error)) {
        for (; (step = log_reader_next(&reader, &change, &error)) == LOG_STEP_CHANGE; count++) {
            /* Describing touches every byte that the change points to. */
            if (change.kind == CHANGE_BEGIN)
                describe_begin(account, &change.transaction);
            else
                describe(account, &change, log_reader_table(&reader, change.table));
        }
    }
    log_reader_clear(&reader);
    return step == LOG_STEP_END ? count : -1;
}

Test(log_messages, truncated_or_mutated_ones_are_read_within_their_bounds)
{
    struct trip trip;
    trip_open(&trip, 3, 1);
    for (int count = 0; count < 4; count++)
        write_transaction(&trip, 5, 20, true);
    log_writer_flush(trip.writer);
    g_autoptr(message_handle) message = log_writer_take(trip.writer);
    struct slice body = message_body(message);
    cr_assert_eq(count_changes(body), 24);

    /* Only a cut between two entries can look sound, and the frame's size catches that. */
    int sound_cuts = 0;
    for (size_t size = 0; size < body.size; size++)
        sound_cuts += count_changes((struct slice){body.bytes, size}) >= 0;
    cr_assert_eq(sound_cuts, 24);

    int refused = 0;
    for (int round = 0; round < 10000; round++) {
        g_autofree uint8_t *changed = g_memdup2(body.bytes, body.size);
        changed[below(&trip, body.size)] = (uint8_t)below(&trip, round % 2 == 0 ? 10 : 256);
        refused += count_changes((struct slice){changed, body.size}) < 0;
    }
    cr_assert_gt(refused, 0);
    trip_close(&trip);
}

static void open_with_large_row(struct trip *trip)
{
    trip_open(trip, 1, 1);
    log_writer_begin(trip->writer, &(struct transaction){.position = 1, .origin = ""});
    struct buffer *row =
        log_writer_begin_row(trip->writer, CHANGE_INSERT, trip->tables->pdata[0], 0);
    log_writer_new_row(trip->writer);
    put_bytes(row, trip->noise, NOISE_SIZE);
    cr_assert(log_writer_end_row(trip->writer));
}

Test(log_messages, a_row_that_lacks_a_fragment_is_malformed)
{
    struct trip trip;
    open_with_large_row(&trip);
    log_writer_commit(trip.writer);
    message_release(log_writer_take(trip.writer));
    enum log_step step = LOG_STEP_END;
    while (log_writer_ready(trip.writer)) {
        g_autoptr(message_handle) message = log_writer_take(trip.writer);
        struct change change;
        struct error error;
        cr_assert(log_reader_open(&trip.reader, message, &error));
        while ((step = log_reader_next(&trip.reader, &change, &error)) == LOG_STEP_CHANGE)
            cr_assert_eq(change.kind, CHANGE_BEGIN);
    }
    cr_assert_eq(step, LOG_STEP_MALFORMED);
    trip_close(&trip);
}

Test(log_messages, a_fragment_takes_no_memory_for_the_size_that_it_claims)
{
    struct trip trip;
    open_with_large_row(&trip);
    g_autoptr(message_handle) first = log_writer_take(trip.writer);
    store_u32(first->bytes + first->size - LOG_MESSAGE_TARGET_SIZE - 4, LOG_CHANGE_SIZE_LIMIT);
    struct error error;
    cr_assert(log_reader_open(&trip.reader, first, &error));
    read_changes(&trip);
    cr_assert_eq(trip.reader.whole_size, LOG_CHANGE_SIZE_LIMIT);
    cr_assert_leq(trip.reader.joined->size, 4 * first->size);
    trip_close(&trip);
}
