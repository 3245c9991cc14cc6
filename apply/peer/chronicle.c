#include "apply/peer/chronicle.h"

#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"
#include "dataplane/message/row.h"
#include "store/versions/authorship.h"

enum {
    /* Schema changes make new descriptors for ever. */
    KNOWN_TABLE_LIMIT = 100000,
    /* Versions that are closer than this, in microseconds, are released together. */
    HOLD_SPAN = 100000
};

struct known_table {
    uint64_t fingerprint; /* First, as the key. */
    struct table *table;  /* NULL if it is malformed. */
    struct identity identity;
    bool has_key;
    stamp entered; /* For the table as a whole. */
};

/* The writes after a position, up to the next hold's. */
struct hold {
    uint64_t after;
    uint64_t first_version;
    uint64_t last_version;
};

struct chronicle {
    struct chronicle_options options;
    uint64_t position;
    stamp highest;
    GQueue holds;

    struct message *message; /* Not yet wholly entered. */
    struct log_reader reader;
    struct authorship authorship;
    GHashTable *known;
    GPtrArray *message_tables;
    struct slice old_fields[TABLE_COLUMN_LIMIT];
    struct slice new_fields[TABLE_COLUMN_LIMIT];
};

static void free_known(void *item)
{
    table_release(((struct known_table *)item)->table);
    g_free(item);
}

struct chronicle *chronicle_new(const struct chronicle_options *options)
{
    struct chronicle *chronicle = g_new0(struct chronicle, 1);
    chronicle->options = *options;
    chronicle->authorship.others = options->others;
    chronicle->known = g_hash_table_new_full(g_int64_hash, g_int64_equal, free_known, NULL);
    chronicle->message_tables = g_ptr_array_new();
    chronicle_jump(chronicle, options->position);
    return chronicle;
}

void chronicle_free(struct chronicle *chronicle)
{
    if (chronicle == NULL)
        return;
    g_queue_clear_full(&chronicle->holds, g_free);
    g_clear_pointer(&chronicle->message, message_release);
    log_reader_clear(&chronicle->reader);
    authorship_clear(&chronicle->authorship);
    g_hash_table_unref(chronicle->known);
    g_ptr_array_unref(chronicle->message_tables);
    g_free(chronicle);
}

void chronicle_jump(struct chronicle *chronicle, uint64_t position)
{
    g_queue_clear_full(&chronicle->holds, g_free);
    g_clear_pointer(&chronicle->message, message_release);
    chronicle->position = position;
    cursor_seek(chronicle->options.cursor, position);
}

uint64_t chronicle_position(const struct chronicle *chronicle)
{
    return chronicle->position;
}

stamp chronicle_highest(const struct chronicle *chronicle)
{
    return chronicle->highest;
}

uint64_t chronicle_pass(struct chronicle *chronicle, uint64_t version)
{
    const struct hold *oldest = NULL;
    while ((oldest = g_queue_peek_head(&chronicle->holds)) != NULL &&
           oldest->last_version <= version)
        g_free(g_queue_pop_head(&chronicle->holds));
    uint64_t position = oldest != NULL ? oldest->after : chronicle->position;
    cursor_release(chronicle->options.cursor, position);
    return position;
}

/* ---- Changes ---- */

static void hold_for(struct chronicle *chronicle, uint64_t version)
{
    struct hold *last = g_queue_peek_tail(&chronicle->holds);
    if (last != NULL && version < last->first_version + HOLD_SPAN) {
        last->last_version = MAX(last->last_version, version);
        return;
    }
    const struct hold hold = {chronicle->position, version, version};
    g_queue_push_tail(&chronicle->holds, g_memdup2(&hold, sizeof hold));
}

static struct known_table *find_table(struct chronicle *chronicle, uint32_t index)
{
    struct known_table *known = chronicle->message_tables->pdata[index];
    if (known != NULL)
        return known;
    struct slice descriptor = log_reader_table(&chronicle->reader, index);
    uint64_t fingerprint = table_fingerprint(descriptor);
    known = g_hash_table_lookup(chronicle->known, &fingerprint);
    if (known == NULL) {
        known = g_new(struct known_table, 1);
        *known =
            (struct known_table){.fingerprint = fingerprint, .table = table_decode(descriptor)};
        known->has_key = known->table != NULL && table_has_key(known->table);
        if (known->table != NULL)
            known->identity = identity_of_table(known->table);
        g_hash_table_add(chronicle->known, known);
    }
    return chronicle->message_tables->pdata[index] = known;
}

/* False if the rows do not fit the table, which is for apply to stop at. */
static bool split_rows(struct chronicle *chronicle, const struct table *table,
                       const struct change *change)
{
    size_t count = table->shape.column_count;
    bool has_old = change->old_kind != OLD_ROW_ABSENT;
    if (!row_split(has_old ? change->old_row : change->new_row, count, chronicle->old_fields) ||
        !row_split(change->kind != CHANGE_DELETE ? change->new_row : change->old_row, count,
                   chronicle->new_fields))
        return false;
    for (size_t index = 0; index < count; index++) {
        if (field_word(chronicle->new_fields[index]) == FIELD_UNCHANGED)
            chronicle->new_fields[index] = chronicle->old_fields[index];
    }
    return true;
}

