#include "store/broker/journal.h"

#include "tests/store/queue/labelled.h"
#include "tests/support/test.h"

struct book {
    struct queue *queue;
    struct journal *journal;
    GString *replayed; /* The kind of each operation. */
};

static bool note_operation(void *replayed, struct slice bytes, const struct journal_item *place)
{
    g_string_append_c(replayed, (char)place->kind);
    return bytes.bytes[bytes.size - 1] == place->kind;
}

static struct book open_book(const char *name, const char *expected)
{
    struct error error;
    struct book book = {.replayed = g_string_new(NULL)};
    book.queue = open_queue(scratch_path("%s", name), UINT64_MAX);
    book.journal = journal_new(&(struct journal_options){.queue = book.queue});
    queue_start(book.queue);
    cr_assert(journal_replay(book.journal, note_operation, book.replayed, &error), "%s",
              error.text);
    cr_assert_str_eq(book.replayed->str, expected);
    return book;
}

static void settle(const struct book *book)
{
    uint64_t mark = journal_mark(book->journal);
    for (journal_seal(book->journal, 0); !journal_is_safe(book->journal, mark);
         journal_hurry(book->journal), g_usleep(100))
        journal_seal(book->journal, 0);
}

static void close_book(struct book *book)
{
    settle(book);
    journal_free(book->journal);
    queue_close(book->queue);
    g_string_free(book->replayed, TRUE);
}

static void append(const struct book *book, char kind, size_t size, struct journal_item *item)
{
    memset(journal_append(book->journal, (uint8_t)kind, size, item), kind, size);
}

static bool copy_three(void *queue, struct message *record)
{
    appender_append_log(queue_appender(queue), message_retain(record));
    return queue_report(queue).messages < 3;
}

Test(broker_journal, what_lies_between_two_seals_counts_whole_or_not_at_all)
{
    struct journal_item items[5] = {0};
    struct book book = open_book("whole", "");
    append(&book, 'a', 10, &items[0]);
    settle(&book);
    for (size_t index = 1; index < G_N_ELEMENTS(items); index++)
        append(&book, 'b', 200 << 10, &items[index]);
    cr_assert(!journal_is_safe(book.journal, items[1].record));
    settle(&book);
    struct queue *torn = open_queue(scratch_path("torn"), UINT64_MAX);
    queue_start(torn);
    struct error error;
    cr_assert(queue_browse(book.queue, 0, &(struct queue_visitor){copy_three, NULL, torn}, &error));
    queue_close(torn);
    close_book(&book);

    book = open_book("whole", "abbbb");
    close_book(&book);
    book = open_book("torn", "a");
    struct journal_item kept = {0};
    journal_adopt(book.journal, &kept, &(struct journal_item){.record = 1});
    append(&book, 'c', 10, NULL);
    close_book(&book);
    book = open_book("torn", "ac");
    close_book(&book);
}

Test(broker_journal, reads_from_disk_what_memory_has_let_go)
{
    enum {
        COUNT = 80,
        SIZE = 1 << 20
    };
    struct journal_item items[COUNT] = {0};
    struct book book = open_book("deep", "");
    for (int index = 0; index < COUNT; index++)
        append(&book, (char)('0' + index), SIZE, &items[index]);
    cr_assert(journal_is_crowded(book.journal));
    settle(&book);
    cr_assert_null(journal_straggler(book.journal));
    for (int index = 0; index < COUNT; index++) {
        struct slice bytes = journal_fetch(book.journal, &items[index]);
        cr_assert(bytes.size == SIZE && bytes.bytes[SIZE - 1] == '0' + index);
        if (index > 0)
            journal_forget(book.journal, &items[index]);
    }
    cr_assert_eq(journal_straggler(book.journal), &items[0]);
    append(&book, 'z', 10, &items[0]);
    close_book(&book);
    book = open_book("deep", "z");
    close_book(&book);
}
