#include "capture/schema/archive.h"

#include <glib.h>

enum {
    /* The second part of the format's version. */
    OLDEST_FORMAT = 14,
    FORMAT_WITH_ALGORITHM = 15,
    FORMAT_WITH_RELATION_KIND = 16,
    NEWEST_FORMAT = 16,
    INTEGER_SIZE = 4,
    TIME_FIELDS = 7,
};

struct archive {
    struct reader reader;
    uint8_t format;
    uint8_t offset_size;
};

/* -1 stands for any number below 0. */
static int64_t read_integer(struct reader *reader)
{
    bool negative = read_u8(reader) != 0;
    uint32_t value = read_u32(reader);
    return negative ? -1 : (int64_t)value;
}

/* For g_free. NULL where the archive has that, or has ended. */
static char *read_text(struct reader *reader)
{
    int64_t size = read_integer(reader);
    struct slice text = read_slice(reader, (size_t)MAX(size, 0));
    return size < 0 || reader->failed ? NULL
                                      : g_strndup(size > 0 ? (char *)text.bytes : "", text.size);
}

static void skip_texts(struct reader *reader, unsigned count)
{
    while (count-- > 0)
        g_free(read_text(reader));
}

static bool read_head(struct archive *archive)
{
    struct reader *reader = &archive->reader;
    bool known = slice_equal(read_slice(reader, 6), (struct slice){(const uint8_t *)"PGDMP\1", 6});
    archive->format = read_u8(reader);
    read_u8(reader);
    known &= read_u8(reader) == INTEGER_SIZE;
    archive->offset_size = read_u8(reader);
    read_u8(reader);
    read_slice(reader, archive->format >= FORMAT_WITH_ALGORITHM ? 1 : 1 + INTEGER_SIZE);
    read_slice(reader, (size_t)TIME_FIELDS * (1 + INTEGER_SIZE));
    skip_texts(reader, 3);
    return known && archive->format >= OLDEST_FORMAT && archive->format <= NEWEST_FORMAT;
}

static void read_entry(struct archive *archive, json_t *statements)
{
    struct reader *reader = &archive->reader;
    read_slice(reader, (size_t)2 * (1 + INTEGER_SIZE));
    g_autofree char *catalog = read_text(reader);
    g_autofree char *oid = read_text(reader);
    skip_texts(reader, 1);
    g_autofree char *kind = read_text(reader);
    read_integer(reader);
    g_autofree char *sql = read_text(reader);
    skip_texts(reader, 5);
    if (archive->format >= FORMAT_WITH_RELATION_KIND)
        read_integer(reader);
    skip_texts(reader, 2);
    for (char *dependency = NULL; (dependency = read_text(reader)) != NULL;)
        g_free(dependency);
    read_slice(reader, 1U + archive->offset_size);
    if (catalog == NULL || oid == NULL || sql == NULL || g_strcmp0(kind, "SHELL TYPE") == 0)
        return;
    g_autofree char *key = g_strconcat(catalog, ":", oid, NULL);
    if (json_is_null(json_object_get(statements, key)))
        json_object_set_new(statements, key, json_string(sql));
}

bool archive_read(struct slice archive, json_t *statements, struct error *error)
{
    struct archive self = {.reader = reader_of(archive)};
    bool known = read_head(&self);
    for (int64_t count = read_integer(&self.reader); known && !self.reader.failed && count > 0;
         count--)
        read_entry(&self, statements);
    return (known && !self.reader.failed) ||
           fail(error, ERROR_OPERATOR,
                "pg_dump wrote an archive that this release cannot read; use one of versions 15 to "
                "18, by naming it as `pg_dump` in the source's [node]");
}
