#include "tests/dataplane/quic/papers.h"

#include <glib.h>

#include "dataplane/base/log.h"
#include "tests/support/scratch.h"
#include "tests/support/settings.h"
#include "tests/support/text.h"

static GString *logged;

void papers_write(const char *path, const char *text)
{
    if (!g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL))
        test_abort("cannot write %s", path);
}

static const char *new_file(const char *text)
{
    static unsigned count;
    const char *path = scratch_path("papers%u.pem", count++);
    papers_write(path, text);
    return path;
}

struct papers *papers_new(const char *node, const struct minted *own, const char *authority,
                          const char *revoked)
{
    struct papers *papers = scratch_keep(g_new0(struct papers, 1));
    papers->files = (struct credential_files){node, new_file(authority),
                                              revoked != NULL ? new_file(revoked) : NULL,
                                              new_file(own->text), new_file(own->key_text)};
    struct error error;
    papers->credentials = credentials_open(&papers->files, &error);
    if (papers->credentials == NULL)
        test_abort("%s", error.text);
    return papers;
}

struct papers *papers_from(const struct minted *authority, const char *node)
{
    return papers_new(node, mint(.dns_name = node, .issuer = authority), authority->text, NULL);
}

void papers_settle(const struct papers *papers)
{
    credentials_look(papers->credentials);
    credentials_look(papers->credentials);
}

void papers_change(const struct papers *papers, const char *path, const char *text)
{
    papers_write(path, text);
    papers_settle(papers);
}

void papers_install(const struct papers *papers, const struct minted *own)
{
    papers_write(papers->files.private_key, own->key_text);
    papers_change(papers, papers->files.certificate, own->text);
}

const char *joined(const char *first, const char *second)
{
    return scratch_keep(g_strconcat(first, second, NULL));
}

static void keep_entry(const struct log_entry *entry)
{
    g_string_append_printf(logged, "%s: %s\n", entry->code, entry->text);
    log_print(entry);
}

void log_keep(void)
{
    if (logged == NULL)
        logged = g_string_new("");
    g_string_truncate(logged, 0);
    log_divert(keep_entry);
}

unsigned log_count(const char *part)
{
    return text_count(logged->str, part);
}
