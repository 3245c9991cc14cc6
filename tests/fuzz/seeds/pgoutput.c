/* What pgoutput sends for some scripts, each after a view that fits its descriptions. */
#include "capture/pgoutput/parser.h"
#include "dataplane/message/table.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/parts.h"
#include "tests/fuzz/seeds/servers.h"

static const char definitions[] =
    "SET client_min_messages = error; CREATE TYPE mood AS ENUM ('sad');"
    "CREATE TABLE t (id int PRIMARY KEY, m mood, v varchar(9)); CREATE TABLE u (a int, b text);"
    "CREATE TABLE big (id int PRIMARY KEY, n int, v text);"
    "ALTER TABLE big ALTER v SET STORAGE EXTERNAL; INSERT INTO big VALUES (1, 1, repeat('x', "
    "9000));"
    "ALTER TABLE u REPLICA IDENTITY FULL; CREATE PUBLICATION p FOR ALL TABLES;"
    "SELECT pg_replication_origin_create('far')";

static const char *const scripts[] = {
    "INSERT INTO t VALUES (1, 'sad', NULL); UPDATE t SET v = 'é'; UPDATE t SET id = 2;"
    " DELETE FROM t",
    "INSERT INTO u VALUES (1, ''); UPDATE u SET b = 'b'; DELETE FROM u",
    "UPDATE big SET n = 2; SELECT pg_logical_emit_message(true, 'tailrace', 'wait')",
    "TRUNCATE t, u RESTART IDENTITY",
    "INSERT INTO u VALUES (1); ALTER TABLE u ADD c int; INSERT INTO u VALUES (2);"
    " ALTER TABLE u RENAME TO w; INSERT INTO w VALUES (3)",
    "SELECT pg_replication_origin_session_setup('far'), pg_replication_origin_xact_setup('0/8', "
    "now()); INSERT INTO t VALUES (3)",
};

/* As capture/pgoutput/view.h lays a table out. It gains a virtual column, which is never sent. */
static void put_seen_table(struct buffer *view, const struct pgoutput_relation *relation)
{
    size_t count = relation->column_count + 1U;
    g_autofree struct column *columns = g_new(struct column, count);
    struct buffer facts = {0};
    struct reader sent = reader_of(relation->columns);
    for (size_t index = 0; index < count; index++) {
        struct pgoutput_column column = pgoutput_read_column(&sent);
        uint8_t flags = column.in_identity ? COLUMN_KEY : 0;
        columns[index] = (struct column){
            column.name, {"s", "t"},    column.type_modifier, sent.failed ? COLUMN_VIRTUAL : flags,
            0,           .recipe = NULL};
        put_u16(&facts, (uint16_t)(index + 1));
        put_u32(&facts, column.type);
        put_u32(&facts, 700);
        put_u8(&facts, false);
    }
    struct table *table = table_new(&(struct table_shape){
        .name = {relation->schema, relation->name}, .columns = columns, .column_count = count});
    put_u32(view, relation->oid);
    put_u32(view, 0);
    put_u32(view, relation->oid);
    put_u64(view, 1);
    put_u8(view, true);
    put_u32(view, (uint32_t)table->encoded.size);
    put_slice(view, table->encoded);
    put_slice(view, buffer_slice(&facts));
    table_release(table);
    buffer_free(&facts);
}

static void put_view(struct buffer *input, struct slice tables, uint32_t count)
{
    put_u8(input, 'V');
    put_u32(input, count);
    put_slice(input, tables);
    put_u32(input, 16384); /* A type, and its trait. */
    put_u64(input, count);
    end_part(input);
}

static void put_frame_head(struct buffer *input, uint8_t kind)
{
    size_t size = kind == 'w' ? 24 : 17;
    put_u8(input, kind);
    memset(buffer_extend(input, size), 1, size);
}

/* A view's notices stand in for rows until a commit has passed, so an empty one follows it. */
static void put_stream(struct buffer *input, const PGresult *messages, bool framed)
{
    struct buffer tables = {0};
    uint32_t count = 0;
    for (int row = 0; row < PQntuples(messages); row++) {
        struct pgoutput_message message;
        struct error error;
        if (pgoutput_parse(cell(messages, row, 0), &message, &error) &&
            message.kind == PGOUTPUT_RELATION) {
            put_seen_table(&tables, &message.relation);
            put_view(input, buffer_slice(&tables), ++count);
            for (int commit = 0; commit < 2; commit++) {
                put_slice(input, cell(messages, PQntuples(messages) - 1, 0));
                end_part(input);
            }
        }
        if (framed)
            put_frame_head(input, 'w');
        put_slice(input, cell(messages, row, 0));
        end_part(input);
    }
    if (framed)
        put_frame_head(input, 'k');
    buffer_free(&tables);
}

void seed_pgoutput(GPtrArray *seeds, bool few)
{
    for (int version = 0; (version = next_version(version, few)) != 0;) {
        struct server *server = server_new(.version = version);
        PGconn *session = sql_connect(server_connection_string(server, "postgres"));
        sql_session_run(session, "%s", definitions);
        sql_session_run(session, "SELECT pg_create_logical_replication_slot('s', 'pgoutput')");
        for (size_t index = 0; index < G_N_ELEMENTS(scripts); index++) {
            sql_session_run(session, "%s", scripts[index]);
            g_autoptr(PGresult) messages = binary_rows(
                session, "SELECT data FROM pg_logical_slot_get_binary_changes('s', NULL, NULL,"
                         " 'proto_version', '1', 'publication_names', 'p', 'messages', 'true')");
            struct buffer input = {0};
            put_stream(&input, messages, (index + (size_t)version) % 3 == 0);
            seeds_add(seeds, &input);
        }
        PQfinish(session);
        server_stop(server);
    }
}
