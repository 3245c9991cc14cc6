#include "store/broker/parts.h"

char *note_key(const char *kind, const char *subject, const char *node)
{
    g_autofree char *lower = node != NULL ? g_ascii_strdown(node, -1) : NULL;
    return g_strjoin(" ", kind, subject, lower, NULL);
}

void note_free(void *note)
{
    g_free(((struct note *)note)->key);
    buffer_free(&((struct note *)note)->value);
    g_free(note);
}

struct reader note_read(const struct broker *broker, const char *key)
{
    const struct note *note = g_hash_table_lookup(broker->notes, key);
    return reader_of(note != NULL ? buffer_slice(&note->value) : (struct slice){0});
}

static void write_note(struct broker *broker, const char *key, struct slice value,
                       struct journal_item *item)
{
    size_t size = strlen(key) + 1;
    uint8_t *bytes = journal_append(broker->journal, OPERATION_NOTE, size + value.size, item);
    memcpy(bytes, key, size);
    if (value.size > 0)
        memcpy(bytes + size, value.bytes, value.size);
}

/* NULL if that deletes it. */
static struct note *remember(struct broker *broker, const char *key, struct slice value)
{
    struct note *note = g_hash_table_lookup(broker->notes, key);
    if (value.size == 0) {
        if (note != NULL)
            journal_forget(broker->journal, &note->item);
        g_hash_table_remove(broker->notes, key);
        return NULL;
    }
    if (note == NULL) {
        note = g_new0(struct note, 1);
        note->item.link.data = note;
        note->key = g_strdup(key);
        g_hash_table_insert(broker->notes, note->key, note);
    }
    buffer_reset(&note->value);
    put_slice(&note->value, value);
    return note;
}

void note_set(struct broker *broker, const char *key, struct slice value, bool is_stored)
{
    const struct note *earlier = g_hash_table_lookup(broker->notes, key);
    if (value.size == 0 && earlier != NULL && earlier->item.record != 0)
        write_note(broker, key, value, NULL);
    struct note *note = remember(broker, key, value);
    if (note != NULL && is_stored)
        note_write_again(broker, note);
}

void note_write_again(struct broker *broker, struct note *note)
{
    write_note(broker, note->key, buffer_slice(&note->value), &note->item);
}

bool note_replay(struct broker *broker, struct slice bytes, const struct journal_item *place)
{
    struct reader reader = reader_of(bytes);
    const char *key = read_string(&reader);
    struct note *note =
        reader.failed ? NULL : remember(broker, key, read_slice(&reader, reader.left));
    if (note != NULL)
        journal_adopt(broker->journal, &note->item, place);
    return !reader.failed;
}
