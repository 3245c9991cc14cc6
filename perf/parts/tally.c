#include "perf/parts/tally.h"

#include <inttypes.h>

#include "dataplane/message/log_reader.h"
#include "dataplane/message/row.h"
#include "perf/parts/parts.h"
#include "tests/support/sql.h"

enum {
    HISTORY_COLUMNS = 6,
    DELTA_COLUMN = 3,
    PGOUTPUT_BEGIN_SIZE = 20,
    PGOUTPUT_COMMIT_SIZE = 25,
};

struct tally tally_of_database(const char *database)
{
    uint64_t count =
        g_ascii_strtoull(sql_value(database, "SELECT count(*) FROM pgbench_history"), NULL, 10);
    const char *amount = sql_value(database, "SELECT sum(delta) FROM pgbench_history");
    return (struct tally){count, count * TPCB_ROWS, g_ascii_strtoll(amount, NULL, 10)};
}

static int32_t delta_of(struct slice value)
{
    if (value.size != sizeof(int32_t))
        test_abort("a row of pgbench_history has no delta");
    return (int32_t)load_be32(value.bytes);
}

void tally_message(struct tally *tally, struct message *message)
{
    struct log_reader reader = {0};
    struct change change;
    struct error error;
    enum log_step step;
    bool begun = false; /* A backlog also lists commits that changed nothing. */
    require(message_verify(message, &error) && log_reader_open(&reader, message, &error), &error);
    while ((step = log_reader_next(&reader, &change, &error)) == LOG_STEP_CHANGE) {
        struct slice fields[HISTORY_COLUMNS];
        tally->transactions += begun && change.kind != CHANGE_BEGIN;
        begun = change.kind == CHANGE_BEGIN;
        tally->rows += change.kind != CHANGE_BEGIN;
        if (change.kind == CHANGE_INSERT && row_split(change.new_row, HISTORY_COLUMNS, fields))
            tally->amount += delta_of(field_value(fields[DELTA_COLUMN]));
    }
    require(step == LOG_STEP_END, &error);
    log_reader_clear(&reader);
}

static void pass_relation(struct reader *reader)
{
    read_be32(reader);
    read_string(reader);
    read_string(reader);
    read_u8(reader); /* Its replica identity. */
    for (unsigned count = read_be16(reader); count > 0; count--) {
        read_u8(reader);
        read_string(reader);
        read_be64(reader); /* The type and its modifier. */
    }
}

/* No key changes, so there is never an old row. */
static void tally_row(struct tally *tally, struct reader *reader, bool inserted)
{
    read_be32(reader);
    reader->failed |= read_u8(reader) != 'N';
    unsigned count = read_be16(reader);
    for (unsigned column = 0; column < count; column++) {
        struct slice value = read_slice(reader, read_u8(reader) == 'b' ? read_be32(reader) : 0);
        if (inserted && column == DELTA_COLUMN)
            tally->amount += delta_of(value);
    }
    tally->rows++;
}

void tally_pgoutput(struct tally *tally, const char *path)
{
    g_autofree char *bytes = NULL;
    size_t size = 0;
    if (!g_file_get_contents(path, &bytes, &size, NULL))
        test_abort("cannot read %s", path);
    struct reader reader = reader_of((struct slice){(const uint8_t *)bytes, size});
    while (reader.left > 0 && !reader.failed) {
        uint8_t kind = read_u8(&reader);
        if (kind == 'R')
            pass_relation(&reader);
        else if (kind == 'I' || kind == 'U')
            tally_row(tally, &reader, kind == 'I');
        else
            read_slice(&reader, kind == 'B' ? PGOUTPUT_BEGIN_SIZE : PGOUTPUT_COMMIT_SIZE);
        tally->transactions += kind == 'C';
        reader.failed |= read_u8(&reader) != '\n';
    }
    if (reader.failed)
        test_abort("%s is not what pgoutput makes of TPC-B", path);
}

void tally_verify(const char *reader, struct tally found, struct tally expected)
{
    if (memcmp(&found, &expected, sizeof found) != 0)
        test_abort("%s gave %" PRIu64 " transactions, %" PRIu64 " rows and a sum of %" PRId64
                   ", and the source has %" PRIu64 ", %" PRIu64 " and %" PRId64,
                   reader, found.transactions, found.rows, found.amount, expected.transactions,
                   expected.rows, expected.amount);
}
