#include "dataplane/runtime/secret.h"

#include <sys/stat.h>

#include "tests/support/test.h"

#define AWKWARD "p a's\\s@/:%&=${command:false}é"

static struct error error;

static const char *fetch(const char *form)
{
    g_autofree char *anchored = secret_anchor(form, scratch_folder());
    char *value = secret_fetch(anchored, NULL, &error);
    return value != NULL ? scratch_keep(value) : NULL;
}

static void assert_gives(const char *form, const char *expected)
{
    const char *value = fetch(form);
    cr_assert_not_null(value, "%s: %s", form, error.text);
    cr_assert_str_eq(value, expected);
}

static void assert_fails(const char *form, const char *cause)
{
    cr_assert_null(fetch(form), "%s", form);
    assert_failure(&error, ERROR_UNAVAILABLE, STRINGS(cause));
    cr_assert_null(strstr(error.text, "swordfish"), "%s", error.text);
}

Test(secret, comes_from_a_variable_a_file_or_a_command_each_time_anew)
{
    g_setenv("FOLDER", scratch_folder(), TRUE);
    for (const char *const *value = STRINGS("one", AWKWARD); *value != NULL; value++) {
        g_setenv("WORD", *value, TRUE);
        scratch_write("word", *value);
        for (const char *const *form =
                 STRINGS("${WORD}", "${file:word}", "${file: word }", "${file:${FOLDER}/word}",
                         "${command:awk '{print $0}' \"${FOLDER}/word\"}");
             *form != NULL; form++)
            assert_gives(*form, *value);
    }
    assert_gives("$5 $ {X}", "$5 $ {X}");
    assert_gives("${command:set -e; printf a; echo b >/dev/stderr; echo c >/dev/stdout}", "ac");
    assert_gives("${command:head -c 300000 /dev/zero >&2; echo word}", "word");
}

Test(secret, a_mistyped_reference_is_told_from_a_value)
{
    for (const char *const *form =
             STRINGS("${FILE:/a}", "${cmd:a}", "${env:A}", "${A:-}", "${}", "${A} ${a-b}");
         *form != NULL; form++)
        cr_assert_not(secret_is_well_formed(*form), "%s", *form);
    cr_assert(secret_is_well_formed("$5 {} ${A} ${file:${A}/b} ${command:echo ${A:-b}}"));
}

Test(secret, a_value_reads_the_same_however_it_was_saved)
{
    for (const char *const *text =
             STRINGS(" a b ", " a b \n", " a b \r\n\r\n", "\xEF\xBB\xBF a b \r\n");
         *text != NULL; text++) {
        scratch_write("word", *text);
        assert_gives("<${file:word}>", "< a b >");
        g_setenv("WORD", *text, TRUE);
        assert_gives("<${WORD}>", "< a b >");
    }
    cr_assert(g_file_set_contents(scratch_path("word"), "\xFF\xFEs\0w\0", 6, NULL));
    assert_fails("${file:word}", "UTF-16");
}

Test(secret, a_password_reaches_libpq_as_it_is)
{
    scratch_write("word", AWKWARD "\n");
    for (const char *const *form =
             STRINGS("password=${file:word} user=ann", "user=ann password = '${file:word}'",
                     "postgresql://ann:${file:word}@db/shop",
                     "postgres://db/shop?user=ann&password=${file:word}&port=1");
         *form != NULL; form++) {
        PQconninfoOption *options = PQconninfoParse(fetch(*form), NULL);
        cr_assert_not_null(options, "%s", *form);
        for (const PQconninfoOption *option = options; option->keyword != NULL; option++) {
            if (strcmp(option->keyword, "password") == 0 || strcmp(option->keyword, "user") == 0)
                cr_assert_str_eq(option->val, option->keyword[0] == 'p' ? AWKWARD : "ann");
        }
        PQconninfoFree(options);
    }
    g_setenv("EMPTY", "", TRUE);
    assert_gives("password=${EMPTY} user=ann", "password='' user=ann");
}

Test(secret, an_outline_fetches_no_password_and_a_preview_nothing_but_variables)
{
    g_setenv("HOST", "db", TRUE);
    g_autofree char *preview = secret_preview("host=${HOST} password=${command:exit 1}");
    g_autofree char *outline =
        secret_outline("host=${command:echo db} password=${file:/absent}", NULL, &error);
    cr_assert_str_eq(preview, "host=db password=x");
    cr_assert_str_eq(outline, preview);
    cr_assert_null(secret_preview("host=${command:echo db}"));
}

Test(secret, a_failure_names_its_cause_and_shows_no_secret)
{
    g_autofree char *large = g_strnfill(70000, 'x');
    scratch_write("large", large);
    scratch_write("empty", "\n");
    cr_assert_eq(mkfifo(scratch_path("pipe"), 0600), 0);
    assert_fails("${file:absent}", "absent: No such file");
    assert_fails("${file:empty}", "gives nothing");
    assert_fails("${file:pipe}", "gives nothing");
    assert_fails("${file:large}", "larger than 64 kB");
    assert_fails("${file:${NO_SUCH}/x}", "${NO_SUCH} is not set");
    assert_fails("${command:echo swordfish; echo sealed >&2; exit 3}", "code 3, and said: sealed");
    assert_fails("${command:yes swordfish}", "more than 64 kB");
    assert_fails("${command:echo swordfish", "has no }");
    assert_fails("${command:", "has no }");
    assert_fails("${command:echo ${HOME}", "has no }");
}

Test(secret, a_halt_ends_a_command_that_hangs)
{
    struct halt *halt = halt_new();
    halt_raise(halt);
    cr_assert_null(secret_fetch("${command:sleep 600}", halt, &error));
    assert_failure(&error, ERROR_UNAVAILABLE, STRINGS("did not end"));
    halt_free(halt);
}
