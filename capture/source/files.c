#include "capture/source/files.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <liburing.h>
#include <unistd.h>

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

/* Reads of cached pages complete inside the submission, so their size bounds a poll. It also keeps
 * the bytes in the processor's cache until they are decoded. */
enum {
    READ_SIZE = 256 << 10
};

struct wal_files {
    struct wal_source source;
    char *directory;
    struct wal_identity identity;
    struct io_uring ring;
    int file;
    uint64_t segment; /* Of `file`. */
    size_t requested; /* By the read in flight; 0 if there is none. */
    uint8_t *bytes;
};

static char *segment_path(const char *directory, const struct wal_identity *identity,
                          uint64_t position)
{
    return g_strdup_printf("%s/%08X%08X%08X", directory, identity->timeline,
                           (unsigned)(position >> 32), (uint32_t)position / identity->segment_size);
}

static void close_segment(struct wal_source *source)
{
    struct wal_files *files = (struct wal_files *)source;
    if (files->file >= 0)
        close(files->file);
    files->file = -1;
}

static bool fail_to_read(struct wal_files *files, uint64_t position, int code, struct error *error)
{
    g_autofree char *path = segment_path(files->directory, &files->identity, position);
    close_segment(&files->source);
    if (code == ENOENT)
        return fail(error, ERROR_OPERATOR,
                    "the WAL at " LSN_FORMAT " is gone: there is no %s; restore that file from an "
                    "archive, or " FIX_START_AFRESH,
                    LSN_PARTS(position), path);
    return fail(error, ERROR_OPERATOR, "cannot read the WAL at " LSN_FORMAT " from %s: %s; %s",
                LSN_PARTS(position), path, g_strerror(code),
                code == EACCES ? FIX_ACCESS : "check the file and its disk");
}

static bool submit_read(struct wal_files *files, uint64_t position, uint64_t limit,
                        struct error *error)
{
    uint64_t segment = position / files->identity.segment_size;
    if (files->file < 0 || files->segment != segment) {
        close_segment(&files->source);
        g_autofree char *path = segment_path(files->directory, &files->identity, position);
        files->file = open(path, O_RDONLY | O_CLOEXEC);
        files->segment = segment;
        if (files->file < 0)
            return fail_to_read(files, position, errno, error);
    }
    /* Segments are multiples of the read size, so no read crosses into the next. */
    files->requested = MIN(limit - position, READ_SIZE - position % READ_SIZE);
    io_uring_prep_read(io_uring_get_sqe(&files->ring), files->file, files->bytes,
                       (unsigned)files->requested, position % files->identity.segment_size);
    return true;
}

static bool fetch(struct wal_source *source, uint64_t position, uint64_t limit, struct slice *bytes,
                  struct error *error)
{
    struct wal_files *files = (struct wal_files *)source;
    *bytes = (struct slice){files->bytes, 0};
    if (files->requested == 0 && !submit_read(files, position, limit, error))
        return false;
    /* A submission that the kernel refused stays in the ring, and is offered again. */
    int submitted = io_uring_sq_ready(&files->ring) > 0 ? io_uring_submit(&files->ring) : 0;
    if (submitted < 0)
        return fail(error, ERROR_UNAVAILABLE, "io_uring refused a read of the WAL: %s",
                    g_strerror(-submitted));
    struct io_uring_cqe *completion = NULL;
    if (io_uring_peek_cqe(&files->ring, &completion) != 0)
        return true;
    int result = completion->res;
    io_uring_cqe_seen(&files->ring, completion);
    size_t requested = files->requested;
    files->requested = 0;
    if (result < 0)
        return fail_to_read(files, position, -result, error);
    size_t size = (size_t)result;
    if (size < requested)
        size -= MIN(size, (position + size) % WAL_PAGE_SIZE);
    bytes->size = size;
    return size > 0 || fail_to_read(files, position, ENODATA, error);
}

static void close_files(struct wal_source *source)
{
    struct wal_files *files = (struct wal_files *)source;
    /* The kernel may still be writing into the buffer. */
    struct io_uring_cqe *completion = NULL;
    if (files->requested > 0 && io_uring_sq_ready(&files->ring) == 0) {
        while (io_uring_wait_cqe(&files->ring, &completion) == -EINTR)
            continue;
    }
    NOTE_RING_CLOSING();
    io_uring_queue_exit(&files->ring);
    close_segment(source);
    g_free(files->bytes);
    g_free(files->directory);
    g_free(files);
}

struct wal_source *wal_files_open(const char *directory, const struct wal_identity *identity,
                                  struct error *error)
{
    static const struct wal_source_operations operations = {fetch, close_segment, close_files};
    struct wal_files *files = g_new0(struct wal_files, 1);
    int code = io_uring_queue_init(2, &files->ring, 0);
    NOTE_RING_OPENED();
    if (code < 0) {
        g_free(files);
        fail(error, ERROR_OPERATOR,
             "the kernel refuses io_uring, with which capture reads the WAL: %s; set the sysctl "
             "kernel.io_uring_disabled to 0, and in a container allow the io_uring system calls in "
             "its seccomp profile",
             g_strerror(-code));
        return NULL;
    }
    files->source = (struct wal_source){&operations, files->ring.ring_fd};
    files->directory = g_strdup(directory);
    files->identity = *identity;
    files->file = -1;
    files->bytes = g_malloc(READ_SIZE);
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
                    directory, g_strerror(errno));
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
