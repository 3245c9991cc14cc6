/* The file is a line of "VERSION EPOCH LATEST ACTIVE WHOLE TIME INSTANCE CHECKSUM". */
#include "store/mirror/tenure.h"

#include <inttypes.h>

#include "dataplane/base/checksum.h"
#include "store/state/file.h"

enum {
    FILE_VERSION = 1,
    WORD_COUNT = 8,
    FIRST_SECOND = 1767225600, /* Of 2026. An epoch has 31 bits. */
};

static const char epoch_name[] = "epoch";

static char *text_of(const struct tenure *tenure)
{
    g_autofree char *body = g_strdup_printf("%d %u %u %d %d %" PRId64 " %s", FILE_VERSION,
                                            tenure->epoch, tenure->latest, tenure->is_active,
                                            tenure->is_whole, tenure->time, tenure->instance);
    return g_strdup_printf("%s %08x\n", body, checksum((const uint8_t *)body, strlen(body)));
}

bool tenure_read(const char *data_dir, struct tenure *tenure, struct error *error)
{
    g_autofree char *path = g_build_filename(data_dir, TENURE_FILE, NULL);
    g_autofree char *text = NULL;
    *tenure = (struct tenure){0};
    if (!g_file_get_contents(path, &text, NULL, NULL))
        return true;
    if (g_ascii_strtoull(text, NULL, 10) > FILE_VERSION)
        return fail(error, ERROR_OPERATOR,
                    "%s is of a later format than this program reads; it was left untouched, so "
                    "run the release of Tailrace that wrote it",
                    path);
    g_auto(GStrv) words = g_strsplit(text, " ", WORD_COUNT);
    if (g_strv_length(words) != WORD_COUNT)
        return true;
    struct tenure found = {.epoch = (uint32_t)g_ascii_strtoull(words[1], NULL, 10),
                           .latest = (uint32_t)g_ascii_strtoull(words[2], NULL, 10),
                           .is_active = words[3][0] == '1',
                           .is_whole = words[4][0] == '1',
                           .time = g_ascii_strtoll(words[5], NULL, 10)};
    g_strlcpy(found.instance, words[6], sizeof found.instance);
    g_autofree char *expected = text_of(&found);
    if (strcmp(text, expected) == 0)
        *tenure = found;
    return true;
}

bool tenure_load(struct state *state, struct tenure *tenure, struct error *error)
{
    g_autofree char *epoch = NULL;
    if (!tenure_read(state_directory(state), tenure, error) ||
        !state_get_text(state, epoch_name, &epoch, error))
        return false;
    if (epoch == NULL || g_ascii_strtoull(epoch, NULL, 10) < tenure->epoch)
        *tenure = (struct tenure){.latest = MAX(tenure->latest, tenure->epoch)};
    return true;
}

/* A mirror's state gets the epoch from the active instance's. */
bool tenure_save(struct state *state, const struct tenure *tenure, struct error *error)
{
    g_autofree char *path = g_build_filename(state_directory(state), TENURE_FILE, NULL);
    g_autofree char *epoch = g_strdup_printf("%u", tenure->epoch);
    g_autofree char *text = text_of(tenure);
    return (!tenure->is_active || state_put_text(state, epoch_name, epoch, error)) &&
           file_replace(path, text, error);
}

uint32_t tenure_next_epoch(const struct tenure *tenure, int64_t wall)
{
    int64_t second = CLAMP(wall / G_USEC_PER_SEC - FIRST_SECOND, 0, INT32_MAX / 2);
    return MAX((uint32_t)second, MAX(tenure->epoch, tenure->latest) + 1);
}
