#include "capture/assemble/new_files.h"

#include "capture/wal/format.h"

enum need {
    NEED_NONE,
    NEED_FIRST, /* One row shows that a rewrite may have changed values. */
    NEED_ALL,
};

/* Of a file; or of a TOAST relation, whose key is its OID in tablespace 0. */
struct verdict {
    uint64_t key;
    enum need need;
    uint64_t toast_file;
};

struct new_files {
    const struct catalog *catalog;
    const struct relations *relations;
    bool publishes;
    GHashTable *verdicts; /* A set. */
    GHashTable *keys;     /* From an xid to an array of the keys that it added. */
};

struct new_files *new_files_new(const struct catalog *catalog, const struct relations *relations,
                                bool publishes)
{
    struct new_files *files = g_new0(struct new_files, 1);
    files->catalog = catalog;
    files->relations = relations;
    files->publishes = publishes;
    files->verdicts = catalog_key_set_new();
    files->keys = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    return files;
}

void new_files_free(struct new_files *files)
{
    g_hash_table_unref(files->verdicts);
    g_hash_table_unref(files->keys);
    g_free(files);
}

static struct verdict *raise_need(struct new_files *files, uint32_t xid, uint64_t key,
                                  enum need need)
{
    struct verdict *verdict = g_hash_table_lookup(files->verdicts, &key);
    if (verdict == NULL) {
        verdict = g_new0(struct verdict, 1);
        verdict->key = key;
        g_hash_table_add(files->verdicts, verdict);
        GArray *keys = g_hash_table_lookup(files->keys, GUINT_TO_POINTER(xid));
        if (keys == NULL) {
            keys = g_array_new(FALSE, FALSE, sizeof key);
            g_hash_table_insert(files->keys, GUINT_TO_POINTER(xid), keys);
        }
        g_array_append_val(keys, key);
    }
    verdict->need = MAX(verdict->need, need);
    return verdict;
}

void new_files_observe(struct new_files *files, uint32_t xid, const struct class_row *class,
                       bool inserted)
{
    if (class->persistence != 'p' || class->file_number == 0 || class->kind == 'i')
        return;
    uint64_t file = catalog_file(files->catalog, class, class->file_number);
    g_autoptr(relation_handle) committed = relation_new(files->relations, class->oid);
    union catalog_row row;
    bool may_be_published = files->publishes && class->kind == 'r' && class->rewrites == 0 &&
                            !catalog_find(files->catalog, CATALOG_CLASS, class->oid, 0, &row);
    enum need need = committed->role != ROLE_IGNORED || may_be_published ? NEED_ALL : NEED_NONE;
    if (class->kind == 't') {
        struct verdict *toast = raise_need(files, xid, file_key(0, class->oid), need);
        toast->toast_file = file;
        need = toast->need;
    } else if (inserted && class->rewrites != 0) {
        need = NEED_FIRST;
    } else if (need == NEED_ALL && class->toast != 0) {
        /* A new TOAST relation is entered before its table points to it. */
        const struct verdict *toast = raise_need(files, xid, file_key(0, class->toast), need);
        if (toast->toast_file != 0)
            raise_need(files, xid, toast->toast_file, need);
    }
    raise_need(files, xid, file, need);
}

bool new_files_admit(struct new_files *files, uint64_t file)
{
    struct verdict *verdict = g_hash_table_lookup(files->verdicts, &file);
    if (verdict == NULL || verdict->need == NEED_ALL)
        return true;
    bool first = verdict->need == NEED_FIRST;
    verdict->need = NEED_NONE;
    return first;
}

void new_files_end(struct new_files *files, uint32_t xid)
{
    if (g_hash_table_size(files->keys) == 0)
        return;
    const GArray *keys = g_hash_table_lookup(files->keys, GUINT_TO_POINTER(xid));
    if (keys == NULL)
        return;
    for (unsigned index = 0; index < keys->len; index++)
        g_hash_table_remove(files->verdicts, &g_array_index(keys, uint64_t, index));
    g_hash_table_remove(files->keys, GUINT_TO_POINTER(xid));
}
