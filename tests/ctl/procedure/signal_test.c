#include "ctl/procedure/signal.h"
#include "tests/support/test.h"

static const char *reading_of(const char *text)
{
    g_auto(signal_handle) signal;
    struct error error;
    return scratch_keep(signal_parse(text, &signal, &error) ? signal_text(&signal)
                                                            : g_strdup(error.text));
}

Test(signal, reads_as_people_type_it)
{
    cr_assert_str_eq(reading_of("  STOP\tpublic.a, b \n"), "stop public.a, b");
    cr_assert_str_eq(reading_of("start Target = west subscription=orders"),
                     "start subscription=orders target=west");
    cr_assert_str_eq(reading_of("reload \"a target=b\" cluster=shop"),
                     "reload \"a target=b\" cluster=shop");
}

Test(signal, says_what_is_wrong)
{
    assert_contains(reading_of(""), "it must begin with");
    assert_contains(reading_of("stop"), "it must name tables");
    assert_contains(reading_of("stop target=west"), "it must name tables");
    assert_contains(reading_of("stop a node=west"), "only cluster=");
    assert_contains(reading_of(scratch_keep(g_strnfill(5000, 'a'))), "longer than 4096");
}
