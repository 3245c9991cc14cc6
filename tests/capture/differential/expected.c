#include "tests/capture/differential/expected.h"

#include "capture/pgoutput/parser.h"
#include "tests/capture/differential/fates.h"
#include "tests/capture/differential/schema.h"
#include "tests/capture/oracle.h"
#include "tests/capture/rig.h"

enum {
    EMPTY_TSQUERY_SIZE = 4,
    EMPTY_VECTOR_SIZE = 20, /* An array's header, with one dimension. */
};

struct expected {
    const char *source;
    struct tally *tally;
    PGresult *type_rows;
    GHashTable *types;     /* From an OID to its row there. */
    GHashTable *relations; /* From an OID to the last description of it. */
    struct fates *fates;
    struct transcript *transcript;
    struct transaction transaction;
    bool repeated; /* After a crash, the slot may be back at an earlier place. */
};

struct expected *expected_new(const char *source, struct tally *tally)
{
    struct expected *expected = g_new0(struct expected, 1);
    expected->source = source;
    expected->tally = tally;
    expected->types = g_hash_table_new(NULL, NULL);
    expected->relations = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    expected->fates = fates_new();
    oracle_start(source);
    PGconn *session = sql_connect(source);
    if (PQserverVersion(session) >= 180000)
        sql_session_run(session,
                        "ALTER PUBLICATION oracle SET (publish_generated_columns = stored)");
    expected->type_rows =
        sql_session_query(session, "SELECT oid, typnamespace::regnamespace, typname FROM pg_type");
    PQfinish(session);
    for (int row = 0; row < PQntuples(expected->type_rows); row++)
        g_hash_table_insert(expected->types,
                            GUINT_TO_POINTER((uint32_t)pg_number(expected->type_rows, row, 0)),
                            GINT_TO_POINTER(row));
    for (const char *const *event =
             STRINGS("compared: insert", "compared: update", "compared: delete",
                     "compared: truncate", "compared: old key", "compared: whole old row",
                     "compared: unchanged value", "reload: was created", "gone: was dropped");
         *event != NULL; event++)
        tally_require(tally, *event);
    return expected;
}

void expected_free(struct expected *expected)
{
    PQclear(expected->type_rows);
    g_hash_table_unref(expected->types);
    g_hash_table_unref(expected->relations);
    fates_free(expected->fates);
    g_free(expected);
}

static struct column describe(const struct expected *expected, struct pgoutput_column column,
                              bool shows_key)
{
    int row = GPOINTER_TO_INT(g_hash_table_lookup(expected->types, GUINT_TO_POINTER(column.type)));
    return (struct column){
        .name = column.name,
        .type = {PQgetvalue(expected->type_rows, row, 1), PQgetvalue(expected->type_rows, row, 2)},
        .type_modifier = column.type_modifier,
        .flags = shows_key && column.in_identity ? COLUMN_KEY : 0,
    };
}

static bool is_empty_list(const char *type, struct slice value)
{
    if (g_str_equal(type, "tsquery"))
        return value.size == EMPTY_TSQUERY_SIZE;
    return (g_str_equal(type, "int2vector") || g_str_equal(type, "oidvector")) &&
           value.size <= EMPTY_VECTOR_SIZE;
}

static void write_value(struct expected *expected, const char *label, const struct column *column,
                        struct pgoutput_value value)
{
    uint32_t word = value.form == PGOUTPUT_NULL ? FIELD_NULL : 0;
    if (value.form == PGOUTPUT_UNCHANGED) {
        word = FIELD_UNCHANGED;
        tally_add(expected->tally, "compared: unchanged value", 1);
    } else if (value.form == PGOUTPUT_BINARY && g_str_equal(column->type.name, "xml")) {
        word = FIELD_TEXT;
        tally_add(expected->tally, "amended: xml as text", 1);
    } else if (value.form == PGOUTPUT_BINARY && is_empty_list(column->type.name, value.bytes)) {
        word = FIELD_TEXT;
        value.bytes.size = 0;
        tally_add(expected->tally, "amended: empty value as text", 1);
    }
    transcript_field(expected->transcript, label, column, word, value.bytes);
}

