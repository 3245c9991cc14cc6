/* Damaged input. codec_test.c covers sound input, as real servers store it. */
#include <lz4.h>

#include "capture/codec/varlena.h"
#include "tests/support/test.h"

#define BYTES(text) ((struct slice){(const uint8_t *)(text), sizeof(text) - 1})

/* 300 raw bytes: "ab", then matches of 273 and 25 bytes at a distance of two. */
static const char pglz_value[] = "\x2c\x01\0\0\x0c"
                                 "ab\x0f\x02\xff\x0f\x02\x07";

Test(varlena, refuses_malformed_headers)
{
    const struct slice malformed[] = {
        BYTES(""),
        BYTES("\x07z"),                                            /* Short of its length. */
        BYTES("\x0c\0\0\0"),                                       /* Shorter than its header. */
        BYTES("\x20\0\0\0abc"),                                    /* Short of its length. */
        BYTES("\x01\x01\x09\0\0\0\x05\0\0\0\x01\0\0\0\x01\0\0\0"), /* A pointer into memory. */
        BYTES("\x01\x12\x09\0\0\0\x06\0\0\0\x01\0\0\0\x01\0\0\0"), /* More stored than raw. */
        BYTES("\x01\x12\x03\0\0\0\0\0\0\0\x01\0\0\0\x01\0\0\0"),   /* A negative raw size. */
        BYTES("\x01\x12\x09\0\0\0"),
    };
    for (size_t index = 0; index < G_N_ELEMENTS(malformed); index++) {
        struct reader reader = reader_of(malformed[index]);
        struct stored_value value;
        read_varlena(&reader, &value);
        cr_assert(reader.failed, "case %zu", index);
    }
}

Test(varlena, pglz_repeats_overlapping_matches)
{
    struct buffer raw = {0};
    struct error error;
    cr_assert(varlena_decompress(BYTES(pglz_value), &raw, &error));
    cr_assert_eq(raw.size, 300);
    for (size_t index = 0; index < raw.size; index++)
        cr_assert_eq(raw.bytes[index], "ab"[index % 2]);
    buffer_free(&raw);
}

Test(varlena, refuses_impossible_streams)
{
    uint8_t out[8];
    cr_assert_not(pglz_expand(BYTES("\x02z\x00\x02"), out, 4)); /* Reaches before the start. */
    cr_assert_not(pglz_expand(BYTES("\x02z\x00\x00"), out, 4)); /* A distance of zero. */
    cr_assert_not(pglz_expand(BYTES("\x02z\x05\x01"), out, 4)); /* Runs past the end. */
    cr_assert_not(pglz_expand(BYTES("\x00xyz"), out, 2));       /* Has input left over. */
    struct buffer raw = {0};
    struct error error;
    cr_assert_not(varlena_decompress(BYTES("\x01\0\0\x80\0z"), &raw, &error));
    assert_contains(error.text, "method 2");
    cr_assert_not(varlena_decompress(BYTES("\xff\xff\xff\x3f\0z"), &raw, &error));
    cr_assert_eq(raw.capacity, 0, "memory was taken for an impossible size");
}

static void check_damage(struct slice sound)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed());
    struct error error;
    for (size_t size = 0; size < sound.size; size++) {
        g_autofree uint8_t *cut = g_memdup2(sound.bytes, size);
        struct buffer raw = {0};
        cr_assert_not(varlena_decompress((struct slice){cut, size}, &raw, &error));
        cr_assert_eq(raw.size, 0);
        buffer_free(&raw);
    }
    for (int round = 0; round < 2000; round++) {
        g_autofree uint8_t *changed = g_memdup2(sound.bytes, sound.size);
        changed[g_rand_int(random) % sound.size] = (uint8_t)g_rand_int(random);
        struct buffer raw = {0};
        bool accepted = varlena_decompress((struct slice){changed, sound.size}, &raw, &error);
        cr_assert_eq(raw.size, accepted ? load_u32(changed) & 0x3FFFFFFF : 0);
        buffer_free(&raw);
    }
}

Test(varlena, survives_damaged_pglz)
{
    check_damage(BYTES(pglz_value));
}

Test(varlena, survives_damaged_lz4)
{
    static const char text[] = "one fish, two fish, red fish, blue fish, one fish, two fish";
    uint8_t value[128];
    store_u32(value, 1U << 30 | sizeof text);
    int size = LZ4_compress_default(text, (char *)value + 4, sizeof text, sizeof value - 4);
    cr_assert_gt(size, 0);
    check_damage((struct slice){value, (size_t)size + 4});
}
