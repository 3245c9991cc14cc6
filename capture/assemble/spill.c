#include "capture/assemble/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

#include "dataplane/base/checksum.h"

/* Smaller places give their room back when the file closes. */
enum {
    SMALLEST_HOLE = 64 << 10
};

struct spill {
    const char *directory;
    int file; /* Open while any place is in use. */
    uint64_t end;
    size_t places;
};

struct spill *spill_new(const char *directory)
{
    struct spill *spill = g_new0(struct spill, 1);
    spill->directory = directory;
    spill->file = -1;
    return spill;
}

static void close_file(struct spill *spill)
{
    if (spill->file >= 0)
        close(spill->file);
    spill->file = -1;
    spill->end = 0;
}

void spill_free(struct spill *spill)
{
    close_file(spill);
    g_free(spill);
}

/* The data_dir's lock makes the name ours. */
static bool open_file(struct spill *spill)
{
    g_autofree char *path = g_build_filename(spill->directory, "spill", NULL);
    spill->file = open(path, O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    return spill->file >= 0 && unlink(path) == 0;
}

static bool write_all(struct spill *spill, struct slice bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t size = TEMP_FAILURE_RETRY(
            pwrite(spill->file, bytes.bytes + done, bytes.size - done, (off_t)(spill->end + done)));
        if (size < 0)
            return false;
        done += (size_t)size;
    }
    return true;
}

bool spill_write(struct spill *spill, struct slice bytes, struct spill_place *place,
                 struct error *error)
{
    if ((spill->file < 0 && !open_file(spill)) || !write_all(spill, bytes))
        return fail(error, ERROR_OPERATOR,
                    "cannot spill a large transaction to the data_dir %s: %s; make room there, and "
                    "capture goes on by itself",
                    spill->directory, strerror(errno));
    *place =
        (struct spill_place){spill->end, (uint32_t)bytes.size, checksum(bytes.bytes, bytes.size)};
    spill->end += bytes.size;
    spill->places++;
    return true;
}

bool spill_read(struct spill *spill, struct spill_place place, struct buffer *bytes,
                struct error *error)
{
    bytes->size = 0;
    uint8_t *start = buffer_extend(bytes, place.size);
    ssize_t size = TEMP_FAILURE_RETRY(pread(spill->file, start, place.size, (off_t)place.offset));
    return (size == place.size && checksum(start, place.size) == place.checksum) ||
           fail(error, ERROR_OPERATOR,
                "cannot read a large transaction back from the data_dir %s: %s; check that disk, "
                "and restart, which reads the transaction from the WAL again",
                spill->directory, size < 0 ? strerror(errno) : "it is damaged");
}

void spill_release(struct spill *spill, struct spill_place place)
{
    if (--spill->places == 0)
        close_file(spill);
    else if (place.size >= SMALLEST_HOLE)
        fallocate(spill->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)place.offset,
                  place.size);
}
