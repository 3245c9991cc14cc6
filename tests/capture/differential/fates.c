#include "tests/capture/differential/fates.h"

#include "tests/support/test.h"

struct standing {
    char name[64]; /* Empty unless it is captured. */
    char parent[16];
    char columns[TABLE_COLUMN_LIMIT + 1];
};

struct fate {
    struct standing before;
    struct standing now;
    bool reloads;
};

struct fates {
    GHashTable *by_oid;
};

struct fates *fates_new(void)
{
    struct fates *fates = g_new(struct fates, 1);
    fates->by_oid = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return fates;
}

void fates_free(struct fates *fates)
{
    g_hash_table_unref(fates->by_oid);
    g_free(fates);
}

void fates_note(struct fates *fates, struct slice note)
{
    g_autofree char *text = g_strndup((const char *)note.bytes, note.size);
    g_auto(GStrv) words = g_strsplit(text, " ", -1);
    if (g_strv_length(words) != 5)
        test_abort("a note is malformed: %s", text);
    const char *verb = words[1];
    struct standing standing = {0};
    g_strlcpy(standing.parent, words[2], sizeof standing.parent);
    g_strlcpy(standing.columns, words[3], sizeof standing.columns);
    g_strlcpy(standing.name, g_str_equal(words[4], "-") ? "" : words[4], sizeof standing.name);
    void *oid = GSIZE_TO_POINTER(strtoul(words[0], NULL, 10));
    struct fate *fate = g_hash_table_lookup(fates->by_oid, oid);
    if (fate == NULL) {
        fate = g_new0(struct fate, 1);
        g_hash_table_insert(fates->by_oid, oid, fate);
        if (!g_str_equal(verb, "new"))
            fate->before = standing;
    }
    fate->now = g_str_equal(verb, "drop") ? (struct standing){0} : standing;
    fate->reloads |= g_str_equal(verb, "reload");
}

static bool changed_parent(const struct fate *fate)
{
    return !g_str_equal(fate->before.parent, fate->now.parent);
}

static bool is_astray(const struct fate *fate)
{
    return fate->before.name[0] == '\0' || !g_str_equal(fate->before.name, fate->now.name) ||
           (changed_parent(fate) && !g_str_equal(fate->before.parent, "0"));
}

static bool gained_column_after_gap(const struct fate *fate)
{
    const char *gap = strchr(fate->now.columns, '-');
    const char *added = fate->now.columns + strlen(fate->before.columns);
    return gap != NULL && strchr(MAX(gap, added), 'x') != NULL;
}

bool fates_leave_out(struct fates *fates, uint32_t table)
{
    struct fate *fate = g_hash_table_lookup(fates->by_oid, GUINT_TO_POINTER(table));
    if (fate == NULL)
        return false;
    fate->reloads |= is_astray(fate);
    return fate->reloads;
}

void fates_conclude(struct fates *fates, struct transcript *transcript)
{
    g_autoptr(GList) all = g_hash_table_get_values(fates->by_oid);
    for (const GList *item = all; item != NULL; item = item->next) {
        const struct fate *fate = item->data;
        if (fate->before.name[0] != '\0' && is_astray(fate))
            transcript_notice(transcript, "gone",
                              (struct qualified_name){"public", fate->before.name});
    }
    for (const GList *item = all; item != NULL; item = item->next) {
        const struct fate *fate = item->data;
        if (fate->now.name[0] != '\0' && (is_astray(fate) || changed_parent(fate) ||
                                          fate->reloads || gained_column_after_gap(fate)))
            transcript_notice(transcript, "reload",
                              (struct qualified_name){"public", fate->now.name});
    }
    g_hash_table_remove_all(fates->by_oid);
}
