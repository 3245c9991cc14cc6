#include "capture/source/files.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <liburing.h>
#include <unistd.h>

#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"

/* liburing maps rings by raw system calls, so TSan takes a new ring at the address of a closed one
 * for the same memory. These tell it of the order that the kernel gives the two. */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
static char ring_addresses;
#define NOTE_RING_CLOSING() __tsan_release(&ring_addresses)
#define NOTE_RING_OPENED() __tsan_acquire(&ring_addresses)
#else
#define NOTE_RING_CLOSING() ((void)0)
#define NOTE_RING_OPENED() ((void)0)
#endif

#define FIX_ACCESS                                                                              \
    "run Tailrace on the database's machine, as the server's operating system user, or in its " \
    "group if the data directory allows group access"

/* Reads of cached pages complete inside the submission, so the size of all together bounds a poll.
 * It also keeps the bytes in the processor's cache until they are decoded. */
enum {
    READ_SIZE = 64 << 10,
    READ_COUNT = 4
};

struct read {
    uint64_t position;
    size_t size;
    bool complete;
    int result;
};

struct wal_files {
    struct wal_source source;
    char *directory;
    struct wal_identity identity;
    struct io_uring ring;
    bool registered; /* The limit on locked memory may forbid it. */
    int file;
    uint64_t segment; /* Of `file`. */
    bool stale;       /* The file and the reads are not to be used. */

    /* Reads follow one another through `file`. Number n has place n % READ_COUNT. */
    uint64_t oldest;
    uint64_t next;
    struct read reads[READ_COUNT];
    uint8_t *bytes;
};

/* The segment in which a timeline begins has all that came before, too. */
static char *segment_path(const char *directory, const struct wal_identity *identity,
                          uint64_t position)
{
    uint64_t last = position | (identity->segment_size - 1);
    return g_strdup_printf("%s/%08X%08X%08X", directory, wal_timeline_at(identity, last).number,
                           (unsigned)(position >> 32), (uint32_t)position / identity->segment_size);
}

static void refresh(struct wal_source *source)
{
    ((struct wal_files *)source)->stale = true;
}

static void close_segment(struct wal_files *files)
{
    if (files->file >= 0)
        close(files->file);
    files->file = -1;
}

static bool fail_to_read(struct wal_files *files, uint64_t position, int code, struct error *error)
{
    g_autofree char *path = segment_path(files->directory, &files->identity, position);
    files->stale = true;
    if (code == ENOENT)
        return fail(error, ERROR_OPERATOR,
                    "the WAL at " LSN_FORMAT " is gone: there is no %s; restore that file from an "
                    "archive, or " FIX_START_COLD,
                    LSN_PARTS(position), path);
    return fail(error, ERROR_OPERATOR, "cannot read the WAL at " LSN_FORMAT " from %s: %s; %s",
                LSN_PARTS(position), path, strerror(code),
                code == EACCES ? FIX_ACCESS : "check the file and its disk");
}

static struct read *read_numbered(struct wal_files *files, uint64_t number)
{
    return &files->reads[number % READ_COUNT];
}

static uint8_t *bytes_of(const struct wal_files *files, uint64_t number)
{
    return files->bytes + number % READ_COUNT * READ_SIZE;
}

static void request(struct wal_files *files, uint64_t position, size_t size)
{
    struct io_uring_sqe *entry = io_uring_get_sqe(&files->ring);
    uint8_t *bytes = bytes_of(files, files->next);
    uint64_t offset = position % files->identity.segment_size;
    if (files->registered)
        io_uring_prep_read_fixed(entry, files->file, bytes, (unsigned)size, offset, 0);
    else
        io_uring_prep_read(entry, files->file, bytes, (unsigned)size, offset);
    io_uring_sqe_set_data64(entry, files->next);
    *read_numbered(files, files->next++) = (struct read){.position = position, .size = size};
}

/* Only with no read under way, since one that the kernel has not taken yet names the old file. */
static bool request_first(struct wal_files *files, uint64_t position, uint64_t limit,
                          struct error *error)
{
    uint64_t segment = position / files->identity.segment_size;
    if (files->stale || files->segment != segment) {
        close_segment(files);
        g_autofree char *path = segment_path(files->directory, &files->identity, position);
        files->file = open(path, O_RDONLY | O_CLOEXEC);
        files->segment = segment;
        if (files->file < 0)
            return fail_to_read(files, position, errno, error);
    }
    files->stale = false;
    /* Segments are multiples of the read size, so no read crosses into the next. */
    request(files, position, MIN(limit - position, READ_SIZE - position % READ_SIZE));
    return true;
}

/* Only whole blocks: the last one may have grown by the time that it is wanted. */
static void request_ahead(struct wal_files *files, uint64_t limit)
{
    while (!files->stale && files->next - files->oldest < READ_COUNT) {
        const struct read *last = read_numbered(files, files->next - 1);
        uint64_t position = last->position + last->size;
        if (position % READ_SIZE != 0 || position % files->identity.segment_size == 0 ||
            position + READ_SIZE > limit)
            return;
        request(files, position, READ_SIZE);
    }
}

static void collect(struct wal_files *files)
{
    struct io_uring_cqe *completion = NULL;
    while (io_uring_peek_cqe(&files->ring, &completion) == 0) {
        struct read *read = read_numbered(files, io_uring_cqe_get_data64(completion));
        read->complete = true;
        read->result = completion->res;
        io_uring_cqe_seen(&files->ring, completion);
    }
}

