#include "apply/schema/conversion.h"

/* Each of their bytes has a place in Unicode. */
static const char *const within_unicode[] = {"LATIN1", "LATIN2", "LATIN4", "LATIN5",  "LATIN6",
                                             "LATIN7", "LATIN8", "LATIN9", "LATIN10", "ISO_8859_5",
                                             "KOI8R",  "KOI8U",  "WIN866", "WIN1256", NULL};

static const char exists_sql[] =
    "SELECT true FROM pg_conversion WHERE condefault AND connamespace = 'pg_catalog'::regnamespace"
    " AND conforencoding = pg_char_to_encoding($1) AND contoencoding = pg_char_to_encoding($2)";

static const char *risk_of(const char *source, const char *target)
{
    if (strcmp(target, ENCODING_SQL_ASCII) == 0)
        return "text arrives as the source's bytes, unconverted";
    if (strcmp(source, ENCODING_SQL_ASCII) == 0)
        return "text arrives unconverted, and bytes that are not valid in the target's encoding "
               "will stop replication";
    if (encoding_is_utf8(target) && g_strv_contains(within_unicode, source))
        return NULL;
    return "a character that has no equivalent in the target's will stop replication";
}

bool conversion_check(struct pg *target, const char *source_encoding, char **warning,
                      struct error *error)
{
    const char *encoding = pg_identity(target)->encoding;
    *warning = NULL;
    if (strcmp(source_encoding, encoding) == 0)
        return true;
    if (strcmp(source_encoding, ENCODING_SQL_ASCII) != 0 &&
        strcmp(encoding, ENCODING_SQL_ASCII) != 0) {
        g_autofree char *exists =
            pg_value(target, exists_sql, PG_ARGUMENTS(source_encoding, encoding), error);
        if (exists == NULL)
            return false;
        if (exists[0] != 't')
            return fail(error, ERROR_OPERATOR,
                        "PostgreSQL cannot convert the source's encoding, %s, to the target's, %s; "
                        "create the target database with ENCODING '%s' or 'UTF8'",
                        source_encoding, encoding, source_encoding);
    }
    const char *risk = risk_of(source_encoding, encoding);
    if (risk != NULL)
        *warning = g_strdup_printf("the source's encoding is %s and the target's is %s, so %s; a "
                                   "target created with ENCODING '%s' takes everything as it is",
                                   source_encoding, encoding, risk, source_encoding);
    return true;
}
