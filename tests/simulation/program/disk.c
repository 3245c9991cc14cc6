#include "tests/simulation/program/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "store/lmdb/folder.h"
#include "tests/simulation/program/world.h"

enum {
    PAGE = 4096
};

/* What a write replaced. */
struct undo {
    ino_t file;
    off_t offset;
    size_t size;
    uint8_t bytes[PAGE];
};

static struct disk *current;

void disk_init(struct disk *disk, const char *folder, const char *name)
{
    *disk = (struct disk){.folder = g_build_filename(folder, name, NULL),
                          .unflushed = g_array_new(FALSE, FALSE, sizeof(struct undo))};
}

void disk_clear(struct disk *disk)
{
    disk_write(disk, NULL);
    g_free(disk->folder);
    g_array_unref(disk->unflushed);
}

void disk_enter(struct disk *disk)
{
    current = disk;
}

bool disk_step(struct disk *disk)
{
    disk->dead |= disk->steps_left != 0 && --disk->steps_left == 0;
    return !disk->dead;
}

/* ---- In place of the C library's ---- */

static ssize_t refuse(int code)
{
    errno = code;
    return -1;
}

static void remember(int descriptor, ino_t file, off_t offset, size_t size)
{
    for (size_t done = 0; done < size; done += PAGE) {
        g_array_set_size(current->unflushed, current->unflushed->len + 1);
        struct undo *undo =
            &g_array_index(current->unflushed, struct undo, current->unflushed->len - 1);
        undo->file = file;
        undo->offset = offset + (off_t)done;
        undo->size = MIN(size - done, (size_t)PAGE);
        ssize_t found = MAX(pread(descriptor, undo->bytes, undo->size, undo->offset), 0);
        memset(undo->bytes + found, 0, undo->size - (size_t)found);
    }
}

static ssize_t write_at(int descriptor, const struct iovec *parts, int count, off_t offset)
{
    struct stat file;
    if (current != NULL && fstat(descriptor, &file) == 0) {
        size_t size = 0;
        for (int index = 0; index < count; index++)
            size += parts[index].iov_len;
        if (!disk_step(current))
            return refuse(EIO);
        if (current->full && offset + (off_t)size > file.st_size) {
            world.events.refused_writes++;
            return refuse(ENOSPC);
        }
        if ((fcntl(descriptor, F_GETFL) & O_DSYNC) == 0)
            remember(descriptor, file.st_ino, offset, size);
    }
    return syscall(SYS_pwritev, descriptor, parts, count, offset, 0);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the library's are reserved.
ssize_t pwrite(int descriptor, const void *bytes, size_t size, off_t offset)
{
    return write_at(descriptor, &(struct iovec){(void *)bytes, size}, 1, offset);
}

/* LMDB seeks before each. */
ssize_t writev(int descriptor, const struct iovec *parts, int count)
{
    return current != NULL ? write_at(descriptor, parts, count, lseek(descriptor, 0, SEEK_CUR))
                           : syscall(SYS_writev, descriptor, parts, count);
}

int fdatasync(int descriptor)
{
    (void)descriptor;
    if (current != NULL && !disk_step(current))
        return (int)refuse(EIO);
    if (current != NULL)
        g_array_set_size(current->unflushed, 0);
    return 0;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

/* ---- Faults ---- */

static int open_file(const struct disk *disk, int flags, struct stat *file)
{
    g_autofree char *path = g_build_filename(disk->folder, FOLDER_DATA_FILE, NULL);
    int descriptor = open(path, O_RDWR | O_CLOEXEC | flags, 0600);
    *file = (struct stat){0};
    if (descriptor >= 0)
        fstat(descriptor, file);
    return descriptor;
}

static void put_at(int descriptor, const void *bytes, size_t size, off_t offset)
{
    if (syscall(SYS_pwrite64, descriptor, bytes, size, offset) != (long)size)
        g_error("cannot write to the simulated disk: %s", g_strerror(errno));
}

void disk_lose_power(struct disk *disk)
{
    struct stat file;
    int descriptor = open_file(disk, 0, &file);
    for (unsigned index = disk->unflushed->len; index-- > 0;) {
        const struct undo *undo = &g_array_index(disk->unflushed, struct undo, index);
        if (one_in(2) || undo->file != file.st_ino ||
            undo->offset + (off_t)undo->size > file.st_size)
            continue;
        put_at(descriptor, undo->bytes, undo->size, undo->offset);
        world.events.lost_writes++;
    }
    g_array_set_size(disk->unflushed, 0);
    if (descriptor >= 0)
        close(descriptor);
}

GBytes *disk_read(const struct disk *disk)
{
    g_autofree char *path = g_build_filename(disk->folder, FOLDER_DATA_FILE, NULL);
    char *bytes = NULL;
    gsize size = 0;
    return g_file_get_contents(path, &bytes, &size, NULL) ? g_bytes_new_take(bytes, size) : NULL;
}

void disk_write(struct disk *disk, GBytes *bytes)
{
    struct error error;
    g_array_set_size(disk->unflushed, 0);
    if (!folder_delete(disk->folder, &error))
        g_error("%s", error.text);
    if (bytes == NULL)
        return;
    struct stat file;
    folder_prepare(disk->folder);
    int descriptor = open_file(disk, O_CREAT, &file);
    put_at(descriptor, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), 0);
    close(descriptor);
}

/* Half of the flips aim at the head of a page, where LMDB keeps its structure. */
void disk_flip_bit(struct disk *disk)
{
    struct stat file;
    int descriptor = open_file(disk, 0, &file);
    if (descriptor < 0)
        return;
    off_t offset = below((uint64_t)MAX(file.st_size, 1));
    if (one_in(2))
        offset = offset / PAGE * PAGE + below(160);
    uint8_t bit = (uint8_t)(1U << below(8));
    uint8_t byte = 0;
    if (pread(descriptor, &byte, 1, offset) == 1)
        put_at(descriptor, &(uint8_t){byte ^ bit}, 1, offset);
    close(descriptor);
}

void disk_truncate(struct disk *disk)
{
    struct stat file;
    int descriptor = open_file(disk, 0, &file);
    if (descriptor < 0)
        return;
    if (ftruncate(descriptor, below((uint64_t)MAX(file.st_size, 1))) != 0)
        g_error("cannot truncate the simulated disk: %s", g_strerror(errno));
    close(descriptor);
}
