#include "tests/capture/oracle.h"

#include "tests/capture/rig.h"

void oracle_start(const char *source)
{
    sql_run(source, "CREATE PUBLICATION oracle FOR ALL TABLES");
    sql_run(source, "SELECT pg_create_logical_replication_slot('oracle', 'pgoutput')");
}

static void show_oracle_row(GString *text, struct reader *message)
{
    uint8_t role = read_u8(message);
    g_string_append(text, role == 'N' ? " (" : role == 'K' ? " key(" : " old(");
    for (size_t count = read_be16(message); count > 0; count--) {
        uint8_t form = read_u8(message);
        if (form == 'n' || form == 'u')
            g_string_append_c(text, form == 'n' ? '~' : '?');
        else
            rig_show_value(text, read_slice(message, read_be32(message)));
        if (count > 1)
            g_string_append_c(text, ',');
    }
    g_string_append_c(text, ')');
}

static void show_oracle_message(GString *text, GHashTable *names, struct reader message)
{
    uint8_t kind = read_u8(&message);
    uint32_t number = read_be32(&message);
    if (kind == 'R') {
        const char *schema = read_string(&message);
        g_hash_table_insert(names, GUINT_TO_POINTER(number),
                            g_strconcat(schema, ".", read_string(&message), NULL));
    } else if (kind == 'T') {
        for (read_u8(&message); number > 0; number--)
            g_string_append_printf(
                text, "truncate %s\n",
                (char *)g_hash_table_lookup(names, GUINT_TO_POINTER(read_be32(&message))));
    } else if (strchr("IUD", kind) != NULL) {
        g_string_append(text, kind == 'I' ? "insert " : kind == 'U' ? "update " : "delete ");
        g_string_append(text, g_hash_table_lookup(names, GUINT_TO_POINTER(number)));
        while (message.left > 0 && !message.failed)
            show_oracle_row(text, &message);
        g_string_append_c(text, '\n');
    }
}

PGresult *oracle_messages(const char *source)
{
    PGconn *session = sql_connect(source);
    PGresult *result =
        PQexecParams(session,
                     "SELECT data FROM pg_logical_slot_get_binary_changes('oracle', NULL, NULL,"
                     " 'proto_version', '1', 'publication_names', 'oracle', 'binary', 'true',"
                     " 'messages', 'true')",
                     0, NULL, NULL, NULL, NULL, 1);
    cr_assert_eq(PQresultStatus(result), PGRES_TUPLES_OK, "%s", PQerrorMessage(session));
    PQfinish(session);
    return result;
}

const char *oracle_changes(const char *source)
{
    g_autoptr(PGresult) result = oracle_messages(source);
    g_autoptr(GHashTable) names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    GString *text = g_string_new(NULL);
    for (int row = 0; row < PQntuples(result); row++)
        show_oracle_message(text, names,
                            reader_of((struct slice){(const uint8_t *)PQgetvalue(result, row, 0),
                                                     (size_t)PQgetlength(result, row, 0)}));
    return scratch_keep(g_string_free(text, FALSE));
}
