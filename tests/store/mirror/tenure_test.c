#include "store/mirror/tenure.h"
#include "tests/support/test.h"

/* As format version 1 has it. */
static const char sample[] = "1 31536000 31536007 0 1 1798761600000000 east2 52b96133\n";

static struct tenure read_text(const char *text)
{
    struct tenure tenure;
    struct error error;
    scratch_write(TENURE_FILE, text);
    cr_assert(tenure_read(scratch_folder(), &tenure, &error), "%s", error.text);
    return tenure;
}

Test(tenure, the_sample_reads_as_it_was_written)
{
    struct tenure tenure = read_text(sample);
    cr_assert_str_eq(tenure.instance, "east2");
    cr_assert(tenure.epoch == 31536000 && tenure.latest == 31536007 &&
              tenure.time == 1798761600000000);
    cr_assert(!tenure.is_active && tenure.is_whole);
    cr_assert_eq(tenure_next_epoch(&tenure, 0), 31536008);
    cr_assert_eq(tenure_next_epoch(&tenure, tenure.time + 100 * G_USEC_PER_SEC), 31536100);
}

Test(tenure, a_damaged_one_entitles_to_nothing_and_a_later_one_is_refused)
{
    g_autofree char *text = g_strdup(sample);
    *strstr(text, "0 1 17") = '1';
    cr_assert_eq(read_text(text).epoch, 0);
    struct error error;
    scratch_write(TENURE_FILE, "2 and more");
    cr_assert_not(tenure_read(scratch_folder(), &(struct tenure){0}, &error));
    assert_contains(error.text, "later format");
}

Test(tenure, counts_for_nothing_once_the_restart_state_is_lost)
{
    struct error error;
    struct state *state = state_open(scratch_path("data"), &error);
    struct tenure tenure = {"east", 7, 7, true, true, 0};
    cr_assert(tenure_save(state, &tenure, &error) && tenure_load(state, &tenure, &error));
    cr_assert(tenure.is_active);
    cr_assert(state_renew(state, &error) && tenure_load(state, &tenure, &error));
    cr_assert(!tenure.is_active && tenure.epoch == 0 && tenure.latest == 7);
    state_close(state);
}