static bool enter_change(struct chronicle *chronicle, struct versions *versions,
                         struct known_table *known, const struct change *change, stamp given,
                         struct error *error)
{
    const struct row_version write = {given, 0};
    const struct row_version removal = {given, given};
    hold_for(chronicle, stamp_version(given));
    chronicle->highest = MAX(chronicle->highest, given);
    if (change->kind == CHANGE_TRUNCATE)
        return versions_note(versions, known->identity, removal, error);
    if (known->entered != given && !versions_note(versions, known->identity, write, error))
        return false;
    known->entered = given;
    if (!known->has_key || !split_rows(chronicle, known->table, change))
        return true;
    struct identity row = identity_of_row(known->table, known->identity, chronicle->new_fields);
    struct identity former =
        change->kind == CHANGE_UPDATE
            ? identity_of_row(known->table, known->identity, chronicle->old_fields)
            : row;
    return versions_note(versions, row, change->kind == CHANGE_DELETE ? removal : write, error) &&
           (identity_equal(row, former) || versions_note(versions, former, removal, error));
}

static bool enter_entry(struct chronicle *chronicle, struct versions *versions,
                        struct change *change, struct slice entry, stamp given, struct error *error)
{
    struct authorship *authorship = &chronicle->authorship;
    struct error ignored; /* Its receivers report it. */
    if ((authorship->is_foreign && authorship->burials == NULL && change->kind != CHANGE_SIGNAL) ||
        log_reader_decode(&chronicle->reader, change, entry, &ignored) != LOG_STEP_CHANGE)
        return true;
    if (change->kind == CHANGE_SIGNAL && authorship->is_foreign)
        authorship_hear(authorship, change->reason);
    struct known_table *known =
        !change_is_notice(change->kind) ? find_table(chronicle, change->table) : NULL;
    return known == NULL || known->table == NULL ||
           (authorship->is_foreign && !authorship_is_burial(authorship, known->table, change)) ||
           enter_change(chronicle, versions, known, change, given, error);
}

/* ---- Messages ---- */

static bool enter_message(struct chronicle *chronicle, struct versions *versions, uint64_t limit,
                          struct error *error)
{
    struct error ignored;
    if (!log_reader_open(&chronicle->reader, chronicle->message, &ignored))
        return true;
    if (g_hash_table_size(chronicle->known) >= KNOWN_TABLE_LIMIT)
        g_hash_table_remove_all(chronicle->known);
    g_ptr_array_set_size(chronicle->message_tables, 0);
    g_ptr_array_set_size(chronicle->message_tables,
                         (int)log_reader_table_count(&chronicle->reader));
    struct change change = {0};
    struct slice entry;
    while (log_reader_next_entry(&chronicle->reader, &change, &entry, &ignored) ==
               LOG_STEP_CHANGE &&
           change.transaction.position <= limit) {
        if (change.kind == CHANGE_BEGIN && chronicle->options.others != NULL)
            authorship_begin(&chronicle->authorship, &change.transaction);
        if (change.kind != CHANGE_BEGIN && change.transaction.position > chronicle->position &&
            !enter_entry(chronicle, versions, &change, entry,
                         stamp_of(change.transaction.version, chronicle->options.rank), error))
            return false;
    }
    return true;
}

static void cross_gap(struct chronicle *chronicle, uint64_t end)
{
    if (chronicle->position != 0)
        log_error("versions_lost", chronicle->options.subject,
                  "has lost the versions of node %s's writes from " LSN_FORMAT " to " LSN_FORMAT
                  ", so older writes may overwrite them; run `tailrace diff` once the peers have "
                  "caught up",
                  chronicle->options.source, LSN_PARTS(chronicle->position), LSN_PARTS(end));
    chronicle->position = end;
}

bool chronicle_read(struct chronicle *chronicle, struct versions *versions, uint64_t limit,
                    bool *moved, struct error *error)
{
    struct cursor *cursor = chronicle->options.cursor;
    if (chronicle->position >= limit)
        return true;
    if (chronicle->message == NULL && (chronicle->message = cursor_next(cursor)) == NULL) {
        *moved |= cursor_lacks(cursor) > chronicle->position;
        if (cursor_lacks(cursor) > chronicle->position)
            cross_gap(chronicle, cursor_lacks(cursor));
        return true;
    }
    *moved = true;
    struct log_header header =
        log_header_of_head((struct slice){chronicle->message->bytes, chronicle->message->size});
    if (header.after > chronicle->position)
        cross_gap(chronicle, header.after);
    if (header.through > chronicle->position && !enter_message(chronicle, versions, limit, error))
        return false;
    if (header.through <= limit)
        g_clear_pointer(&chronicle->message, message_release);
    if (header.through > limit || (header.flags & LOG_MORE) == 0)
        chronicle->position = MAX(chronicle->position, MIN(header.through, limit));
    return true;
}
