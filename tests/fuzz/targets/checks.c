#include "tests/fuzz/targets/checks.h"

#include "dataplane/message/row.h"

bool check_refusal(const struct error *error)
{
    g_assert(error->kind != ERROR_NONE && error->text[0] != '\0');
    g_assert(g_utf8_validate(error->text, -1, NULL) && strchr(error->text, '\n') == NULL);
    return false;
}

void check_readable(struct slice bytes)
{
    const volatile uint8_t *watched = bytes.bytes;
    if (bytes.size > 0)
        (void)(watched[0] + watched[bytes.size - 1]);
}

void check_text(const char *text)
{
    check_readable((struct slice){(const uint8_t *)text, strlen(text) + 1});
}

static bool row_fits(struct slice row, size_t count)
{
    static struct slice fields[TABLE_COLUMN_LIMIT];
    check_readable(row);
    if (!row_split(row, count, fields))
        return false;
    for (size_t index = 0; index < count; index++) {
        check_readable(field_value(fields[index]));
        g_assert(!field_is_text(fields[index]) ||
                 field_word(fields[index]) - FIELD_TEXT == field_value(fields[index]).size);
    }
    return true;
}

bool rows_fit(const struct change *change, const struct table *table)
{
    size_t count = table->shape.column_count;
    if (change->kind < CHANGE_INSERT || change->kind > CHANGE_DELETE)
        return true;
    return row_fits(change->old_row, change->old_kind != OLD_ROW_ABSENT ? count : 0) &&
           row_fits(change->new_row, change->kind != CHANGE_DELETE ? count : 0);
}

size_t check_written(struct log_writer *writer, struct log_reader *reader)
{
    size_t count = 0;
    while (log_writer_ready(writer)) {
        g_autoptr(message_handle) message = log_writer_take(writer);
        struct error error;
        struct change change;
        enum log_step step;
        bool opened = message_verify(message, &error) && log_reader_open(reader, message, &error);
        g_assert(opened);
        while ((step = log_reader_next(reader, &change, &error)) == LOG_STEP_CHANGE) {
            if (change.kind == CHANGE_BEGIN)
                continue;
            struct table *table = table_decode(log_reader_table(reader, change.table));
            g_assert(table != NULL && rows_fit(&change, table));
            table_release(table);
            count++;
        }
        g_assert(step == LOG_STEP_END);
    }
    return count;
}
