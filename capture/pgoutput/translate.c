#include "capture/pgoutput/translate.h"

#include "dataplane/message/row.h"

static bool fail_undescribed(uint32_t oid, struct error *error)
{
    return fail(error, ERROR_OPERATOR,
                "the source sent a change that does not fit its description of the table with OID "
                "%u; " FIX_START_COLD,
                oid);
}

/* False unless there is one value, in text, for each column that is sent. */
static bool put_tuple(struct buffer *row, const struct table *table, struct pgoutput_tuple tuple)
{
    struct reader values = reader_of(tuple.values);
    for (size_t index = 0; index < table->shape.column_count; index++) {
        struct pgoutput_value value = {.form = PGOUTPUT_NULL};
        if ((table->shape.columns[index].flags & COLUMN_VIRTUAL) == 0)
            value = pgoutput_read_value(&values);
        if (value.form == PGOUTPUT_BINARY || value.bytes.size >= FIELD_TEXT)
            return false;
        put_be32(row, value.form == PGOUTPUT_TEXT        ? FIELD_TEXT | (uint32_t)value.bytes.size
                      : value.form == PGOUTPUT_UNCHANGED ? FIELD_UNCHANGED
                                                         : FIELD_NULL);
        put_slice(row, value.bytes);
    }
    return reader_finished(&values);
}

static bool write_row(const struct pgoutput_message *message, struct table *table,
                      struct log_writer *log, struct error *error)
{
    const struct pgoutput_row *change = &message->row;
    enum change_kind kind = message->kind == PGOUTPUT_INSERT   ? CHANGE_INSERT
                            : message->kind == PGOUTPUT_UPDATE ? CHANGE_UPDATE
                                                               : CHANGE_DELETE;
    enum old_row old_kind = change->old_kind == PGOUTPUT_OLD_FULL  ? OLD_ROW_FULL
                            : change->old_kind == PGOUTPUT_OLD_KEY ? OLD_ROW_KEY
                                                                   : OLD_ROW_ABSENT;
    struct buffer *row = log_writer_begin_row(log, kind, table, old_kind);
    if (old_kind != OLD_ROW_ABSENT && !put_tuple(row, table, change->old))
        return fail_undescribed(change->relation, error);
    log_writer_new_row(log);
    if (kind != CHANGE_DELETE && !put_tuple(row, table, change->new))
        return fail_undescribed(change->relation, error);
    if (log_writer_end_row(log))
        return true;
    g_autofree char *label = qualified_name_text(table->shape.name);
    return fail(error, ERROR_OPERATOR,
                "a change to %s is larger than 1 GB as text; exclude the table, and restart",
                label);
}

/* Notices come first, so that the tables of one statement stay together. */
static bool write_truncate(struct tracker *tracker, struct slice oids, struct log_writer *log,
                           struct omissions *omissions, struct error *error)
{
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    for (struct reader reader = reader_of(oids); reader.left > 0;) {
        uint32_t oid = read_be32(&reader);
        struct table *table = NULL;
        if (!tracker_route(tracker, oid, log, &table))
            return fail_undescribed(oid, error);
        if (table != NULL && omissions != NULL)
            omissions_add(omissions, table);
        else if (table != NULL)
            g_ptr_array_add(tables, table);
    }
    for (unsigned index = 0; index < tables->len; index++)
        log_writer_truncate(log, tables->pdata[index]);
    return true;
}

bool translate_message(struct tracker *tracker, struct slice bytes, struct log_writer *log,
                       struct omissions *omissions, uint64_t *rows, struct error *error)
{
    struct pgoutput_message message;
    if (!pgoutput_parse(bytes, &message, error))
        return false;
    struct table *table = NULL;
    switch (message.kind) {
    case PGOUTPUT_RELATION:
        tracker_describe(tracker, message.relation.oid, bytes);
        return true;
    case PGOUTPUT_TRUNCATE:
        return write_truncate(tracker, message.truncate.relations, log, omissions, error);
    case PGOUTPUT_INSERT:
    case PGOUTPUT_UPDATE:
    case PGOUTPUT_DELETE:
        if (!tracker_route(tracker, message.row.relation, log, &table))
            return fail_undescribed(message.row.relation, error);
        if (table != NULL && omissions != NULL)
            omissions_add(omissions, g_steal_pointer(&table));
        *rows += table != NULL;
        return table == NULL || write_row(&message, table, log, error);
    default:
        return true;
    }
}
