#include "store/mirror/adoption.h"

#include <glib.h>
#include <unistd.h>

#include "store/state/file.h"

/* It comes last, so that the lines keep their numbers. */
static char *footer_of(const char *own)
{
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, own, -1);
    return g_strconcat("\n; The active instance's, which outranks the file whose SHA-256 is ",
                       digest, "\n", NULL);
}

bool adoption_save(const char *data_dir, const char *own, const char *adopted, struct error *error)
{
    g_autofree char *path = g_build_filename(data_dir, ADOPTION_FILE, NULL);
    g_autofree char *footer = footer_of(own);
    g_autofree char *text = g_strconcat(adopted, footer, NULL);
    return file_replace(path, text, error);
}

char *adoption_read(const char *data_dir, const char *own)
{
    g_autofree char *path = g_build_filename(data_dir, ADOPTION_FILE, NULL);
    g_autofree char *footer = footer_of(own);
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL) || !g_str_has_suffix(text, footer))
        return NULL;
    text[strlen(text) - strlen(footer)] = '\0';
    return strcmp(text, own) != 0 ? g_steal_pointer(&text) : NULL;
}

void adoption_forget(const char *data_dir)
{
    g_autofree char *path = g_build_filename(data_dir, ADOPTION_FILE, NULL);
    unlink(path);
}
