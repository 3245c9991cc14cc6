#include "dataplane/message/encoding.h"

#include <glib.h>

struct encoding {
    const char *name;
    const char *iconv_name; /* NULL where nothing is converted. */
};

/* Every server encoding but MULE_INTERNAL, which PostgreSQL cannot convert to UTF-8. */
static const struct encoding encodings[] = {
    {ENCODING_UTF8, NULL},        {ENCODING_SQL_ASCII, NULL},
    {"EUC_JP", "EUC-JP-MS"},      {"EUC_JIS_2004", "EUC-JISX0213"},
    {"EUC_CN", "EUC-CN"},         {"EUC_KR", "EUC-KR"},
    {"EUC_TW", "EUC-TW"},         {"LATIN1", "ISO-8859-1"},
    {"LATIN2", "ISO-8859-2"},     {"LATIN3", "ISO-8859-3"},
    {"LATIN4", "ISO-8859-4"},     {"LATIN5", "ISO-8859-9"},
    {"LATIN6", "ISO-8859-10"},    {"LATIN7", "ISO-8859-13"},
    {"LATIN8", "ISO-8859-14"},    {"LATIN9", "ISO-8859-15"},
    {"LATIN10", "ISO-8859-16"},   {"ISO_8859_5", "ISO-8859-5"},
    {"ISO_8859_6", "ISO-8859-6"}, {"ISO_8859_7", "ISO-8859-7"},
    {"ISO_8859_8", "ISO-8859-8"}, {"WIN866", "CP866"},
    {"WIN874", "CP874"},          {"WIN1250", "CP1250"},
    {"WIN1251", "CP1251"},        {"WIN1252", "CP1252"},
    {"WIN1253", "CP1253"},        {"WIN1254", "CP1254"},
    {"WIN1255", "CP1255"},        {"WIN1256", "CP1256"},
    {"WIN1257", "CP1257"},        {"WIN1258", "CP1258"},
    {"KOI8R", "KOI8-R"},          {"KOI8U", "KOI8-U"},
};

static const struct encoding *find(const char *name)
{
    for (size_t index = 0; index < G_N_ELEMENTS(encodings); index++) {
        if (strcmp(encodings[index].name, name) == 0)
            return &encodings[index];
    }
    return NULL;
}

const char *encoding_find(const char *name)
{
    const struct encoding *encoding = find(name);
    return encoding != NULL ? encoding->name : NULL;
}

size_t encoding_character_size(const char *encoding, unsigned char first)
{
    if (first < 0x80)
        return 1;
    if (encoding_is_utf8(encoding))
        return (size_t)g_utf8_skip[first];
    if (!g_str_has_prefix(encoding, "EUC_"))
        return 1;
    if (first == 0x8E && strcmp(encoding, "EUC_TW") == 0)
        return 4;
    return first == 0x8F ? 3 : 2;
}

/* NULL if it has no equivalent. PostgreSQL and iconv differ on two characters. */
static char *convert_character(const struct encoding *encoding, const char *bytes, size_t size)
{
    bool differs = size == 2 && strcmp(encoding->name, "EUC_JIS_2004") == 0;
    if (differs && memcmp(bytes, "\xa1\xb1", size) == 0)
        return g_strdup("\u203E");
    if (differs && memcmp(bytes, "\xa1\xef", size) == 0)
        return g_strdup("\u00A5");
    return g_convert(bytes, (gssize)size, "UTF-8", encoding->iconv_name, NULL, NULL, NULL);
}

/* A character at a time, because iconv would join a letter with the accent after it, and
 * PostgreSQL does not. */
char *encoding_to_utf8(const char *encoding, const char *text)
{
    const struct encoding *known = g_str_is_ascii(text) ? NULL : find(encoding);
    if (known == NULL || known->iconv_name == NULL)
        return g_strdup(text);
    GString *converted = g_string_new(NULL);
    for (size_t size = 0; *text != '\0'; text += size) {
        size = strnlen(text, encoding_character_size(encoding, (unsigned char)*text));
        g_autofree char *character =
            (unsigned char)*text < 0x80 ? NULL : convert_character(known, text, size);
        if (character != NULL && character[0] != '\0')
            g_string_append(converted, character);
        else
            g_string_append_len(converted, text, (gssize)size);
    }
    return g_string_free(converted, FALSE);
}

char *encoding_from_utf8(const char *encoding, const char *text)
{
    const struct encoding *known = find(encoding);
    if (known == NULL || known->iconv_name == NULL)
        return g_strdup(text);
    g_autofree char *there = g_convert(text, -1, known->iconv_name, "UTF-8", NULL, NULL, NULL);
    g_autofree char *back = there != NULL ? encoding_to_utf8(encoding, there) : NULL;
    return g_strcmp0(back, text) == 0 ? g_steal_pointer(&there) : NULL;
}

bool encoding_holds(const char *encoding, const char *text)
{
    g_autofree char *there = encoding_from_utf8(encoding, text);
    return there != NULL;
}

char *encoding_escape(const char *text, bool ascii)
{
    GString *escaped = g_string_new(NULL);
    while (*text != '\0') {
        const char *end = text;
        while (ascii && *end != '\0' && (unsigned char)*end < 0x80)
            end++;
        if (!ascii)
            g_utf8_validate(text, -1, &end);
        g_string_append_len(escaped, text, end - text);
        if (*end != '\0')
            g_string_append_printf(escaped, "\\x%02x", (unsigned char)*end++);
        text = end;
    }
    return g_string_free(escaped, FALSE);
}
