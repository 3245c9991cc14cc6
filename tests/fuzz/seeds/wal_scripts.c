#include "tests/fuzz/seeds/wal_scripts.h"

#include "tests/fuzz/targets/wal.h"

#define PLAIN "CREATE TABLE t (id int PRIMARY KEY, n int)"
#define WIDE "CREATE TABLE t (id int PRIMARY KEY, v text)"
#define IMAGES                                                                                    \
    "CREATE TYPE mood AS ENUM ('a'); CREATE TABLE t (m mood)", "CHECKPOINT",                      \
        "ALTER TYPE mood ADD VALUE 'b'", "CHECKPOINT", "ALTER TYPE mood RENAME VALUE 'a' TO 'c'", \
        "INSERT INTO t VALUES ('b')"

const struct wal_script wal_scripts[] = {
    {{PLAIN, "INSERT INTO t VALUES (1, NULL); UPDATE t SET n = 1; UPDATE t SET id = 2",
      "INSERT INTO t VALUES (2, 2), (3, 3) ON CONFLICT (id) DO UPDATE SET n = 9",
      "DELETE FROM t WHERE id = 2", "COPY t FROM PROGRAM 'printf ''7,7\\n8,\\n''' (FORMAT csv)",
      "TRUNCATE t; INSERT INTO t VALUES (4)"},
     0},
    {{IMAGES}, "pglz"},
    {{IMAGES}, "lz4"},
    {{IMAGES}, "zstd"},
    {{IMAGES}, "off"},
    {{"CREATE TABLE t (n int)",
      ("BEGIN; INSERT INTO t VALUES (1); SAVEPOINT a; INSERT INTO t VALUES (2); SAVEPOINT b;"
       " INSERT INTO t VALUES (3); ROLLBACK TO b; INSERT INTO t VALUES (4); RELEASE a;"
       " INSERT INTO t VALUES (5); COMMIT"),
      "BEGIN; INSERT INTO t VALUES (6); PREPARE TRANSACTION 'a'", "CHECKPOINT",
      "COMMIT PREPARED 'a'", "BEGIN; DROP TABLE t; PREPARE TRANSACTION 'b'",
      "ROLLBACK PREPARED 'b'",
      ("SELECT pg_logical_emit_message(true, 'tailrace', 'origin " PLAN_CLUSTER " west'),"
       " pg_logical_emit_message(true, 'tailrace', 'wait'); UPDATE t SET n = 7 WHERE n = 1"),
      "SELECT pg_switch_wal()", "DROP TABLE t"},
     0},
    {{WIDE, "INSERT INTO t VALUES (1, repeat('ab', 2000)), (2, repeat('a', 190000))",
      "ALTER TABLE t ALTER v SET STORAGE EXTERNAL", "INSERT INTO t VALUES (3, repeat('x', 2100))",
      "UPDATE t SET id = 4 WHERE id = 3"},
     0},
    {{("CREATE TABLE t (k text, n int); ALTER TABLE t ALTER k SET STORAGE EXTERNAL,"
       " ALTER k SET NOT NULL; CREATE UNIQUE INDEX i ON t (k)"),
      "ALTER TABLE t REPLICA IDENTITY USING INDEX i", "INSERT INTO t VALUES (repeat('x', 2100))",
      "UPDATE t SET n = 1", "ALTER TABLE t REPLICA IDENTITY FULL", "DELETE FROM t"},
     0},
    {{"CREATE TABLE t (a int, b int); INSERT INTO t VALUES (1, 2)",
      "ALTER TABLE t REPLICA IDENTITY FULL, DROP a, ADD c int8 DEFAULT 5", "UPDATE t SET b = 3",
      "ALTER TABLE t RENAME b TO d", "ALTER TABLE t ALTER d TYPE int8", "VACUUM FULL t"},
     0},
    {{"CREATE TABLE p (n int) PARTITION BY LIST (n); CREATE TABLE t PARTITION OF p DEFAULT",
      "INSERT INTO p VALUES (1)", "ALTER TABLE p RENAME TO q; INSERT INTO q VALUES (2)",
      "ALTER TABLE q DETACH PARTITION t; INSERT INTO t VALUES (3)",
      "ALTER TABLE q ATTACH PARTITION t DEFAULT", "ALTER SCHEMA s RENAME TO z",
      "ALTER SCHEMA z RENAME TO s"},
     0},
    {{"CREATE TABLE t (n int)", "ALTER TABLE t RENAME TO hidden; INSERT INTO hidden VALUES (1)",
      "INSERT INTO hidden VALUES (2)", "ALTER TABLE hidden RENAME TO t; INSERT INTO t VALUES (3)",
      "ALTER TABLE t SET UNLOGGED"},
     0},
    {{"CREATE DOMAIN d AS int; CREATE TYPE pair AS (a d, b int[]);"
      " CREATE TYPE span AS RANGE (subtype = int); CREATE TABLE t (p pair, r span_multirange)",
      "INSERT INTO t VALUES ('(1,{2})', '{[1,2)}')", "ALTER TYPE pair ADD ATTRIBUTE c text"},
     0},
    {{"CREATE TYPE word; CREATE FUNCTION i(cstring) RETURNS word LANGUAGE internal AS 'textin';"
      " CREATE FUNCTION o(word) RETURNS cstring LANGUAGE internal AS 'textout';"
      " CREATE FUNCTION r(internal) RETURNS word LANGUAGE internal AS 'textrecv';"
      " CREATE FUNCTION w(word) RETURNS bytea LANGUAGE internal AS 'textsend';"
      " CREATE TYPE word (INPUT = i, OUTPUT = o, RECEIVE = r, SEND = w)",
      "CREATE TABLE t (\"é\" word)", "INSERT INTO t VALUES ('a')"},
     0},
    {{"CREATE TABLE t (n int)", "CHECKPOINT", "VACUUM FULL pg_namespace",
      "ALTER TABLE t RENAME TO u"},
     "pglz"},
    {{"CREATE TABLE t (n int)", "CHECKPOINT", "VACUUM FULL pg_type", "INSERT INTO t VALUES (1)"},
     "pglz"},
    {{"CREATE TABLE t (n int); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1)",
      "ALTER TABLE t ADD v text DEFAULT repeat('a', 3000)", "DELETE FROM t"},
     0},
    {{"CREATE DATABASE other STRATEGY file_copy", "DROP DATABASE other", WIDE,
      "ALTER TABLE t ALTER v SET STORAGE EXTERNAL",
      ("SELECT pg_logical_emit_message(true, 'tailrace', 'origin " PLAN_CLUSTER " west');"
       " INSERT INTO t VALUES (1, repeat('x', 2100)), (2, NULL)")},
     0},
    {{0}, 0},
};
