/* Character encodings, by PostgreSQL's names for them.
 *
 * Values stay in their source's encoding, which the descriptor names, and only a target's server
 * ever converts them. Names and messages are UTF-8 throughout Tailrace. */
#pragma once

#include <stdbool.h>
#include <string.h>

#define ENCODING_UTF8 "UTF8"
/* Any bytes, of unknown meaning. They are never converted. */
#define ENCODING_SQL_ASCII "SQL_ASCII"

static inline bool encoding_is_utf8(const char *encoding)
{
    return strcmp(encoding, ENCODING_UTF8) == 0;
}

/* Whether names and messages in it are taken as they are. */
static inline bool encoding_needs_no_conversion(const char *encoding)
{
    return encoding_is_utf8(encoding) || strcmp(encoding, ENCODING_SQL_ASCII) == 0;
}

/* A server encoding's name as a static string. NULL if it is none that Tailrace knows. */
const char *encoding_find(const char *name);

/* For a name or a message; the caller frees it with g_free. Bytes that cannot be converted, as all
 * of SQL_ASCII's, stay as they are. */
char *encoding_to_utf8(const char *encoding, const char *text);

/* The other way, for g_free. NULL if some character has no equivalent. */
char *encoding_from_utf8(const char *encoding, const char *text);

/* Of the character that starts with that byte. */
size_t encoding_character_size(const char *encoding, unsigned char first);

/* Whether each character of a UTF-8 text has an equivalent in it. */
bool encoding_holds(const char *encoding, const char *text);

/* Valid UTF-8, for g_free: any other byte becomes \xNN. With `ascii`, all above 127 do. */
char *encoding_escape(const char *text, bool ascii);