/* A submission that the kernel refused stays in the ring, and is offered again. */
static bool exchange(struct wal_files *files, struct error *error)
{
    int submitted = io_uring_sq_ready(&files->ring) > 0 ? io_uring_submit(&files->ring) : 0;
    collect(files);
    return submitted >= 0 || fail(error, ERROR_UNAVAILABLE,
                                  "io_uring refused a read of the WAL: %s", strerror(-submitted));
}

static bool lend_oldest(struct wal_files *files, uint64_t limit, struct slice *bytes,
                        struct error *error)
{
    const struct read *read = read_numbered(files, files->oldest);
    const uint8_t *start = bytes_of(files, files->oldest++);
    if (read->result < 0)
        return fail_to_read(files, read->position, -read->result, error);
    size_t size = (size_t)read->result;
    if (size < read->size)
        size -= MIN(size, (read->position + size) % WAL_PAGE_SIZE);
    *bytes = (struct slice){start, MIN(size, limit - read->position)};
    return size > 0 || fail_to_read(files, read->position, ENODATA, error);
}

static bool fetch(struct wal_source *source, uint64_t position, uint64_t limit, struct slice *bytes,
                  struct error *error)
{
    struct wal_files *files = (struct wal_files *)source;
    *bytes = (struct slice){files->bytes, 0};
    if (files->oldest < files->next && read_numbered(files, files->oldest)->position != position)
        files->stale = true;
    if (files->stale && !exchange(files, error))
        return false;
    for (; files->stale && files->oldest < files->next; files->oldest++) {
        if (!read_numbered(files, files->oldest)->complete)
            return true;
    }
    if (files->oldest == files->next && !request_first(files, position, limit, error))
        return false;
    request_ahead(files, limit);
    return exchange(files, error) && (!read_numbered(files, files->oldest)->complete ||
                                      lend_oldest(files, limit, bytes, error));
}

static void close_files(struct wal_source *source)
{
    struct wal_files *files = (struct wal_files *)source;
    /* The kernel may still be writing into the buffers. */
    for (uint64_t end = files->next - io_uring_sq_ready(&files->ring); files->oldest < end;) {
        struct io_uring_cqe *completion = NULL;
        if (read_numbered(files, files->oldest)->complete)
            files->oldest++;
        else if (io_uring_wait_cqe(&files->ring, &completion) == 0)
            collect(files);
    }
    NOTE_RING_CLOSING();
    io_uring_queue_exit(&files->ring);
    close_segment(files);
    g_aligned_free(files->bytes);
    g_free(files->directory);
    g_free(files);
}

struct wal_source *wal_files_open(const char *directory, const struct wal_identity *identity,
                                  struct error *error)
{
    static const struct wal_source_operations operations = {fetch, refresh, close_files};
    struct wal_files *files = g_new0(struct wal_files, 1);
    int code = io_uring_queue_init(READ_COUNT, &files->ring, 0);
    NOTE_RING_OPENED();
    if (code < 0) {
        g_free(files);
        fail(error, ERROR_OPERATOR,
             "the kernel refuses io_uring, with which capture reads the WAL: %s; set `log = "
             "stream`, "
             "or set the sysctl kernel.io_uring_disabled to 0, and in a container allow the "
             "io_uring system calls in its seccomp profile",
             strerror(-code));
        return NULL;
    }
    files->source = (struct wal_source){&operations, files->ring.ring_fd};
    files->directory = g_strdup(directory);
    files->identity = *identity;
    files->file = -1;
    files->stale = true;
    files->bytes = g_aligned_alloc(READ_COUNT, READ_SIZE, WAL_PAGE_SIZE);
    const struct iovec whole = {files->bytes, (size_t)READ_COUNT * READ_SIZE};
    code = io_uring_register_buffers(&files->ring, &whole, 1);
    files->registered = code == 0;
    if (!files->registered)
        log_info("buffers_unlocked", "capture",
                 "reads the WAL a little more slowly, since the kernel will not register its "
                 "buffers: %s; raise ulimit -l",
                 strerror(-code));
    return &files->source;
}

bool wal_files_check(const char *directory, const struct wal_identity *identity, uint64_t flushed,
                     struct error *error)
{
    uint64_t last = flushed - 1;
    g_autofree char *path = segment_path(directory, identity, last);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return fail(error, ERROR_OPERATOR, "cannot read the WAL files in %s: %s; " FIX_ACCESS,
                    directory, strerror(errno));
    uint8_t first[WAL_LONG_HEADER_SIZE];
    uint8_t newest[WAL_SHORT_HEADER_SIZE];
    uint64_t page = last - last % WAL_PAGE_SIZE;
    bool ours = pread(file, first, sizeof first, 0) == sizeof first &&
                load_u64(first + WAL_SHORT_HEADER_SIZE) == identity->system_identifier &&
                pread(file, newest, sizeof newest, (off_t)(page % identity->segment_size)) ==
                    sizeof newest &&
                /* The rest of a segment that was switched away from is zeros. */
                (load_u64(newest + 8) == page || flushed % identity->segment_size == 0);
    close(file);
    return ours || fail(error, ERROR_OPERATOR,
                        "the WAL files in %s on this machine are not those of the server in "
                        "`database`; " FIX_ACCESS,
                        directory);
}
