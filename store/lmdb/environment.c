#include "store/lmdb/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dataplane/base/checksum.h"

enum {
    FIRST_MAP_SIZE = 64 << 20,
    CHECKSUM_SIZE = sizeof(uint32_t)
};

struct environment {
    char *directory;
    MDB_env *handle;
    MDB_dbi shelves[2];
    /* LMDB can move its map only while no transaction is open. */
    pthread_rwlock_t map_lock;
};

static bool fail_store(const struct environment *environment, int code, struct error *error)
{
    const char *directory = environment->directory;
    if (code == ENOSPC || code == EDQUOT || code == EFBIG)
        return fail(error, ERROR_OPERATOR, "cannot write to %s: %s; free some space there",
                    directory, g_strerror(code));
    if (code > 0)
        return fail(error, ERROR_OPERATOR, "cannot use %s: %s; check its permissions and its disk",
                    directory, g_strerror(code));
    return fail(error, ERROR_OPERATOR,
                "%s is damaged (%s); check its disk, and see \"Starting again\" in the manual",
                directory,
                code == STORE_BAD_CHECKSUM ? "a value fails its checksum" : mdb_strerror(code));
}

/* The version stands in a plain file, so that it can be read whatever a later format looks like. */
static bool check_format(const char *directory, struct error *error)
{
    g_autofree char *path = g_build_filename(directory, "format", NULL);
    g_autofree char *expected = g_strdup_printf("%d", STORE_FORMAT_VERSION);
    g_autofree char *found = NULL;
    g_autoptr(GError) problem = NULL;
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        g_file_set_contents_full(path, expected, -1,
                                 G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0600,
                                 &problem);
    if (problem != NULL || !g_file_get_contents(path, &found, NULL, &problem))
        return fail(error, ERROR_OPERATOR, "%s; check the permissions of the data_dir",
                    problem->message);
    if (strcmp(g_strstrip(found), expected) != 0)
        return fail(error, ERROR_OPERATOR,
                    "%s has format version %.20s, and this program reads version %s; it was left "
                    "untouched, so run the release of Tailrace that wrote it",
                    directory, found, expected);
    return true;
}

bool environment_check_format(const char *directory, struct error *error)
{
    g_autofree char *path = g_build_filename(directory, "format", NULL);
    return !g_file_test(path, G_FILE_TEST_EXISTS) || check_format(directory, error);
}

/* LMDB flushes its file, but not the entries that lead to it. */
static int flush_directories(const char *directory)
{
    static const char *const steps[] = {".", "..", "../.."};
    for (size_t index = 0; index < G_N_ELEMENTS(steps); index++) {
        g_autofree char *path = g_build_filename(directory, steps[index], NULL);
        int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (descriptor < 0)
            continue; /* A parent that we may not read is not one that we made. */
        int code = fsync(descriptor) == 0 ? 0 : errno;
        close(descriptor);
        if (code != 0)
            return code;
    }
    return 0;
}

static int open_shelves(struct store_transaction *transaction, void *context)
{
    struct environment *environment = context;
    MDB_dbi *shelves = environment->shelves;
    int code = mdb_dbi_open(transaction->handle, "named", MDB_CREATE, &shelves[SHELF_NAMED]);
    return code != 0 ? code
                     : mdb_dbi_open(transaction->handle, "log", MDB_CREATE, &shelves[SHELF_LOG]);
}

static int open_map(struct environment *environment)
{
    int code = mdb_env_create(&environment->handle);
    if (code == 0)
        code = mdb_env_set_maxdbs(environment->handle, G_N_ELEMENTS(environment->shelves));
    if (code == 0)
        code = mdb_env_set_mapsize(environment->handle, FIRST_MAP_SIZE);
    if (code == 0)
        code = mdb_env_open(environment->handle, environment->directory, MDB_NOTLS, 0600);
    return code != 0 ? code : flush_directories(environment->directory);
}

struct environment *environment_open(const char *directory, struct error *error)
{
    struct environment *environment = g_new0(struct environment, 1);
    environment->directory = g_strdup(directory);
    pthread_rwlock_init(&environment->map_lock, NULL);
    int code = g_mkdir_with_parents(directory, 0700) == 0 ? 0 : errno;
    bool opened = code == 0 && check_format(directory, error) &&
                  (code = open_map(environment)) == 0 &&
                  environment_write(environment, open_shelves, environment, error);
    if (opened)
        return environment;
    if (code != 0)
        fail_store(environment, code, error);
    environment_close(environment);
    return NULL;
}

void environment_close(struct environment *environment)
{
    if (environment == NULL)
        return;
    if (environment->handle != NULL)
        mdb_env_close(environment->handle);
    pthread_rwlock_destroy(&environment->map_lock);
    g_free(environment->directory);
    g_free(environment);
}

/* The format file is made first and deleted last, so it marks a folder as ours throughout. */
bool environment_delete(const char *directory, struct error *error)
{
    static const char *const files[] = {"data.mdb", "lock.mdb", "format"};
    g_autofree char *mark = g_build_filename(directory, "format", NULL);
    if (access(mark, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR))
        return true;
    for (size_t index = 0; index < G_N_ELEMENTS(files); index++) {
        g_autofree char *path = g_build_filename(directory, files[index], NULL);
        if (unlink(path) != 0 && errno != ENOENT)
            return fail(error, ERROR_OPERATOR, "cannot delete %s: %s; run as its owner", path,
                        g_strerror(errno));
    }
    rmdir(directory);
    return true;
}

