#include "tests/capture/differential/transcript.h"

#include <inttypes.h>

#include "dataplane/base/lsn.h"
#include "dataplane/message/row.h"
#include "tests/support/test.h"

enum {
    BYTES_SHOWN = 40
};

struct transcript {
    GPtrArray *entries; /* Of GString: changes, and the commit after them. */
    unsigned committed;
};

static void free_entry(void *entry)
{
    g_string_free(entry, TRUE);
}

struct transcript *transcript_new(void)
{
    struct transcript *transcript = g_new0(struct transcript, 1);
    transcript->entries = g_ptr_array_new_with_free_func(free_entry);
    return transcript;
}

void transcript_free(struct transcript *transcript)
{
    g_ptr_array_unref(transcript->entries);
    g_free(transcript);
}

static GString *add_entry(struct transcript *transcript)
{
    GString *entry = g_string_new(NULL);
    g_ptr_array_add(transcript->entries, entry);
    return entry;
}

static const char *entry_text(const struct transcript *transcript, unsigned index)
{
    return index < transcript->entries->len ? ((GString *)transcript->entries->pdata[index])->str
                                            : "nothing more";
}

void transcript_change(struct transcript *transcript, const char *kind, struct qualified_name name)
{
    g_string_printf(add_entry(transcript), "%s %s.%s", kind, name.schema, name.name);
}

void transcript_field(struct transcript *transcript, const char *row, const struct column *column,
                      uint32_t word, struct slice value)
{
    GString *entry = transcript->entries->pdata[transcript->entries->len - 1];
    g_string_append_printf(entry, "\n%s %s %s.%s(%d)%s = ", row, column->name, column->type.schema,
                           column->type.name, column->type_modifier,
                           (column->flags & COLUMN_KEY) != 0 ? " in the key" : "");
    if (word >= FIELD_UNCHANGED) {
        g_string_append(entry, word == FIELD_NULL ? "null" : "unchanged");
        return;
    }
    g_string_append_printf(entry, "%zu bytes%s ", value.size,
                           (word & FIELD_TEXT) != 0 ? " of text" : "");
    for (size_t index = 0; index < MIN(value.size, BYTES_SHOWN); index++) {
        g_string_append_c(entry, "0123456789abcdef"[value.bytes[index] >> 4]);
        g_string_append_c(entry, "0123456789abcdef"[value.bytes[index] & 15]);
    }
    if (value.size > BYTES_SHOWN) {
        g_autofree char *digest =
            g_compute_checksum_for_data(G_CHECKSUM_MD5, value.bytes, value.size);
        g_string_append_printf(entry, "... MD5 %s", digest);
    }
}

void transcript_notice(struct transcript *transcript, const char *kind, struct qualified_name name)
{
    transcript_change(transcript, kind, name);
    void **entries = transcript->entries->pdata;
    for (unsigned at = transcript->entries->len - 1; at > 0; at--) {
        const char *earlier = entry_text(transcript, at - 1);
        if (!g_str_has_prefix(earlier, kind) || strcmp(earlier, entry_text(transcript, at)) <= 0)
            return;
        void *entry = entries[at];
        entries[at] = entries[at - 1];
        entries[at - 1] = entry;
    }
}

void transcript_commit(struct transcript *transcript, const struct transaction *transaction)
{
    if (transcript->entries->len == transcript->committed)
        return;
    g_string_printf(add_entry(transcript), "commit of %u at " LSN_FORMAT ", time %" PRId64,
                    transaction->xid, LSN_PARTS(transaction->position), transaction->commit_time);
    transcript->committed = transcript->entries->len;
}

static const char *next_commit(const struct transcript *transcript, unsigned index)
{
    while (index < transcript->entries->len &&
           !g_str_has_prefix(entry_text(transcript, index), "commit"))
        index++;
    return entry_text(transcript, index);
}

void transcript_assert_equal(const struct transcript *captured, const struct transcript *expected)
{
    for (unsigned index = 0; index < MAX(captured->entries->len, expected->entries->len); index++) {
        if (strcmp(entry_text(captured, index), entry_text(expected, index)) == 0)
            continue;
        /* Criterion cuts long messages short. */
        fprintf(stderr, "captured, before the %s:\n%s\nexpected, before the %s:\n%s\n",
                next_commit(captured, index), entry_text(captured, index),
                next_commit(expected, index), entry_text(expected, index));
        cr_assert_fail("capture and pgoutput differ");
    }
}
