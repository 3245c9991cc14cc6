#include "capture/codec/encoder.h"
#include "tests/support/test.h"

Test(jsonb, a_special_byte_is_found_at_every_place_in_a_string)
{
    static const char *const cases[][2] = {{"\"", "\\\""}, {"\\", "\\\\"}, {"\x1F", "\\u001f"},
                                           {"\n", "\\n"},  {" ", " "},     {"\xA2", "\xA2"}};
    static const char filling[] = "abcdefghij!#[]\xC3\xA9~klm";
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        for (int shape = 0; shape < 20 * 20; shape++) {
            int before = shape / 20;
            int after = shape % 20;
            g_autofree char *string =
                g_strdup_printf("%.*s%s%.*s", before, filling, cases[index][0], after, filling);
            g_autofree char *expected =
                g_strdup_printf("\"%.*s%s%.*s\"", before, filling, cases[index][1], after, filling);
            struct buffer text = {0};
            json_append_string((struct slice){(uint8_t *)string, strlen(string)}, &text);
            put_u8(&text, 0);
            cr_assert_str_eq((char *)text.bytes, expected);
            buffer_free(&text);
        }
    }
}
