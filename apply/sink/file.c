#include "apply/sink/file.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"

enum {
    WRITE_SIZE = 256 << 10,
    /* The disk is set to work this often, so that settling has little to wait for. */
    WRITEBACK_SIZE = 4 << 20,
    /* What lies further back is dropped from memory, where it would push the database's pages out.
     */
    CACHED_SIZE = 32 << 20,
    SERIAL_WIDTH = 10,
    FILE_MODE = 0640
};

struct file_sink {
    struct sink interface;
    struct file_options options;
    char *folder;
    int descriptor;
    struct file_mark mark;
    struct buffer lines;
    uint64_t size; /* With what has been written since the mark. */
    uint64_t written_back;
    bool is_displaced; /* Its path names another file now, or none. */
    struct error failure;
};

static bool fail_to(const char *action, const char *path, struct error *error)
{
    const char *fix = errno == ENOSPC || errno == EDQUOT ? "make room on its disk"
                      : errno == ENOENT                  ? "create its folder, or correct `sink`"
                      : errno == EIO                     ? "check its disk"
                                                         : "mend that, or correct `sink`";
    return fail(error, ERROR_OPERATOR, "cannot %s %s: %s; %s", action, path, strerror(errno), fix);
}

static bool fail_irregular(const char *path, struct error *error)
{
    return fail(error, ERROR_OPERATOR,
                "%s is not a plain file; name one in `sink`, or for a pipe use `sink = stdout`",
                path);
}

static bool require_opener(const char *path, char opener, struct error *error)
{
    FILE *file = opener != 0 ? fopen(path, "re") : NULL;
    int first = file != NULL ? fgetc(file) : EOF;
    if (file != NULL)
        fclose(file);
    return first == EOF || first == opener ||
           fail(error, ERROR_OPERATOR,
                "%s has other text than events of this `format`; move it away, or correct `sink`",
                path);
}

bool file_sink_check(const char *path, char opener, struct error *error)
{
    struct stat facts;
    g_autofree char *folder = g_path_get_dirname(path);
    bool exists = stat(path, &facts) == 0;
    if (exists && !S_ISREG(facts.st_mode))
        return fail_irregular(path, error);
    if (access(folder, W_OK | X_OK) != 0 || (exists && access(path, R_OK | W_OK) != 0))
        return fail_to("write", path, error);
    return require_opener(path, opener, error);
}

static char *rotated_path(const char *path, uint64_t serial)
{
    return g_strdup_printf("%s.%0*" PRIu64, path, SERIAL_WIDTH, serial);
}

/* The serial numbers of the files that were renamed, for g_array_unref. */
static GArray *list_rotated(const char *path)
{
    GArray *serials = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autofree char *base = g_path_get_basename(path);
    g_autofree char *place = g_path_get_dirname(path);
    g_autofree char *stem = g_strconcat(base, ".", NULL);
    g_autoptr(GDir) folder = g_dir_open(place, 0, NULL);
    for (const char *name = NULL; folder != NULL && (name = g_dir_read_name(folder)) != NULL;) {
        guint64 serial = 0;
        if (g_str_has_prefix(name, stem) && strlen(name) == strlen(stem) + SERIAL_WIDTH &&
            g_ascii_string_to_unsigned(name + strlen(stem), 10, 1, UINT64_MAX, &serial, NULL))
            g_array_append_val(serials, serial);
    }
    return serials;
}

/* Or 0. */
static uint64_t last_rotated(const char *path)
{
    g_autoptr(GArray) serials = list_rotated(path);
    uint64_t last = 0;
    for (unsigned index = 0; index < serials->len; index++)
        last = MAX(last, g_array_index(serials, uint64_t, index));
    return last;
}

bool file_sink_has_past(const char *path, bool even_empty)
{
    struct stat facts;
    return (stat(path, &facts) == 0 && (even_empty || facts.st_size > 0)) ||
           last_rotated(path) != 0;
}

/* ---- Writing ---- */

static bool break_down(struct file_sink *file, struct error *error)
{
    fail_to("write", file->options.path, error);
    file->failure = *error;
    return false;
}

static bool flush(struct sink *sink, struct error *error)
{
    struct file_sink *file = (struct file_sink *)sink;
    if (file->failure.kind != ERROR_NONE) {
        *error = file->failure;
        return false;
    }
    for (struct reader rest = reader_of(buffer_slice(&file->lines)); rest.left > 0;) {
        ssize_t count = write(file->descriptor, rest.at, rest.left);
        if (count < 0)
            return break_down(file, error);
        read_slice(&rest, (size_t)count);
    }
    file->size += file->lines.size;
    buffer_reset(&file->lines);
    for (; file->size >= file->written_back + WRITEBACK_SIZE;
         file->written_back += WRITEBACK_SIZE) {
        off_t start = (off_t)file->written_back;
        sync_file_range(file->descriptor, start, WRITEBACK_SIZE, SYNC_FILE_RANGE_WRITE);
        if (start >= CACHED_SIZE)
            posix_fadvise(file->descriptor, start - CACHED_SIZE, WRITEBACK_SIZE,
                          POSIX_FADV_DONTNEED);
    }
    return true;
}

