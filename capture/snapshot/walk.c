#include "capture/snapshot/walk.h"

#include <inttypes.h>
#include <xxhash.h>

#include "capture/snapshot/snapshot.h"
#include "dataplane/value/spelling.h"

enum {
    CHUNK_ROWS = 16384,
    CHUNK_PAGES = 256,
    STEP_SIZE = 16 << 20,
    COPY_HEADER_SIZE = 19,
    COPY_TRAILER = 0xFFFF
};

/* The columns of a unique index on which `>` means what ORDER BY does, with no search path. */
static const char key_sql[] =
    "SELECT format('%I', attname), format('pg_catalog.%I', typname), opcdefault AND typtype = 'b'"
    " AND opcnamespace = 'pg_catalog'::regnamespace AND indoption[place] = 0"
    " AND indcollation[place] = attcollation"
    " FROM (SELECT * FROM pg_index WHERE indrelid = $1 AND indisvalid AND indimmediate"
    " AND (indisprimary OR indisreplident) ORDER BY indisprimary DESC LIMIT 1) chosen"
    " CROSS JOIN generate_series(0, indnkeyatts - 1) place"
    " JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[place]"
    " JOIN pg_opclass o ON o.oid = indclass[place] JOIN pg_type t ON t.oid = opcintype"
    " ORDER BY place";

struct walk {
    struct pg *pg;
    const struct source_table *source;
    GString *name;
    char *select; /* Each row has its key's values as text, and then the projection's columns. */
    PGresult *key;
    size_t key_count; /* 0 if it goes by pages. */
    uint64_t signature;

    char **last; /* The last key, in hex; or NULL. */
    uint64_t next_page;
    uint64_t page_count;

    bool is_copying;
    uint64_t chunk_rows;
    struct buffer copied;
    GArray *rows;
    unsigned taken;
};

static void append_key_names(const struct walk *walk, const char *suffix, GString *sql)
{
    for (int index = 0; index < (int)walk->key_count; index++)
        g_string_append_printf(sql, "%s%s%s", index > 0 ? ", " : "",
                               PQgetvalue(walk->key, index, 0), suffix);
}

static char *make_select(const struct walk *walk)
{
    const struct projection *projection = walk->source->projection;
    GString *sql = g_string_new("SELECT ");
    append_key_names(walk, "::text AS \"tailrace key\"", sql);
    for (size_t index = 0; index < projection->count; index++) {
        const struct column *column = projection_origin(projection, index);
        g_string_append(sql, index + walk->key_count > 0 ? ", " : "");
        if ((column->flags & COLUMN_VIRTUAL) != 0)
            g_string_append(sql, "NULL::text");
        else
            sql_append_identifier(sql, column->name);
        g_string_append(sql, (column->flags & COLUMN_NEEDS_TEXT) != 0 ? "::text" : "");
        g_string_append(sql, " AS \"tailrace value\"");
    }
    g_autofree char *filter =
        projection->filter != NULL ? predicate_sql(projection->filter, NULL) : g_strdup("true");
    g_string_append_printf(sql, " FROM %s WHERE (%s) IS TRUE", walk->name->str, filter);
    return g_string_free(sql, FALSE);
}

static void open_bookmark(struct walk *walk, const char *bookmark)
{
    g_auto(GStrv) parts = g_strsplit(bookmark, " ", -1);
    if (walk->key_count > 0 && g_strv_length(parts) == walk->key_count + 1 &&
        g_ascii_strtoull(parts[0], NULL, 16) == walk->signature &&
        bookmark[strspn(bookmark, "0123456789abcdef ")] == '\0')
        walk->last = g_strdupv(parts + 1);
}

struct walk *walk_new(struct pg *pg, const struct source_table *source, const char *bookmark,
                      struct error *error)
{
    g_autofree char *oid = g_strdup_printf("%u", source->oid);
    PGresult *key = pg_query_often(pg, key_sql, PG_ARGUMENTS(oid), error);
    if (key == NULL)
        return NULL;
    struct walk *walk = g_new(struct walk, 1);
    *walk = (struct walk){.pg = pg,
                          .source = source,
                          .name = g_string_new("ONLY "),
                          .key = key,
                          .key_count = (size_t)PQntuples(key),
                          .rows = g_array_new(FALSE, FALSE, sizeof(struct slice))};
    for (int index = 0; index < PQntuples(key); index++)
        walk->key_count = pg_flag(key, index, 2) ? walk->key_count : 0;
    sql_append_name(walk->name, source->table->shape.name);
    walk->select = make_select(walk);
    walk->signature =
        XXH3_64bits_withSeed(walk->select, strlen(walk->select), source->table->fingerprint);
    if (bookmark != NULL)
        open_bookmark(walk, bookmark);
    return walk;
}

void walk_free(struct walk *walk)
{
    if (walk == NULL)
        return;
    g_string_free(walk->name, TRUE);
    g_free(walk->select);
    PQclear(walk->key);
    g_strfreev(walk->last);
    buffer_free(&walk->copied);
    g_array_unref(walk->rows);
    g_free(walk);
}

char *walk_bookmark(const struct walk *walk)
{
    g_autofree char *key = walk->last != NULL ? g_strjoinv(" ", walk->last) : NULL;
    return key != NULL ? g_strdup_printf("%" PRIx64 " %s", walk->signature, key) : NULL;
}

