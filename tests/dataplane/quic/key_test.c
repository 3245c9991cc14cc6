#include <sys/stat.h>

#include "dataplane/quic/key.h"
#include "tests/support/test.h"

#define HALF "000102030405060708090a0b0c0d0e0f"
#define OTHER_HALF "101112131415161718191A1B1C1D1E1F"
#define DIGITS HALF OTHER_HALF

Test(key, a_new_key_is_private_unique_and_never_overwritten)
{
    struct error error;
    struct keyring first;
    struct keyring second;
    struct stat status;
    cr_assert(key_generate(scratch_path("first"), &error), "%s", error.text);
    cr_assert(key_generate(scratch_path("second"), &error));
    cr_assert_eq(stat(scratch_path("first"), &status), 0);
    cr_assert_eq(status.st_mode & 0777U, 0600);
    cr_assert(keyring_load(scratch_path("first"), &first, &error), "%s", error.text);
    cr_assert(keyring_load(scratch_path("second"), &second, &error));
    cr_assert_arr_neq(first.keys, second.keys, KEY_SIZE);

    cr_assert_not(key_generate(scratch_path("first"), &error));
    assert_contains(error.text, "never overwritten");
    cr_assert(keyring_load(scratch_path("first"), &second, &error));
    cr_assert_arr_eq(first.keys, second.keys, KEY_SIZE);
    cr_assert_not(key_generate(scratch_path("absent/key"), &error));
    assert_contains(error.text, "cannot write the key file");
}

Test(key, survives_editors_and_copying)
{
    const char *texts[] = {
        DIGITS,
        DIGITS "\r\n",
        "\xEF\xBB\xBF" DIGITS "\r\n",
        "\n \t" DIGITS " \t\n\n",
        DIGITS "\r\n\xEF\xBB\xBF" DIGITS "\r\n",
        "# shop\n" DIGITS "\n",
    };
    for (size_t index = 0; index < G_N_ELEMENTS(texts); index++) {
        struct error error;
        struct keyring ring = {0, {{{0xFF}}}};
        cr_assert(keyring_load(scratch_write("key", texts[index]), &ring, &error), "%s",
                  error.text);
        cr_assert_eq(ring.count, 1);
        for (size_t place = 0; place < KEY_SIZE; place++)
            cr_assert_eq(ring.keys[0].bytes[place], place);
    }
}

static void assert_refused(const char *path, const char *cause)
{
    struct error error;
    struct keyring ring;
    cr_assert_not(keyring_load(path, &ring, &error));
    cr_assert_eq(error.kind, ERROR_OPERATOR);
    assert_contains(error.text, path);
    assert_contains(error.text, cause);
    cr_assert_null(strstr(error.text, HALF));
}

Test(key, anything_else_is_explained_and_not_quoted)
{
    g_autofree char *large = g_strnfill(1 << 20, 'a');
    assert_refused(scratch_write("key", ""), "holds no key");
    assert_refused(scratch_write("key", HALF), "a line of 32 characters");
    assert_refused(scratch_write("key", DIGITS "0"), "a line of 65 characters");
    assert_refused(scratch_write("key", HALF "g00102030405060708090a0b0c0d0e0f"), "hexadecimal");
    assert_refused(scratch_write("key", DIGITS "\n" HALF HALF "\n" OTHER_HALF HALF),
                   "more than two keys");
    assert_refused(scratch_write("key", large), "not a short");
    cr_assert(g_file_set_contents(scratch_path("key"), DIGITS "\0x", 66, NULL));
    assert_refused(scratch_path("key"), "not a short");
    assert_refused(scratch_path("absent"), "tailrace keygen");
    assert_refused(scratch_folder(), "Is a directory");
}
