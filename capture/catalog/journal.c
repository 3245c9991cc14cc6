#include "capture/catalog/journal.h"

void journal_write(struct buffer *journal, const struct journal_entry *entry)
{
    if (journal == NULL)
        return;
    put_u8(journal, (uint8_t)entry->action);
    put_u8(journal, (uint8_t)entry->catalog);
    put_u64(journal, entry->subject);
    put_u64(journal, entry->place);
    put_u32(journal, (uint32_t)entry->old.size);
    put_slice(journal, entry->old);
    put_u32(journal, (uint32_t)entry->new.size);
    put_slice(journal, entry->new);
}

bool journal_read(struct reader *reader, struct journal_entry *entry)
{
    if (reader->left == 0)
        return false;
    entry->action = read_u8(reader);
    entry->catalog = read_u8(reader);
    entry->subject = read_u64(reader);
    entry->place = read_u64(reader);
    entry->old = read_slice(reader, read_u32(reader));
    entry->new = read_slice(reader, read_u32(reader));
    reader->failed |= entry->catalog >= CATALOG_COUNT;
    return !reader->failed;
}
