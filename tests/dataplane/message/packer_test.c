#include "dataplane/message/packer.h"
#include "tests/support/test.h"

enum {
    BODY_SIZE = 2000,
    ORIGINAL_SIZE = MESSAGE_FRAME_SIZE + BODY_SIZE
};

/* Its bytes are drawn from that many values. */
static struct message *make_message(int variety)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    uint8_t body[BODY_SIZE];
    for (size_t at = 0; at < sizeof body; at++)
        body[at] = (uint8_t)g_rand_int_range(random, 0, variety);
    return message_new(MESSAGE_LOAD, &(struct slice){body, sizeof body}, 1);
}

static struct message *pack(enum compression method, struct message *message)
{
    struct packer *packer = packer_new();
    packer_choose(packer, method);
    struct message *packed = packer_pack(packer, message_retain(message));
    packer_free(packer);
    return packed;
}

static struct message *unpack(struct message *message, struct error *error)
{
    struct packer *packer = packer_new();
    struct message *original = packer_unpack(packer, message, error);
    packer_free(packer);
    return original;
}

Test(packer, a_message_shrinks_and_comes_back_or_is_left_alone)
{
    g_autoptr(message_handle) plain = make_message(2);
    g_autoptr(message_handle) noise = make_message(256);
    for (enum compression method = COMPRESSION_LZ4; method <= COMPRESSION_ZSTD; method++) {
        struct error error;
        struct message *packed = pack(method, plain);
        cr_assert_lt(packed->size, plain->size);
        cr_assert_eq(message_body(packed).bytes[0], method);
        g_autoptr(message_handle) back = unpack(packed, &error);
        cr_assert_not_null(back, "%s", error.text);
        cr_assert(slice_equal((struct slice){back->bytes, back->size},
                              (struct slice){plain->bytes, plain->size}));
        g_autoptr(message_handle) same = unpack(pack(method, noise), &error);
        cr_assert_eq(same, noise);
    }
}

static void expect_refusal(uint8_t method, uint32_t size, struct slice stream)
{
    uint8_t head[1 + sizeof size] = {method};
    store_u32(head + 1, size);
    const struct slice parts[] = {{head, sizeof head}, stream};
    struct error error;
    cr_assert_null(unpack(message_new(MESSAGE_PACKED, parts, 2), &error), "%u bytes from %zu", size,
                   stream.size);
    assert_contains(error.text, "does not expand");
}

Test(packer, no_length_or_method_is_trusted)
{
    const uint32_t sizes[] = {0, ORIGINAL_SIZE - 1, ORIGINAL_SIZE + 1, MESSAGE_SIZE_LIMIT + 1,
                              UINT32_MAX};
    g_autoptr(message_handle) plain = make_message(2);
    for (uint8_t method = COMPRESSION_LZ4; method <= (uint8_t)COMPRESSION_ZSTD; method++) {
        g_autoptr(message_handle) packed = pack(method, plain);
        struct slice stream = {message_body(packed).bytes + 5, message_body(packed).size - 5};
        for (size_t index = 0; index < G_N_ELEMENTS(sizes); index++)
            expect_refusal(method, sizes[index], stream);
        for (size_t cut = 0; cut < stream.size; cut += 37)
            expect_refusal(method, ORIGINAL_SIZE, (struct slice){stream.bytes, cut});
        expect_refusal(COMPRESSION_NONE, ORIGINAL_SIZE, stream);
        expect_refusal(COMPRESSION_ZSTD + 1, ORIGINAL_SIZE, stream);
    }
    struct error error;
    cr_assert_null(unpack(message_new(MESSAGE_PACKED, NULL, 0), &error));
}