static int transact(struct environment *environment, unsigned flags, store_work work, void *context)
{
    struct store_transaction transaction;
    memcpy(transaction.shelves, environment->shelves, sizeof transaction.shelves);
    pthread_rwlock_rdlock(&environment->map_lock);
    int code = mdb_txn_begin(environment->handle, NULL, flags, &transaction.handle);
    if (code == 0) {
        code = work(&transaction, context);
        if (code == 0)
            code = mdb_txn_commit(transaction.handle); /* Frees it even on failure. */
        else
            mdb_txn_abort(transaction.handle);
    }
    pthread_rwlock_unlock(&environment->map_lock);
    return code;
}

static int map_again(struct environment *environment, size_t growth_factor)
{
    MDB_envinfo facts;
    pthread_rwlock_wrlock(&environment->map_lock);
    int code = mdb_env_info(environment->handle, &facts);
    if (code == 0)
        code = mdb_env_set_mapsize(environment->handle, facts.me_mapsize * growth_factor);
    pthread_rwlock_unlock(&environment->map_lock);
    return code;
}

bool environment_read(struct environment *environment, store_work work, void *context,
                      struct error *error)
{
    int code = transact(environment, MDB_RDONLY, work, context);
    return code == 0 || fail_store(environment, code, error);
}

bool environment_write(struct environment *environment, store_work work, void *context,
                       struct error *error)
{
    int code;
    while ((code = transact(environment, 0, work, context)) == MDB_MAP_FULL &&
           (code = map_again(environment, 2)) == 0)
        continue;
    return code == 0 || fail_store(environment, code, error);
}

bool environment_shed_pages(struct environment *environment, struct error *error)
{
    int code = map_again(environment, 1);
    return code == 0 || fail_store(environment, code, error);
}

static MDB_val to_lmdb(struct slice slice)
{
    return (MDB_val){slice.size, (void *)slice.bytes};
}

/* The key is covered too, so that a value cannot pass under the wrong one. */
static uint32_t value_checksum(MDB_val key, MDB_val stored)
{
    return ~checksum_add(checksum_add(CHECKSUM_START, key.mv_data, key.mv_size),
                         (uint8_t *)stored.mv_data + CHECKSUM_SIZE, stored.mv_size - CHECKSUM_SIZE);
}

static int unwrap(MDB_val key, MDB_val stored, struct slice *value)
{
    if (stored.mv_size < CHECKSUM_SIZE || stored.mv_size > INT_MAX ||
        load_u32(stored.mv_data) != value_checksum(key, stored))
        return STORE_BAD_CHECKSUM;
    *value =
        (struct slice){(uint8_t *)stored.mv_data + CHECKSUM_SIZE, stored.mv_size - CHECKSUM_SIZE};
    return 0;
}

int shelf_put(struct store_transaction *transaction, enum shelf shelf, struct slice key,
              struct slice head, struct slice body)
{
    MDB_val name = to_lmdb(key);
    MDB_val stored = {.mv_size = CHECKSUM_SIZE + head.size + body.size};
    int code = mdb_put(transaction->handle, transaction->shelves[shelf], &name, &stored,
                       shelf == SHELF_LOG ? MDB_RESERVE | MDB_APPEND : MDB_RESERVE);
    if (code != 0)
        return code;
    uint8_t *at = (uint8_t *)stored.mv_data + CHECKSUM_SIZE;
    if (head.size > 0)
        memcpy(at, head.bytes, head.size);
    if (body.size > 0)
        memcpy(at + head.size, body.bytes, body.size);
    store_u32(stored.mv_data, value_checksum(to_lmdb(key), stored));
    return 0;
}

int shelf_get(struct store_transaction *transaction, enum shelf shelf, struct slice key,
              struct slice *value)
{
    MDB_val name = to_lmdb(key);
    MDB_val stored;
    int code = mdb_get(transaction->handle, transaction->shelves[shelf], &name, &stored);
    return code != 0 ? code : unwrap(name, stored, value);
}

static int find_entry(struct store_transaction *transaction, enum shelf shelf, struct slice *key,
                      MDB_val *stored)
{
    MDB_cursor *cursor;
    int code = mdb_cursor_open(transaction->handle, transaction->shelves[shelf], &cursor);
    if (code != 0)
        return code;
    MDB_val name = to_lmdb(*key);
    /* LMDB refuses to look for an empty key. */
    code = mdb_cursor_get(cursor, &name, stored, key->size > 0 ? MDB_SET_RANGE : MDB_FIRST);
    mdb_cursor_close(cursor);
    if (code == 0)
        *key = (struct slice){name.mv_data, name.mv_size};
    return code;
}

int shelf_find(struct store_transaction *transaction, enum shelf shelf, struct slice *key,
               struct slice *value)
{
    MDB_val stored;
    int code = find_entry(transaction, shelf, key, &stored);
    return code != 0 ? code : unwrap(to_lmdb(*key), stored, value);
}

int shelf_locate(struct store_transaction *transaction, enum shelf shelf, struct slice *key,
                 size_t *size)
{
    MDB_val stored;
    int code = find_entry(transaction, shelf, key, &stored);
    if (code != 0)
        return code;
    *size = stored.mv_size - CHECKSUM_SIZE;
    return stored.mv_size < CHECKSUM_SIZE ? STORE_BAD_CHECKSUM : 0;
}

int shelf_delete(struct store_transaction *transaction, enum shelf shelf, struct slice key)
{
    MDB_val name = to_lmdb(key);
    return mdb_del(transaction->handle, transaction->shelves[shelf], &name, NULL);
}
