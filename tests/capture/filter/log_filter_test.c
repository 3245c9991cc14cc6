#include "capture/filter/log_filter.h"
#include "dataplane/message/log_reader.h"
#include "dataplane/message/log_writer.h"
#include "tests/support/test.h"

/* Each word is a transaction: its origin, a colon, and a letter for each table that it truncates.
 */
static struct message *write_log(const char *script)
{
    struct log_writer *writer = log_writer_new(1, 100);
    g_auto(GStrv) words = g_strsplit(script, " ", -1);
    for (uint64_t index = 0; words[index] != NULL; index++) {
        char *letters = strchr(words[index], ':');
        *letters++ = '\0';
        log_writer_begin(writer,
                         &(struct transaction){.position = 101 + index, .origin = words[index]});
        for (; *letters != '\0'; letters++) {
            struct table *table =
                table_new(&(struct table_shape){.name = {"public", (char[]){*letters, 0}}});
            log_writer_truncate(writer, table);
            table_release(table);
        }
        log_writer_commit(writer);
    }
    log_writer_flush(writer);
    struct message *message = log_writer_take(writer);
    log_writer_free(writer);
    return message;
}

/* The interval, and then each transaction's position and tables. */
static const char *describe(struct message *message)
{
    struct log_reader reader = {0};
    struct change change;
    struct error error;
    cr_assert(message_verify(message, &error) && log_reader_open(&reader, message, &error));
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%lu-%lu", reader.header.after, reader.header.through);
    while (log_reader_next(&reader, &change, &error) == LOG_STEP_CHANGE) {
        if (change.kind == CHANGE_BEGIN) {
            g_string_append_printf(text, " %lu:", change.transaction.position);
            continue;
        }
        struct table *table = table_decode(log_reader_table(&reader, change.table));
        g_string_append(text, table->shape.name.name);
        table_release(table);
    }
    log_reader_clear(&reader);
    return scratch_keep(g_string_free(text, FALSE));
}

static const char *filtered(const char *tables, const char *script, bool *copied)
{
    struct error error;
    struct selection *selection = selection_new(tables, NULL, &error);
    struct log_filter *filter =
        log_filter_new(&(struct log_filter_options){.selection = selection, .target = "west"});
    g_autoptr(message_handle) whole = write_log(script);
    g_autoptr(message_handle) part = log_filter_apply(filter, whole, &error);
    *copied = part != whole;
    log_filter_free(filter);
    selection_free(selection);
    return describe(part);
}

Test(log_filter, keeps_the_interval_and_only_the_selected_changes)
{
    bool copied = false;
    cr_assert_str_eq(filtered("a c", ":abc :b :cb", &copied), "100-103 101:ac 103:c");
    cr_assert_str_eq(filtered("z", ":abc :b", &copied), "100-102");
    cr_assert_str_eq(filtered("*", ":abc :b", &copied), "100-102 101:abc 102:b");
    cr_assert_not(copied);
}

Test(log_filter, sends_nothing_back_to_where_it_came_from)
{
    bool copied = false;
    cr_assert_str_eq(filtered("*", ":a west:b north:c", &copied), "100-103 101:a 103:c");
}
