#include "ctl/config/nearest.h"

#include <glib.h>
#include <string.h>

/* Levenshtein's, ignoring case. */
static size_t edit_distance(const char *one, const char *other)
{
    size_t length = strlen(other);
    g_autofree size_t *row = g_new(size_t, length + 1);
    for (size_t index = 0; index <= length; index++)
        row[index] = index;
    for (; *one != '\0'; one++) {
        size_t diagonal = row[0]++;
        for (size_t index = 1; index <= length; index++) {
            size_t replace =
                diagonal + (g_ascii_tolower(*one) != g_ascii_tolower(other[index - 1]));
            diagonal = row[index];
            row[index] = MIN(replace, MIN(row[index], row[index - 1]) + 1);
        }
    }
    return row[length];
}

void nearest_offer(struct nearest *nearest, const char *candidate)
{
    size_t distance = edit_distance(nearest->typed, candidate);
    if (nearest->name == NULL || distance < nearest->distance) {
        nearest->name = candidate;
        nearest->distance = distance;
    }
}

bool nearest_fail(const struct nearest *nearest, const char *kind, struct error *error)
{
    if (nearest->name == NULL)
        return fail(error, ERROR_USAGE, "there is no %1$s %2$s; add a section [%1$s %2$s]", kind,
                    nearest->typed);
    return fail(error, ERROR_USAGE, "there is no %s %s; did you mean %s?", kind, nearest->typed,
                nearest->name);
}
