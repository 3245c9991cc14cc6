#include "dataplane/message/encoding.h"
#include "tests/support/test.h"

/* Every character of an encoding that the server can convert, as its bytes and in UTF-8. */
static const char characters_function[] =
    "CREATE FUNCTION characters(encoding name, OUT raw bytea, OUT wanted text) RETURNS SETOF record"
    " LANGUAGE plpgsql AS $$ BEGIN FOR raw IN SELECT decode(to_hex(n), 'hex')"
    "  FROM generate_series(128, 255) n WHERE encoding NOT LIKE 'EUC%'"
    "  UNION ALL SELECT decode(shift || to_hex(a) || to_hex(b), 'hex')"
    "  FROM unnest(ARRAY['', '8f', '8ea2']) shift, generate_series(142, 254) a,"
    "  generate_series(161, 254) b WHERE encoding LIKE 'EUC%' AND (a > 160 OR a = 142)"
    "  AND CASE shift WHEN '' THEN true WHEN '8f' THEN encoding LIKE 'EUC_J%'"
    "  ELSE encoding = 'EUC_TW' END"
    " LOOP BEGIN wanted := convert_from(raw, encoding); RETURN NEXT;"
    " EXCEPTION WHEN data_exception THEN END; END LOOP; END $$";

/* A name that differed from the server's own idea of it would match no table on the target. */
Test(encoding, names_are_converted_as_the_server_converts_them)
{
    PGconn *session = sql_connect(server_connection_string(server_new(), "postgres"));
    sql_session_run(session, "%s", characters_function);
    PGresult *names = sql_session_query(
        session, "SELECT pg_encoding_to_char(contoencoding) FROM pg_conversion WHERE"
                 " conforencoding = pg_char_to_encoding('UTF8')"
                 " AND contoencoding < pg_char_to_encoding('SJIS')");
    cr_assert_geq(PQntuples(names), 32);
    for (int index = 0; index < PQntuples(names); index++) {
        const char *name = PQgetvalue(names, index, 0);
        cr_assert_not_null(encoding_find(name), "%s", name);
        PGresult *characters =
            PQexecParams(session, "SELECT * FROM characters($1)", 1, NULL, &name, NULL, NULL, 1);
        cr_assert_gt(PQntuples(characters), 50, "%s: %s", name, PQerrorMessage(session));
        g_autoptr(GString) wrong = g_string_new(NULL);
        for (int row = 0; row < PQntuples(characters); row++) {
            g_autofree char *converted = encoding_to_utf8(name, PQgetvalue(characters, row, 0));
            if (strcmp(converted, PQgetvalue(characters, row, 1)) == 0)
                continue;
            g_autofree char *bytes = encoding_escape(PQgetvalue(characters, row, 0), true);
            g_string_append_printf(wrong, " %s", bytes);
        }
        cr_expect_eq(wrong->len, 0, "%s differs for%.900s", name, wrong->str);
        PQclear(characters);
    }
    PQclear(names);
    PQfinish(session);
}

Test(encoding, what_cannot_be_converted_is_kept_and_then_escaped)
{
    g_autofree char *converted = encoding_to_utf8("WIN1252", "\xe9\x81z");
    cr_assert_str_eq(converted, "é\x81z");
    g_autofree char *valid = encoding_escape(converted, false);
    cr_assert_str_eq(valid, "é\\x81z");
    g_autofree char *ascii = encoding_escape(converted, true);
    cr_assert_str_eq(ascii, "\\xc3\\xa9\\x81z");
    cr_assert(encoding_holds("LATIN1", "é"));
    cr_assert_not(encoding_holds("LATIN1", "é€"));
    g_autofree char *cut_short = encoding_to_utf8("EUC_JP", "a\x8f\xb0");
    cr_assert_str_eq(cut_short, "a\x8f\xb0");
}
