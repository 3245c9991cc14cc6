#include "store/control/marker.h"

#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"
#include "dataplane/message/encoding.h"
#include "dataplane/value/spelling.h"
#include "store/pg/pg.h"

enum {
    ORIGIN_SIZE_LIMIT = 255
};

bool marker_is_awaited(struct slice content)
{
    struct reader reader = reader_of(content);
    return slice_spells(content, MARKER_WAIT) || read_if(&reader, MARKER_FLOOR);
}

char *marker_read_origin(struct slice content, const char *cluster)
{
    struct reader reader = reader_of(content);
    if (!read_if(&reader, MARKER_ORIGIN) || !read_if(&reader, cluster) || !read_if(&reader, " ") ||
        reader.left == 0 || reader.left > ORIGIN_SIZE_LIMIT)
        return NULL;
    for (size_t index = 0; index < reader.left; index++) {
        if (!g_ascii_isgraph(reader.at[index]))
            return NULL;
    }
    return g_strndup((const char *)reader.at, reader.left);
}

/* One that is too long keeps a byte more than the limit, by which the targets know. */
static char *read_text(struct slice content, const char *encoding)
{
    g_autofree char *bytes =
        g_strndup((const char *)content.bytes, MIN(content.size, MARKER_SIZE_LIMIT + 1));
    g_autofree char *converted = encoding_to_utf8(encoding, content.size > 0 ? bytes : "");
    return encoding_escape(converted, false);
}

static bool is_ignore(const char *text)
{
    size_t size = strlen(MARKER_IGNORE);
    return g_ascii_strncasecmp(text, MARKER_IGNORE, size) == 0 && !g_ascii_isalnum(text[size]);
}

char *marker_read_ignore(struct slice content, const char *encoding)
{
    g_autofree char *text = g_strstrip(read_text(content, encoding));
    if (!is_ignore(text))
        return NULL;
    const char *reason = text + strlen(MARKER_IGNORE);
    reason += strspn(reason, " :");
    return g_strconcat("marked by the application", reason[0] != '\0' ? ": " : "", reason, NULL);
}

char *marker_read_signal(struct slice content, const char *encoding)
{
    g_autofree char *text = g_strchug(read_text(content, encoding));
    bool is_other = text[0] == '\0' || slice_spells(content, MARKER_WAIT) ||
                    g_str_has_prefix(text, MARKER_ORIGIN) || is_ignore(text);
    return is_other ? NULL : g_steal_pointer(&text);
}

void marker_write_signal(struct log_writer *log, const char *text)
{
    if (g_str_has_prefix(text, MARKER_FLOOR)) {
        char *rest = NULL;
        log_writer_raise_clock(log, g_ascii_strtoull(text + strlen(MARKER_FLOOR), &rest, 10));
        text = rest + (rest[0] == ' ');
    }
    if (text[0] != '\0')
        log_writer_announce(log, CHANGE_SIGNAL, text);
}

const char *marker_read_after(const char *text, uint64_t *version)
{
    char *rest = NULL;
    if (!g_str_has_prefix(text, MARKER_AFTER))
        return NULL;
    *version = g_ascii_strtoull(text + strlen(MARKER_AFTER), &rest, 10);
    return rest[0] == ' ' && *version < VERSION_LIMIT ? rest + 1 : NULL;
}

void marker_warn_of_stray(uint64_t position)
{
    log_warning("signal_unused", "capture",
                "the signal or mark near " LSN_FORMAT " does nothing, since it belongs to no "
                "transaction; give pg_logical_emit_message true as its first argument",
                LSN_PARTS(position));
}

char *marker_emit_signal(struct pg *pg, const char *text, struct error *error)
{
    if (strlen(text) <= MARKER_SIZE_LIMIT)
        return pg_value(pg, MARKER_EMIT_SQL, PG_ARGUMENTS(text), error);
    fail(error, ERROR_OPERATOR, "a signal has at most %d bytes; name fewer tables at once",
         MARKER_SIZE_LIMIT);
    return NULL;
}