/* ---- Chunks ---- */

static void append_next_keys(const struct walk *walk, GString *sql)
{
    if (walk->last != NULL) {
        append_key_names(walk, "", g_string_append(sql, " AND ("));
        for (int index = 0; index < (int)walk->key_count; index++)
            g_string_append_printf(sql, "%sconvert_from(decode('%s', 'hex'), '%s')::%s",
                                   index > 0 ? ", " : ") > (", walk->last[index],
                                   walk->source->table->shape.encoding,
                                   PQgetvalue(walk->key, index, 1));
        g_string_append_c(sql, ')');
    }
    append_key_names(walk, "", g_string_append(sql, " ORDER BY "));
    g_string_append_printf(sql, " LIMIT %d", CHUNK_ROWS);
}

static bool append_next_pages(struct walk *walk, GString *sql, struct error *error)
{
    if (walk->next_page == 0) {
        g_autofree char *oid = g_strdup_printf("%u", walk->source->oid);
        g_autoptr(PGresult) pages = pg_query(
            walk->pg, "SELECT pg_relation_size($1::oid) / current_setting('block_size')::int",
            PG_ARGUMENTS(oid), error);
        if (pages == NULL)
            return false;
        walk->page_count = (uint64_t)pg_number(pages, 0, 0);
    }
    g_string_append_printf(sql, " AND ctid >= '(%" PRIu64 ",0)' AND ctid < '(%" PRIu64 ",0)'",
                           walk->next_page, walk->next_page + CHUNK_PAGES);
    walk->next_page += CHUNK_PAGES;
    return true;
}

/* A sort would read the rest of the table for each chunk. */
static bool begin_chunk(struct walk *walk, struct error *error)
{
    bool is_changed = false;
    g_autoptr(GString) sql = g_string_new("COPY (");
    g_string_append(sql, walk->select);
    if (!snapshot_hold(walk->pg, walk->name->str, walk->source->oid, &is_changed, error) ||
        !pg_run(walk->pg,
                "SET LOCAL enable_sort = off; SET LOCAL enable_seqscan = off; SET LOCAL jit = off",
                NULL, error))
        return false;
    if (walk->key_count > 0)
        append_next_keys(walk, sql);
    else if (!append_next_pages(walk, sql, error))
        return false;
    g_string_append(sql, ") TO STDOUT (FORMAT binary)");
    walk->chunk_rows = 0;
    return pg_copy_begin(walk->pg, sql->str, walk->source->table->shape.encoding, error);
}

static void note_last_key(struct walk *walk, struct reader key)
{
    g_strfreev(walk->last);
    walk->last = g_new0(char *, walk->key_count + 1);
    for (size_t index = 0; index < walk->key_count; index++) {
        struct buffer hex = {0};
        put_hex(&hex, field_value(read_field(&key)));
        put_u8(&hex, 0);
        walk->last[index] = (char *)hex.bytes;
    }
}

static void cut_row(struct walk *walk, struct reader *reader)
{
    const struct projection *projection = walk->source->projection;
    for (size_t index = 0; index < walk->key_count; index++)
        read_field(reader);
    struct slice row = {reader->at, reader->left};
    for (size_t index = 0; index < projection->count; index++) {
        struct slice field = read_field(reader);
        if (!reader->failed && field_word(field) != FIELD_NULL &&
            (projection_origin(projection, index)->flags & COLUMN_NEEDS_TEXT) != 0)
            store_be32(walk->copied.bytes + (field.bytes - walk->copied.bytes),
                       field_word(field) | FIELD_TEXT);
    }
    row.size -= reader->left;
    g_array_append_val(walk->rows, row);
}

static bool cut_rows(struct walk *walk, bool has_header, struct error *error)
{
    struct reader reader = reader_of(buffer_slice(&walk->copied));
    struct reader last = {0};
    read_slice(&reader, has_header ? COPY_HEADER_SIZE : 0);
    while (reader.left > 0 && !reader.failed && read_be16(&reader) != COPY_TRAILER) {
        last = reader;
        cut_row(walk, &reader);
    }
    if (reader.failed)
        return fail(error, ERROR_UNAVAILABLE, "the source sent a malformed row");
    if (walk->key_count > 0 && last.at != NULL)
        note_last_key(walk, last);
    walk->chunk_rows += walk->rows->len;
    return true;
}

bool walk_step(struct walk *walk, bool *is_done, struct error *error)
{
    bool begins = !walk->is_copying;
    bool has_ended = false;
    walk->copied.size = walk->taken = 0;
    g_array_set_size(walk->rows, 0);
    if ((begins && !begin_chunk(walk, error)) ||
        !pg_copy_read(walk->pg, &walk->copied, STEP_SIZE, &has_ended, error) ||
        (has_ended && !snapshot_release(walk->pg, error))) {
        struct error ignored;
        snapshot_release(walk->pg, &ignored);
        return false;
    }
    walk->is_copying = !has_ended;
    if (!cut_rows(walk, begins, error))
        return false;
    *is_done = has_ended && (walk->key_count > 0 ? walk->chunk_rows < CHUNK_ROWS
                                                 : walk->next_page >= walk->page_count);
    return true;
}

bool walk_take_row(struct walk *walk, struct slice *row)
{
    if (walk->taken == walk->rows->len)
        return false;
    *row = g_array_index(walk->rows, struct slice, walk->taken++);
    return true;
}
