#include <fcntl.h>

#include "dataplane/base/bytes.h"
#include "dataplane/base/checksum.h"
#include "dataplane/base/error.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"
#include "tests/support/test.h"

Test(bytes, integers_have_their_byte_order_and_come_back)
{
    struct buffer buffer = {0};
    put_u8(&buffer, 1);
    put_u16(&buffer, 0x0302);
    put_be32(&buffer, 0x04050607);
    put_u64(&buffer, 0x0F0E0D0C0B0A0908);
    put_string(&buffer, "end");
    cr_assert_eq(buffer.size, 19);
    for (size_t index = 0; index < 15; index++)
        cr_assert_eq(buffer.bytes[index], index + 1);
    struct reader reader = reader_of(buffer_slice(&buffer));
    cr_assert_eq(read_u8(&reader), 1);
    cr_assert_eq(read_be16(&reader), 0x0203);
    cr_assert_eq(read_u32(&reader), 0x07060504);
    cr_assert_eq(read_be64(&reader), 0x08090A0B0C0D0E0F);
    cr_assert_not(reader_finished(&reader));
    cr_assert_str_eq(read_string(&reader), "end");
    cr_assert(reader_finished(&reader));
    buffer_free(&buffer);
}

Test(bytes, a_failed_read_sticks)
{
    const struct slice three = {(const uint8_t *)"abc", 3};
    struct reader reader = reader_of(three);
    cr_assert_eq(read_u32(&reader), 0);
    cr_assert_eq(read_u8(&reader), 0);
    cr_assert(reader.failed);
    reader = reader_of(three);
    cr_assert_str_eq(read_string(&reader), "");
    cr_assert(reader.failed);
    reader = reader_of(three);
    cr_assert_eq(read_slice(&reader, SIZE_MAX).size, 0);
    cr_assert(reader.failed);
}

Test(bytes, a_buffer_keeps_its_bytes_as_it_grows_and_shrinks_after_a_large_job)
{
    struct buffer buffer = {0};
    cr_assert_not_null(buffer_extend(&buffer, 0));
    buffer_reset(&buffer);
    cr_assert_gt(buffer.capacity, 0);
    for (uint32_t number = 0; number < 500000; number++)
        put_u32(&buffer, number);
    uint32_t intact = 0;
    for (struct reader reader = reader_of(buffer_slice(&buffer)); read_u32(&reader) == intact;)
        intact++;
    cr_assert_eq(intact, 500000);
    buffer_reset(&buffer);
    cr_assert_eq(buffer.capacity, 0);
}

Test(checksum, is_crc32c_whole_or_in_parts)
{
    cr_assert_eq(checksum("123456789", 9), 0xE3069283);
    cr_assert_eq(~checksum_add(checksum_add(CHECKSUM_START, "1234", 4), "56789", 5), 0xE3069283);
    cr_assert_eq(checksum("", 0), 0);
}

Test(checksum, every_size_agrees_with_the_polynomial)
{
    uint8_t bytes[600];
    uint32_t expected = CHECKSUM_START;
    for (size_t size = 1; size < sizeof bytes; size++) {
        bytes[size] = (uint8_t)(size * size / 7);
        expected ^= bytes[size];
        for (int bit = 0; bit < 8; bit++)
            expected = expected >> 1 ^ (expected & 1) * 0x82F63B78;
        cr_assert_eq(checksum(bytes + 1, size), ~expected, "%zu bytes", size);
    }
}

Test(error, text_is_one_line_and_context_keeps_the_kind)
{
    struct error error;
    cr_assert_not(fail(&error, ERROR_UNAVAILABLE, " one\n\t two\033 %s\n", "\xff"));
    cr_assert_not(fail_within(&error, "table %d", 7));
    cr_assert_str_eq(error.text, "table 7: one two \uFFFD");
    cr_assert_eq(error.kind, ERROR_UNAVAILABLE);
}

Test(error, long_text_is_cut_between_characters)
{
    g_autoptr(GString) text = g_string_new("");
    for (int count = 0; count < ERROR_TEXT_SIZE; count++)
        g_string_append(text, "é");
    struct error error;
    fail(&error, ERROR_OPERATOR, "%s", text->str);
    cr_assert_eq(strlen(error.text), ERROR_TEXT_SIZE - 2);
    cr_assert(g_utf8_validate(error.text, -1, NULL));
}

Test(log, a_name_cannot_forge_a_line)
{
    const char *path = scratch_write("log", "");
    int saved = dup(STDERR_FILENO);
    dup2(open(path, O_WRONLY), STDERR_FILENO);
    log_warning("code", "east", "table %s", "a\nb\bc\302\233d");
    dup2(saved, STDERR_FILENO);
    const char *text = file_text(path);
    cr_assert(
        g_regex_match_simple("^[-0-9]{10}T[:.0-9]{12}Z warning east: table a b c  d \\[code]\n\\z",
                             text, 0, 0),
        "%s", text);
}

Test(lsn, reads_what_it_writes)
{
    cr_assert_str_eq(lsn_text(0x1A000000FF).text, "1A/FF");
    cr_assert_eq(lsn_parse("1a/000000FF"), 0x1A000000FF);
    cr_assert_eq(lsn_parse(lsn_text(UINT64_MAX).text), UINT64_MAX);
}

Test(lsn, refuses_what_is_not_a_position)
{
    static const char *const wrong[] = {"",      "1",           "/5",          "1/",
                                        "1/2/3", " 1/2",        "1/+2",        "-0/5",
                                        "0x1/2", "100000000/0", "1/100000000", "1/2 "};
    for (size_t index = 0; index < G_N_ELEMENTS(wrong); index++)
        cr_assert_eq(lsn_parse(wrong[index]), 0, "\"%s\"", wrong[index]);
}
