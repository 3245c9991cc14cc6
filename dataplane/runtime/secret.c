#include "dataplane/runtime/secret.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

#include "dataplane/base/clock.h"
#include "dataplane/runtime/subprocess.h"

#define COMMAND_PATIENCE (30 * SECOND)
#define FILE_WORD "file:"
#define COMMAND_WORD "command:"

enum depth {
    DEPTH_PREVIEW,
    DEPTH_OUTLINE,
    DEPTH_WHOLE
};

/* The parts of a form, around its first reference. */
struct reference {
    const char *start; /* NULL if there is none. */
    const char *end;
    const char *inside;
    bool is_closed;
};

/* Braces nest, as in a path that has a variable, or in awk's program. */
static struct reference find_reference(const char *form)
{
    for (const char *start = form; (start = strstr(start, "${")) != NULL; start++) {
        const char *inside = start + strlen("${");
        size_t name = strspn(inside, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_");
        if (!(name > 0 && inside[name] == '}') && !g_str_has_prefix(inside, FILE_WORD) &&
            !g_str_has_prefix(inside, COMMAND_WORD))
            continue;
        const char *end = inside;
        int depth = 1;
        for (; depth > 0 && *end != '\0'; end++)
            depth += (*end == '{') - (*end == '}');
        return (struct reference){start, end, inside, depth == 0};
    }
    return (struct reference){0};
}

static char *text_inside(struct reference reference)
{
    return g_strndup(reference.inside, (size_t)(reference.end - 1 - reference.inside));
}

bool secret_has_command(const char *form)
{
    return strstr(form, "${" COMMAND_WORD) != NULL;
}

bool secret_varies(const char *form)
{
    return strstr(form, "${" FILE_WORD) != NULL || secret_has_command(form);
}

bool secret_is_well_formed(const char *form)
{
    for (const char *start; (start = strstr(form, "${")) != NULL;) {
        struct reference next = find_reference(start);
        if (next.start != start || !next.is_closed)
            return false;
        form = next.end;
    }
    return true;
}

char *secret_anchor(const char *form, const char *folder)
{
    GString *anchored = g_string_new(NULL);
    for (struct reference next; (next = find_reference(form)).start != NULL; form = next.end) {
        const char *path = next.inside;
        if (g_str_has_prefix(path, FILE_WORD))
            path += strlen(FILE_WORD) + strspn(path + strlen(FILE_WORD), " \t");
        g_string_append_len(anchored, form, path - form);
        if (path != next.inside && strchr("/$", path[0]) == NULL)
            g_string_append_printf(anchored, "%s/", folder);
        g_string_append_len(anchored, path, next.end - path);
    }
    return g_string_free(g_string_append(anchored, form), FALSE);
}

/* ---- The three sources ---- */

/* Line ends after it, and a byte order mark before, are an editor's and no part of it. */
static struct slice trim(struct slice bytes)
{
    if (bytes.size >= 3 && memcmp(bytes.bytes, "\xEF\xBB\xBF", 3) == 0)
        bytes = (struct slice){bytes.bytes + 3, bytes.size - 3};
    while (bytes.size > 0 &&
           (bytes.bytes[bytes.size - 1] == '\n' || bytes.bytes[bytes.size - 1] == '\r'))
        bytes.size--;
    return bytes;
}

char *secret_variable(const char *name)
{
    if (g_getenv(name) == NULL)
        return NULL;
    struct slice value = trim(slice_of_text(g_getenv(name)));
    return g_strndup((const char *)value.bytes, value.size);
}

static char *fetch_variable(const char *name, struct error *error)
{
    char *value = secret_variable(name);
    if (value == NULL)
        fail(error, ERROR_UNAVAILABLE, "${%s} is not set; export that variable", name);
    return value;
}

static char *resolve_path(const char *form, struct error *error)
{
    g_autoptr(GString) path = g_string_new(NULL);
    for (struct reference next; (next = find_reference(form)).start != NULL; form = next.end) {
        g_autofree char *name = text_inside(next);
        g_autofree char *value = fetch_variable(name, error);
        if (value == NULL)
            return NULL;
        g_string_append(g_string_append_len(path, form, next.start - form), value);
    }
    return g_strstrip(g_strconcat(path->str, form, NULL));
}

static bool read_file(const char *form, struct buffer *bytes, struct error *error)
{
    g_autofree char *path = resolve_path(form, error);
    if (path == NULL)
        return false;
    /* Opening a FIFO would otherwise wait for its writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    size_t room = SUBPROCESS_OUTPUT_LIMIT + 1;
    ssize_t size = descriptor >= 0 ? read(descriptor, buffer_extend(bytes, room), room) : -1;
    int code = errno;
    if (descriptor >= 0)
        close(descriptor);
    bytes->size = (size_t)MAX(size, 0);
    if (size < 0)
        return fail(error, ERROR_UNAVAILABLE, "%s; put it there, for the user who runs Tailrace",
                    strerror(code));
    return bytes->size < room ||
           fail(error, ERROR_UNAVAILABLE, "it is larger than 64 kB; name the right file");
}

static char *take_text(struct slice bytes, struct error *error)
{
    if (bytes.size == 0)
        fail(error, ERROR_UNAVAILABLE, "it gives nothing; have it give the value alone");
    else if (memchr(bytes.bytes, '\0', bytes.size) != NULL)
        fail(error, ERROR_UNAVAILABLE, "it is UTF-16, or no text at all; save it as UTF-8");
    else
        return g_strndup((const char *)bytes.bytes, bytes.size);
    return NULL;
}

/* A command is not quoted in an error, since it may have a token in it. */
static char *fetch_one(struct reference reference, const struct halt *halt, struct error *error)
{
    if (!reference.is_closed) {
        fail(error, ERROR_UNAVAILABLE,
             "a ${ has no } after it; note that ; or # after a space starts a comment");
        return NULL;
    }
    g_autofree char *inside = text_inside(reference);
    if (strchr(inside, ':') == NULL)
        return fetch_variable(inside, error);
    const char *argument = strchr(inside, ':') + 1;
    bool is_file = g_str_has_prefix(inside, FILE_WORD);
    struct buffer bytes = {0};
    const struct subprocess job = {argument, .output = &bytes, COMMAND_PATIENCE, halt};
    char *value = (is_file ? read_file(argument, &bytes, error) : subprocess_run(&job, error))
                      ? take_text(trim(buffer_slice(&bytes)), error)
                      : NULL;
    buffer_free(&bytes);
    if (value == NULL)
        fail(error, ERROR_UNAVAILABLE, "cannot get a value from %s%s: %s",
             is_file ? "the file " : "its ${command:...}", is_file ? argument : "", error->text);
    return value;
}

/* ---- Putting them in ---- */

enum setting {
    IN_TEXT,
    AS_URL_PASSWORD,
    AS_KEYWORD_PASSWORD
};

static enum setting setting_after(const char *before, const char *after)
{
    if (g_regex_match_simple("^\\w+://.*[?&](ssl)?password=$", before, G_REGEX_RAW, 0) ||
        (after[0] == '@' && g_regex_match_simple("^\\w+://[^:/@]*:$", before, G_REGEX_RAW, 0)))
        return AS_URL_PASSWORD;
    return g_regex_match_simple("(^|\\s)(ssl)?password\\s*=\\s*'?$", before, G_REGEX_RAW, 0)
               ? AS_KEYWORD_PASSWORD
               : IN_TEXT;
}

static void append_value(GString *text, const char *value, enum setting setting)
{
    if (setting == AS_URL_PASSWORD) {
        g_string_append_uri_escaped(text, value, NULL, FALSE);
        return;
    }
    if (setting == AS_KEYWORD_PASSWORD && value[0] == '\0' && !g_str_has_suffix(text->str, "'"))
        g_string_append(text, "''");
    for (; *value != '\0'; value++) {
        if (setting == AS_KEYWORD_PASSWORD && !g_ascii_isalnum(*value))
            g_string_append_c(text, '\\');
        g_string_append_c(text, *value);
    }
}

static char *expand(const char *form, enum depth depth, const struct halt *halt,
                    struct error *error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (struct reference next; (next = find_reference(form)).start != NULL; form = next.end) {
        g_string_append_len(text, form, next.start - form);
        enum setting setting = setting_after(text->str, next.end);
        bool is_skipped = depth != DEPTH_WHOLE && setting != IN_TEXT && next.end[-1] == '}';
        bool is_variable = memchr(next.inside, ':', (size_t)(next.end - next.inside)) == NULL;
        if (depth == DEPTH_PREVIEW && !is_skipped && !is_variable)
            return NULL;
        g_autofree char *value = is_skipped ? g_strdup("x") : fetch_one(next, halt, error);
        if (value == NULL)
            return NULL;
        append_value(text, value, setting);
    }
    return g_strconcat(text->str, form, NULL);
}

char *secret_fetch(const char *form, const struct halt *halt, struct error *error)
{
    return expand(form, DEPTH_WHOLE, halt, error);
}

char *secret_outline(const char *form, const struct halt *halt, struct error *error)
{
    return expand(form, DEPTH_OUTLINE, halt, error);
}

char *secret_preview(const char *form)
{
    struct error ignored;
    return form != NULL ? expand(form, DEPTH_PREVIEW, NULL, &ignored) : NULL;
}