static bool write_line(struct sink *sink, const struct record *record, struct error *error)
{
    struct file_sink *file = (struct file_sink *)sink;
    put_slice(&file->lines, record->value);
    put_u8(&file->lines, '\n');
    return file->lines.size < WRITE_SIZE || flush(sink, error);
}

void file_sink_look(struct sink *sink)
{
    struct file_sink *file = (struct file_sink *)sink;
    struct stat named;
    file->is_displaced = stat(file->options.path, &named) != 0 || named.st_ino != file->mark.inode;
}

/* After a failed sync the kernel shows lines that the disk may never get, so they are cut off. */
static bool settle(struct sink *sink, struct error *error)
{
    struct file_sink *file = (struct file_sink *)sink;
    struct stat own;
    if (!flush(sink, error))
        return false;
    if (fdatasync(file->descriptor) != 0 || fstat(file->descriptor, &own) != 0) {
        break_down(file, error);
        if (ftruncate(file->descriptor, (off_t)file->mark.size) != 0)
            break_down(file, error);
        return false;
    }
    file->size = file->mark.size = (uint64_t)own.st_size;
    file->written_back = file->size - file->size % WRITEBACK_SIZE;
    file->mark.path = g_str_hash(file->options.path);
    file->mark.inode = own.st_ino;
    if (file->mark.born == 0 && file->size > 0)
        file->mark.born = clock_wall();
    file_sink_look(sink);
    return true;
}

static void close_sink(struct sink *sink)
{
    struct file_sink *file = (struct file_sink *)sink;
    if (file->descriptor >= 0)
        close(file->descriptor);
    buffer_free(&file->lines);
    g_free(file->folder);
    g_free(file);
}

/* ---- Opening ---- */

static bool sync_folder(const struct file_sink *file, struct error *error)
{
    int folder = open(file->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool is_synced = (folder >= 0 && fsync(folder) == 0) || fail_to("sync", file->folder, error);
    if (folder >= 0)
        close(folder);
    return is_synced;
}

static struct slice content_of(GMappedFile *mapped)
{
    size_t size = mapped != NULL ? g_mapped_file_get_length(mapped) : 0;
    return (struct slice){(const uint8_t *)(size > 0 ? g_mapped_file_get_contents(mapped) : ""),
                          size};
}

static struct slice whole_lines(struct slice text)
{
    const uint8_t *last = memrchr(text.bytes, '\n', text.size);
    return (struct slice){text.bytes, last != NULL ? (size_t)(last + 1 - text.bytes) : 0};
}

static enum line_verdict judge_lines(const struct file_sink *file, struct slice lines)
{
    enum line_verdict verdict = LINE_UNKNOWN;
    while (verdict == LINE_UNKNOWN && lines.size > 0) {
        size_t end = lines.size - 1;
        lines = whole_lines((struct slice){lines.bytes, end});
        verdict = file->options.recognize(
            file->options.context, (struct slice){lines.bytes + lines.size, end - lines.size});
    }
    return verdict;
}

/* Returns how much of it stays. A machine's crash can leave zeros after the mark. */
static size_t recover_marked(const struct file_sink *file, struct slice content)
{
    struct slice tail = {content.bytes + file->mark.size, content.size - file->mark.size};
    tail = whole_lines((struct slice){tail.bytes, strnlen((const char *)tail.bytes, tail.size)});
    return file->mark.size + (judge_lines(file, tail) != LINE_WITHDRAWN ? tail.size : 0);
}

/* A mark from a backup or a mirror may be some files behind. Nothing is cut off a file that shows
 * no sign of being ours. Files that were there before the first mark may be of another log. */
static size_t recover_other(struct file_sink *file, struct slice content)
{
    struct slice lines = whole_lines(content);
    uint64_t serial = last_rotated(file->options.path);
    bool had_file = file->mark.inode != 0 && file->mark.path == g_str_hash(file->options.path);
    file->mark = (struct file_mark){.size = lines.size,
                                    .serial = MAX(file->mark.serial, had_file ? 0 : serial)};
    if (had_file && judge_lines(file, lines) != LINE_UNKNOWN)
        return lines.size;
    g_autofree char *path = rotated_path(file->options.path, serial);
    g_autoptr(GMappedFile) rotated =
        had_file && serial > file->mark.serial ? g_mapped_file_new(path, FALSE, NULL) : NULL;
    judge_lines(file, whole_lines(content_of(rotated)));
    if (lines.size < content.size)
        put_u8(&file->lines, '\n');
    return file->mark.size = content.size;
}

static bool recover(struct file_sink *file, const struct stat *facts, struct error *error)
{
    g_autoptr(GMappedFile) mapped = g_mapped_file_new_from_fd(file->descriptor, FALSE, NULL);
    if (mapped == NULL)
        return fail_to("read", file->options.path, error);
    struct slice content = content_of(mapped);
    size_t marked = file->mark.size;
    bool is_marked = facts->st_ino == file->mark.inode && content.size >= marked &&
                     (marked == 0 || content.bytes[marked - 1] == '\n');
    size_t end = is_marked ? recover_marked(file, content) : recover_other(file, content);
    return end == content.size || ftruncate(file->descriptor, (off_t)end) == 0 ||
           fail_to("cut a torn line off", file->options.path, error);
}

static bool open_file(struct file_sink *file, struct error *error)
{
    const char *path = file->options.path;
    struct stat facts;
    file->descriptor = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY, FILE_MODE);
    if (file->descriptor < 0)
        return fail_to("open", path, error);
    if (flock(file->descriptor, LOCK_EX | LOCK_NB) != 0)
        return errno != EWOULDBLOCK
                   ? fail_to("lock", path, error)
                   : fail(error, ERROR_UNAVAILABLE,
                          "another process has locked %s; end that, or name another file in `sink`",
                          path);
    if (fstat(file->descriptor, &facts) != 0)
        return fail_to("read", path, error);
    if (!S_ISREG(facts.st_mode))
        return fail_irregular(path, error);
    return recover(file, &facts, error) && require_opener(path, file->options.opener, error) &&
           settle(&file->interface, error) && sync_folder(file, error);
}

