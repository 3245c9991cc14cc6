#include "tests/capture/differential/captured.h"

#include "dataplane/message/log_reader.h"
#include "dataplane/message/row.h"

struct reading {
    struct transcript *transcript;
    struct tally *tally;
    uint8_t unpublished; /* The flag of the columns that pgoutput cannot send. */
    struct transaction transaction;
};

/* Under FULL identity pgoutput puts every column in the key, and capture only the primary key's. So
 * the key is shown only where that identity is ruled out, and beside a whole old row an unchanged
 * value outside the key is shown as the value that it stands for. */
static void read_row(struct reading *reading, const char *label, const struct table *table,
                     const struct change *change)
{
    bool whole = change->old_kind == OLD_ROW_FULL;
    bool shows_key = change->kind != CHANGE_INSERT && !whole;
    struct reader fields = reader_of(g_str_equal(label, "new") ? change->new_row : change->old_row);
    struct reader old_fields = reader_of(change->old_row);
    for (size_t index = 0; index < table->shape.column_count; index++) {
        struct column column = table->shape.columns[index];
        struct slice field = read_field(&fields);
        struct slice old = read_field(&old_fields);
        if (fields.failed ||
            ((column.flags & COLUMN_VIRTUAL) != 0 && field_word(field) != FIELD_NULL))
            cr_assert_fail("a row of %s is malformed", table->shape.name.name);
        if ((column.flags & reading->unpublished) != 0)
            continue;
        if (whole && field_word(field) == FIELD_UNCHANGED && (column.flags & COLUMN_KEY) == 0)
            field = old;
        if (!shows_key)
            column.flags = 0;
        transcript_field(reading->transcript, label, &column, field_word(field),
                         field_value(field));
    }
    if (!reader_finished(&fields))
        cr_assert_fail("a row of %s is too long", table->shape.name.name);
}

static void read_change(struct reading *reading, const struct table *table,
                        const struct change *change)
{
    static const char *const kinds[] = {
        [CHANGE_INSERT] = "insert",     [CHANGE_UPDATE] = "update", [CHANGE_DELETE] = "delete",
        [CHANGE_TRUNCATE] = "truncate", [CHANGE_RELOAD] = "reload", [CHANGE_GONE] = "gone",
    };
    if (change->kind == CHANGE_RELOAD || change->kind == CHANGE_GONE) {
        g_autofree char *event = g_strdup_printf("%s: %s", kinds[change->kind], change->reason);
        tally_add(reading->tally, event, 1);
        transcript_notice(reading->transcript, kinds[change->kind], table->shape.name);
        return;
    }
    transcript_change(reading->transcript, kinds[change->kind], table->shape.name);
    if (change->kind == CHANGE_TRUNCATE)
        return;
    if (change->old_kind != OLD_ROW_ABSENT)
        read_row(reading, change->old_kind == OLD_ROW_KEY ? "key" : "old", table, change);
    if (change->kind != CHANGE_DELETE)
        read_row(reading, "new", table, change);
}

static void read_message(struct reading *reading, struct log_reader *reader)
{
    struct change change;
    struct error error;
    enum log_step step;
    while ((step = log_reader_next(reader, &change, &error)) == LOG_STEP_CHANGE) {
        if (change.kind != CHANGE_BEGIN) {
            struct table *table = table_decode(log_reader_table(reader, change.table));
            read_change(reading, table, &change);
            table_release(table);
        } else if (reader->header.piece == 0) {
            transcript_commit(reading->transcript, &reading->transaction);
            reading->transaction = change.transaction;
        }
    }
    if (step != LOG_STEP_END)
        cr_assert_fail("%s", error.text);
}

void captured_read(struct rig *rig, uint64_t *through, struct transcript *transcript,
                   struct tally *tally)
{
    struct reading reading = {
        .transcript = transcript,
        .tally = tally,
        .unpublished = server_version(rig->server) >= 18 ? COLUMN_VIRTUAL : COLUMN_GENERATED,
    };
    tally_require(tally, "transactions in pieces");
    rig_catch_up(rig);
    g_autoptr(GPtrArray) messages = rig_take_durable(rig);
    struct log_reader reader = {0};
    struct error error;
    for (unsigned index = 0; index < messages->len; index++) {
        if (!log_reader_open(&reader, messages->pdata[index], &error))
            cr_assert_fail("%s", error.text);
        if (*through != 0 && reader.header.after != *through)
            cr_assert_fail("the queue has a gap or a repeat");
        if ((reader.header.flags & LOG_MORE) == 0)
            *through = reader.header.through;
        tally_add(tally, "transactions in pieces", reader.header.piece == 1);
        read_message(&reading, &reader);
    }
    transcript_commit(transcript, &reading.transaction);
    log_reader_clear(&reader);
}
