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

Test(signal, of_a_snapshot_is_for_publications_alone)
{
    g_auto(signal_handle) signal;
    struct error error;
    cr_assert(signal_parse("Snapshot public.a publication = Feed", &signal, &error));
    cr_assert(signal_is_for_publication(&signal, "shop", "feed"));
    cr_assert_not(signal_is_for_publication(&signal, "shop", "audit"));
    cr_assert_not(signal_is_for(&signal, "shop", "feed", "west"));
    assert_contains(reading_of("snapshot"), "or a publication as publication=NAME");
    assert_contains(reading_of("snapshot a target=west"), "only cluster= and publication=");
    assert_contains(reading_of("stop a publication=feed"), "only cluster=, subscription=");
}