struct sink *file_sink_open(const struct file_options *options, struct error *error)
{
    static const struct sink_operations operations = {write_line, flush, settle, close_sink};
    struct file_sink *file = g_new(struct file_sink, 1);
    *file = (struct file_sink){.interface = {&operations},
                               .options = *options,
                               .folder = g_path_get_dirname(options->path),
                               .mark = options->mark};
    if (open_file(file, error))
        return &file->interface;
    close_sink(&file->interface);
    return NULL;
}

struct file_mark file_sink_mark(const struct sink *sink)
{
    return ((const struct file_sink *)sink)->mark;
}

/* ---- Rotating ---- */

bool file_sink_is_due(const struct sink *sink, int64_t now)
{
    const struct file_sink *file = (const struct file_sink *)sink;
    const struct rotation *rotation = file->options.rotation;
    return file->is_displaced ||
           (rotation->size != 0 && file->size + file->lines.size >= rotation->size) ||
           (rotation->age != 0 && file->mark.born != 0 &&
            now - file->mark.born >= (int64_t)(rotation->age / MICROSECOND));
}

static bool rename_file(struct file_sink *file, struct error *error)
{
    g_autoptr(GArray) serials = list_rotated(file->options.path);
    file->mark.serial = MAX(file->mark.serial, last_rotated(file->options.path));
    g_autofree char *path = rotated_path(file->options.path, file->mark.serial + 1);
    if (rename(file->options.path, path) != 0)
        return fail_to("rename", file->options.path, error);
    file->mark.serial++;
    unsigned kept = file->options.rotation->kept_files;
    for (unsigned index = 0; kept != 0 && index < serials->len; index++) {
        uint64_t serial = g_array_index(serials, uint64_t, index);
        g_autofree char *old = rotated_path(file->options.path, serial);
        if (serial + kept <= file->mark.serial && unlink(old) != 0 && errno != ENOENT)
            return fail_to("delete", old, error);
    }
    return true;
}

bool file_sink_rotate(struct sink *sink, struct error *error)
{
    struct file_sink *file = (struct file_sink *)sink;
    if (file->is_displaced)
        log_warning("file_displaced", file->options.subject,
                    "somebody has moved or deleted %s, with the events in it; a new one is begun",
                    file->options.path);
    bool is_rotated = file->is_displaced || rename_file(file, error);
    if (is_rotated) {
        close(file->descriptor);
        file->mark = (struct file_mark){.serial = file->mark.serial};
        is_rotated = open_file(file, error);
    }
    if (!is_rotated)
        file->failure = *error;
    return is_rotated;
}
