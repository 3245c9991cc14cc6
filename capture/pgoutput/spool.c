#include "capture/pgoutput/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

void spool_reset(struct spool *spool)
{
    if (spool->file != NULL)
        fclose(g_steal_pointer(&spool->file));
    buffer_reset(&spool->memory);
    spool->offset = 0;
    spool->in_file = spool->in_memory = 0;
    buffer_reset(&spool->current);
}

void spool_free(struct spool *spool)
{
    spool_reset(spool);
    buffer_free(&spool->memory);
    buffer_free(&spool->current);
}

static bool fail_on_disk(const struct spool *spool, struct error *error)
{
    return fail(error, ERROR_OPERATOR,
                "cannot keep a large transaction in the data_dir %s: %s; make room on its disk",
                spool->directory, strerror(errno));
}

static bool open_file(struct spool *spool)
{
    g_autofree char *path = g_build_filename(spool->directory, "spool-XXXXXX", NULL);
    int descriptor = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return false;
    unlink(path);
    spool->file = fdopen(descriptor, "w+");
    if (spool->file == NULL)
        close(descriptor);
    return spool->file != NULL;
}

static bool write_out(struct spool *spool, struct slice bytes)
{
    return fwrite(bytes.bytes, 1, bytes.size, spool->file) == bytes.size;
}

bool spool_put(struct spool *spool, struct slice message, struct error *error)
{
    put_u32(&spool->memory, (uint32_t)message.size);
    spool->in_memory++;
    if (spool->memory.size + message.size <= spool->memory_limit) {
        put_slice(&spool->memory, message);
        return true;
    }
    if ((spool->file == NULL && !open_file(spool)) ||
        !write_out(spool, buffer_slice(&spool->memory)) || !write_out(spool, message))
        return fail_on_disk(spool, error);
    spool->in_file += spool->in_memory;
    spool->in_memory = 0;
    spool->memory.size = 0;
    return true;
}

bool spool_rewind(struct spool *spool, struct error *error)
{
    return spool->file == NULL || fseek(spool->file, 0, SEEK_SET) == 0 ||
           fail_on_disk(spool, error);
}

static bool read_in(struct spool *spool, size_t size)
{
    spool->current.size = 0;
    errno = EIO; /* For a file that ends early. */
    return fread(buffer_extend(&spool->current, size), 1, size, spool->file) == size;
}

bool spool_next(struct spool *spool, struct slice *message, struct error *error)
{
    if (spool->in_file > 0) {
        spool->in_file--;
        if (!read_in(spool, sizeof(uint32_t)) || !read_in(spool, load_u32(spool->current.bytes)))
            return fail_on_disk(spool, error);
        *message = buffer_slice(&spool->current);
        return true;
    }
    *message = (struct slice){0};
    if (spool->offset == spool->memory.size)
        return true;
    const uint8_t *head = spool->memory.bytes + spool->offset;
    *message = (struct slice){head + sizeof(uint32_t), load_u32(head)};
    spool->offset += sizeof(uint32_t) + message->size;
    return true;
}
