#include "dataplane/message/packer.h"

#include <lz4.h>
#include <zstd.h>

enum {
    HEAD_SIZE = 1 + sizeof(uint32_t),
    SMALLEST_PACKED = 128,
    /* The quickest usual level, since it runs on the network's stage. */
    ZSTD_LEVEL = 1,
};

struct packer {
    enum compression method;
    ZSTD_CCtx *compressor; /* These two are made at their first use. */
    ZSTD_DCtx *expander;
    struct buffer space;
};

enum compression compression_parse(const char *name)
{
    if (g_ascii_strcasecmp(name, "lz4") == 0)
        return COMPRESSION_LZ4;
    return g_ascii_strcasecmp(name, "zstd") == 0 ? COMPRESSION_ZSTD : COMPRESSION_NONE;
}

struct packer *packer_new(void)
{
    return g_new0(struct packer, 1);
}

void packer_free(struct packer *packer)
{
    ZSTD_freeCCtx(packer->compressor);
    ZSTD_freeDCtx(packer->expander);
    buffer_free(&packer->space);
    g_free(packer);
}

void packer_choose(struct packer *packer, enum compression method)
{
    packer->method = method;
}

static void *require_memory(void *context)
{
    if (context == NULL)
        g_error("there is no memory for zstd");
    return context;
}

/* Returns the size, or 0 if it does not fit. */
static size_t compress(struct packer *packer, const struct message *message, uint8_t *into,
                       size_t room)
{
    if (packer->method == COMPRESSION_LZ4)
        return (size_t)LZ4_compress_default((const char *)message->bytes, (char *)into,
                                            (int)message->size, (int)room);
    if (packer->compressor == NULL)
        packer->compressor = require_memory(ZSTD_createCCtx());
    size_t size = ZSTD_compressCCtx(packer->compressor, into, room, message->bytes, message->size,
                                    ZSTD_LEVEL);
    return ZSTD_isError(size) ? 0 : size;
}

struct message *packer_pack(struct packer *packer, struct message *message)
{
    if (packer->method == COMPRESSION_NONE || message->size < SMALLEST_PACKED)
        return message;
    size_t room = message->size - MESSAGE_FRAME_SIZE - HEAD_SIZE - 1;
    put_u8(&packer->space, (uint8_t)packer->method);
    put_u32(&packer->space, (uint32_t)message->size);
    size_t size = compress(packer, message, buffer_extend(&packer->space, room), room);
    if (size > 0) {
        message_release(message);
        message =
            message_new(MESSAGE_PACKED, &(struct slice){packer->space.bytes, HEAD_SIZE + size}, 1);
    }
    buffer_reset(&packer->space);
    return message;
}

/* True only if all of `packed` gives exactly the message's size. */
static bool expand(struct packer *packer, uint8_t method, struct slice packed,
                   struct message *message)
{
    if (method == COMPRESSION_LZ4)
        return LZ4_decompress_safe((const char *)packed.bytes, (char *)message->bytes,
                                   (int)packed.size, (int)message->size) == (int)message->size;
    if (method != COMPRESSION_ZSTD)
        return false;
    if (packer->expander == NULL)
        packer->expander = require_memory(ZSTD_createDCtx());
    return ZSTD_decompressDCtx(packer->expander, message->bytes, message->size, packed.bytes,
                               packed.size) == message->size;
}

struct message *packer_unpack(struct packer *packer, struct message *message, struct error *error)
{
    if (message_kind(message) != MESSAGE_PACKED)
        return message;
    g_autoptr(message_handle) packed = message;
    if (!message_verify(packed, error))
        return NULL;
    struct reader body = reader_of(message_body(packed));
    uint8_t method = read_u8(&body);
    size_t size = read_u32(&body);
    if (size >= MESSAGE_FRAME_SIZE && size <= MESSAGE_SIZE_LIMIT) {
        struct message *original = message_allocate(size);
        if (expand(packer, method, read_slice(&body, body.left), original))
            return original;
        message_release(original);
    }
    fail(error, ERROR_OPERATOR,
         "a compressed message (method %u) does not expand to its stated %zu "
         "bytes; " FIX_SAME_RELEASE,
         method, size);
    return NULL;
}