static void write_tuple(struct expected *expected, const char *label,
                        const struct pgoutput_relation *relation, const struct pgoutput_row *row,
                        bool shows_key)
{
    bool is_new = g_str_equal(label, "new");
    struct reader columns = reader_of(relation->columns);
    struct reader values = reader_of(is_new ? row->new.values : row->old.values);
    struct reader old_values = reader_of(row->old.values);
    for (size_t index = 0; index < relation->column_count; index++) {
        struct pgoutput_column column = pgoutput_read_column(&columns);
        struct pgoutput_value value = pgoutput_read_value(&values);
        struct pgoutput_value old = pgoutput_read_value(&old_values);
        if (value.form == PGOUTPUT_UNCHANGED && column.in_identity) {
            value = old;
            tally_add(expected->tally, "amended: unchanged value taken from the old row", 1);
        }
        struct column described = describe(expected, column, shows_key);
        write_value(expected, label, &described, value);
    }
    tally_add(expected->tally, "values compared", relation->column_count);
}

/* NULL if the change is not to be sent. */
static const struct pgoutput_relation *begin_change(struct expected *expected, const char *kind,
                                                    uint32_t oid)
{
    const struct pgoutput_relation *relation =
        g_hash_table_lookup(expected->relations, GUINT_TO_POINTER(oid));
    bool left_out = fates_leave_out(expected->fates, oid);
    bool selected = g_str_equal(relation->schema, "public");
    if (left_out || !selected) {
        tally_add(expected->tally, selected ? ROWS_LEFT_OUT : "changes not selected", 1);
        return NULL;
    }
    g_autofree char *event = g_strconcat("compared: ", kind, NULL);
    tally_add(expected->tally, event, 1);
    transcript_change(expected->transcript, kind,
                      (struct qualified_name){relation->schema, relation->name});
    return relation;
}

static void take_row(struct expected *expected, enum pgoutput_kind kind,
                     const struct pgoutput_row *row)
{
    const char *name = kind == PGOUTPUT_INSERT   ? "insert"
                       : kind == PGOUTPUT_UPDATE ? "update"
                                                 : "delete";
    const struct pgoutput_relation *relation = begin_change(expected, name, row->relation);
    if (relation == NULL)
        return;
    tally_add(expected->tally, ROWS_COMPARED, 1);
    bool shows_key = kind != PGOUTPUT_INSERT && row->old_kind != PGOUTPUT_OLD_FULL;
    if (row->old_kind != PGOUTPUT_OLD_ABSENT) {
        write_tuple(expected, shows_key ? "key" : "old", relation, row, shows_key);
        tally_add(expected->tally, shows_key ? "compared: old key" : "compared: whole old row", 1);
    }
    if (kind != PGOUTPUT_DELETE)
        write_tuple(expected, "new", relation, row, shows_key);
}

static void take_change(struct expected *expected, const struct pgoutput_message *message)
{
    switch (message->kind) {
    case PGOUTPUT_INSERT:
    case PGOUTPUT_UPDATE:
    case PGOUTPUT_DELETE:
        take_row(expected, message->kind, &message->row);
        break;
    case PGOUTPUT_TRUNCATE:
        for (struct reader oids = reader_of(message->truncate.relations); oids.left > 0;)
            begin_change(expected, "truncate", read_be32(&oids));
        break;
    case PGOUTPUT_MESSAGE:
        if (g_str_equal(message->logical.prefix, NOTE_PREFIX))
            fates_note(expected->fates, message->logical.content);
        break;
    case PGOUTPUT_COMMIT:
        expected->transaction.position = message->transaction.commit_end;
        expected->transaction.commit_time = message->transaction.commit_time;
        fates_conclude(expected->fates, expected->transcript);
        transcript_commit(expected->transcript, &expected->transaction);
        tally_add(expected->tally, "transactions", 1);
        break;
    default:
        break;
    }
}

static void take_message(struct expected *expected, const struct pgoutput_message *message)
{
    if (message->kind == PGOUTPUT_RELATION) {
        g_hash_table_insert(expected->relations, GUINT_TO_POINTER(message->relation.oid),
                            g_memdup2(&message->relation, sizeof message->relation));
    } else if (message->kind == PGOUTPUT_BEGIN) {
        expected->repeated = message->transaction.commit_start < expected->transaction.position;
        expected->transaction.xid = message->transaction.xid;
    } else if (!expected->repeated) {
        take_change(expected, message);
    }
}

void expected_read(struct expected *expected, struct transcript *transcript)
{
    g_autoptr(PGresult) messages = oracle_messages(expected->source);
    expected->transcript = transcript;
    for (int row = 0; row < PQntuples(messages); row++) {
        struct slice bytes = {(const uint8_t *)PQgetvalue(messages, row, 0),
                              (size_t)PQgetlength(messages, row, 0)};
        struct pgoutput_message message;
        struct error error;
        if (!pgoutput_parse(bytes, &message, &error))
            cr_assert_fail("%s", error.text);
        take_message(expected, &message);
    }
    g_hash_table_remove_all(expected->relations);
}
