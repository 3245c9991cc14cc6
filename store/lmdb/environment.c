#include "store/lmdb/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "store/lmdb/fault.h"
#include "store/lmdb/folder.h"
#include "store/lmdb/soundness.h"

enum {
    FIRST_MAP_SIZE = 64 << 20,
    LEAST_FREE_SPACE = 1 << 20
};

struct environment {
    char *directory;
    char *data_path;
    _Atomic(const char *) damage;
    _Atomic uint64_t file_size; /* After the last write. */
    pthread_mutex_t write_lock; /* LMDB's own would stay locked after a fault. */

    /* LMDB can move its map only while no transaction is open. */
    pthread_rwlock_t map_lock;
    MDB_env *handle; /* NULL only if it is damaged. */
    MDB_dbi shelves[SHELF_COUNT];
    int descriptor; /* Of the data file, or -1. */
    bool is_linked; /* The directory was a link when the file was opened. */
    /* A write was cut off, so the handle holds a lock that is never released. Closing it would
     * unmap that under the thread's list of robust mutexes. */
    atomic_bool wrecked;
};

static const char *describe_damage(int code)
{
    switch (code) {
    case STORE_BAD_CHECKSUM:
        return "a value fails its checksum";
    case STORE_CUT_SHORT:
        return "its file was cut short";
    case STORE_FAULT:
        return "its file could not be read";
    default:
        return mdb_strerror(code);
    }
}

static bool means_damage(int code)
{
    return code < 0 && code != MDB_READERS_FULL && code != MDB_MAP_FULL;
}

static bool fail_store(const struct environment *environment, int code, struct error *error)
{
    const char *directory = environment->directory;
    const char *damage = environment_damage(environment);
    if (!folder_check_link(directory, error))
        return false;
    if (code == ENOSPC || code == EDQUOT || code == EFBIG)
        return fail(error, ERROR_OPERATOR,
                    "cannot write to %s: %s; free some space there, and it goes on by itself",
                    directory, strerror(code));
    if (!means_damage(code))
        return fail(error, ERROR_OPERATOR,
                    "cannot use %s: %s; check its permissions, and that its disk is sound and has "
                    "space",
                    directory, mdb_strerror(code));
    return fail(error, ERROR_OPERATOR,
                "%s is damaged (%s); check its disk, and start the node again to have it rebuilt",
                directory, damage != NULL ? damage : describe_damage(code));
}

const char *environment_damage(const struct environment *environment)
{
    return atomic_load(&environment->damage);
}

uint64_t environment_file_size(const struct environment *environment)
{
    return atomic_load(&environment->file_size);
}

static uint64_t measure(const struct environment *environment)
{
    struct stat file;
    return fstat(environment->descriptor, &file) == 0 ? (uint64_t)file.st_size : 0;
}

/* ---- Transactions ---- */

struct errand {
    struct environment *environment;
    unsigned flags;
    store_work work;
    void *context;
    size_t growth_factor;
    int code;
};

/* With the map's lock. A file that has shrunk is not touched at all. */
static int survive(void (*body)(void *errand), struct errand *errand)
{
    struct environment *environment = errand->environment;
    uint64_t known_size = environment_file_size(environment);
    if (environment_damage(environment) != NULL)
        return MDB_CORRUPTED;
    if (measure(environment) < known_size) {
        errand->code = STORE_CUT_SHORT;
    } else if (!fault_survive(body, errand)) {
        errand->code = STORE_FAULT;
        if (errand->flags != MDB_RDONLY)
            atomic_store(&environment->wrecked, true);
    }
    if (means_damage(errand->code))
        atomic_store(&environment->damage, describe_damage(errand->code));
    return errand->code;
}

static void transact(void *context)
{
    struct errand *errand = context;
    struct store_transaction transaction;
    memcpy(transaction.shelves, errand->environment->shelves, sizeof transaction.shelves);
    errand->code =
        mdb_txn_begin(errand->environment->handle, NULL, errand->flags, &transaction.handle);
    if (errand->code != 0)
        return;
    errand->code = errand->work(&transaction, errand->context);
    if (errand->code == 0)
        errand->code = mdb_txn_commit(transaction.handle); /* Frees it even on failure. */
    else
        mdb_txn_abort(transaction.handle);
}

static int share_map(void (*body)(void *errand), struct errand errand)
{
    pthread_rwlock_rdlock(&errand.environment->map_lock);
    int code = survive(body, &errand);
    pthread_rwlock_unlock(&errand.environment->map_lock);
    return code;
}

static void set_map_size(void *context)
{
    struct errand *errand = context;
    MDB_env *handle = errand->environment->handle;
    MDB_envinfo facts;
    errand->code = mdb_env_info(handle, &facts);
    if (errand->code == 0)
        errand->code = mdb_env_set_mapsize(handle, facts.me_mapsize * errand->growth_factor);
}

static int map_again(struct environment *environment, size_t growth_factor)
{
    pthread_rwlock_wrlock(&environment->map_lock);
    int code = survive(set_map_size,
                       &(struct errand){environment, MDB_RDONLY, .growth_factor = growth_factor});
    pthread_rwlock_unlock(&environment->map_lock);
    return code;
}

bool environment_read(struct environment *environment, store_work work, void *context,
                      struct error *error)
{
    int code = share_map(transact, (struct errand){environment, MDB_RDONLY, work, context, 0, 0});
    return code == 0 || fail_store(environment, code, error);
}

/* LMDB says EIO when the disk had room for only part of a write. */
static int explain_short_write(const struct environment *environment)
{
    struct statvfs disk;
    bool full = fstatvfs(environment->descriptor, &disk) == 0 &&
                disk.f_bavail * disk.f_frsize < LEAST_FREE_SPACE;
    return full ? ENOSPC : EIO;
}

bool environment_write(struct environment *environment, store_work work, void *context,
                       struct error *error)
{
    const struct errand errand = {environment, .work = work, .context = context};
    int code;
    pthread_mutex_lock(&environment->write_lock);
    while ((code = share_map(transact, errand)) == MDB_MAP_FULL &&
           (code = map_again(environment, 2)) == 0)
        continue;
    if (code == 0)
        atomic_store(&environment->file_size, measure(environment));
    if (code == EIO)
        code = explain_short_write(environment);
    pthread_mutex_unlock(&environment->write_lock);
    return code == 0 || fail_store(environment, code, error);
}

bool environment_shed_pages(struct environment *environment, struct error *error)
{
    pthread_mutex_lock(&environment->write_lock); /* Compacting reads with no other. */
    int code = map_again(environment, 1);
    pthread_mutex_unlock(&environment->write_lock);
    return code == 0 || fail_store(environment, code, error);
}

/* ---- The file ---- */

static int open_shelves(struct store_transaction *transaction, void *context)
{
    MDB_dbi *shelves = ((struct environment *)context)->shelves;
    int code = mdb_dbi_open(transaction->handle, "named", MDB_CREATE, &shelves[SHELF_NAMED]);
    if (code == 0)
        code = mdb_dbi_open(transaction->handle, "log", MDB_CREATE, &shelves[SHELF_LOG]);
    MDB_dbi all;
    MDB_stat facts = {0};
    if (code == 0)
        code = mdb_dbi_open(transaction->handle, NULL, 0, &all);
    if (code == 0)
        code = mdb_stat(transaction->handle, all, &facts);
    /* A shelf whose name is damaged would otherwise be made again, empty. */
    return code == 0 && facts.ms_entries != SHELF_COUNT ? MDB_CORRUPTED : code;
}

static int open_handle(struct environment *environment)
{
    int code = mdb_env_create(&environment->handle);
    if (code != 0)
        return code;
    fault_watch(environment->handle);
    mdb_env_set_maxdbs(environment->handle, G_N_ELEMENTS(environment->shelves));
    mdb_env_set_mapsize(environment->handle, FIRST_MAP_SIZE);
    code = mdb_env_open(environment->handle, environment->directory, MDB_NOTLS, 0600);
    if (code == 0 && environment->descriptor < 0 &&
        (environment->descriptor = open(environment->data_path, O_RDWR | O_CLOEXEC)) < 0)
        return errno;
    if (code == 0)
        code = survive(transact, &(struct errand){environment, 0, open_shelves, environment, 0, 0});
    atomic_store(&environment->file_size, measure(environment));
    return code != 0 ? code : folder_flush(environment->directory);
}

/* With the map's lock, or before it is shared. */
static int open_file(struct environment *environment)
{
    atomic_store(&environment->file_size, 0);
    atomic_store(&environment->damage, NULL);
    int code = folder_prepare(environment->directory);
    if (code != 0)
        return code;
    environment->is_linked = folder_is_link(environment->directory);
    environment->descriptor = open(environment->data_path, O_RDWR | O_CLOEXEC);
    if (environment->descriptor < 0)
        return errno == ENOENT ? open_handle(environment) : errno;
    atomic_store(&environment->damage, soundness_check(environment->descriptor));
    return environment_damage(environment) != NULL ? 0 : open_handle(environment);
}

/* Returns the descriptor, whose closing frees a deleted file's space and can take seconds. */
static int close_handle(struct environment *environment)
{
    if (environment->handle != NULL && !atomic_exchange(&environment->wrecked, false))
        mdb_env_close(environment->handle);
    environment->handle = NULL;
    int descriptor = environment->descriptor;
    environment->descriptor = -1;
    return descriptor;
}

struct environment *environment_open(const char *directory, struct error *error)
{
    if (!folder_check_link(directory, error) || !folder_check_format(directory, error))
        return NULL;
    folder_tidy(directory);
    struct environment *environment = g_new0(struct environment, 1);
    environment->directory = g_strdup(directory);
    environment->data_path = g_build_filename(directory, FOLDER_DATA_FILE, NULL);
    environment->descriptor = -1;
    pthread_mutex_init(&environment->write_lock, NULL);
    pthread_rwlock_init(&environment->map_lock, NULL);
    int code = open_file(environment);
    if (code == 0 || environment_damage(environment) != NULL)
        return environment;
    fail_store(environment, code, error);
    environment_close(environment);
    return NULL;
}

static void close_file(int descriptor)
{
    if (descriptor >= 0)
        close(descriptor);
}

void environment_close(struct environment *environment)
{
    if (environment == NULL)
        return;
    close_file(close_handle(environment));
    pthread_rwlock_destroy(&environment->map_lock);
    pthread_mutex_destroy(&environment->write_lock);
    g_free(environment->data_path);
    g_free(environment->directory);
    g_free(environment);
}

/* With the map's lock, once the data file has been deleted or replaced. */
static int open_again(struct environment *environment)
{
    g_autofree char *lock_path = g_build_filename(environment->directory, FOLDER_LOCK_FILE, NULL);
    unlink(lock_path); /* A wrecked handle still has it locked. */
    int code = open_file(environment);
    if (code != 0)
        atomic_store(&environment->damage, "it could not be opened again");
    return code;
}

/* The old file's space is freed first, since the new one may need it, and outside the lock. */
bool environment_renew(struct environment *environment, struct error *error)
{
    pthread_mutex_lock(&environment->write_lock);
    pthread_rwlock_wrlock(&environment->map_lock);
    atomic_store(&environment->damage, "it is being made again");
    int old = close_handle(environment);
    pthread_rwlock_unlock(&environment->map_lock);
    int code = unlink(environment->data_path) == 0 || errno == ENOENT ? 0 : errno;
    if (code == 0 && old >= 0 && ftruncate(old, 0) != 0) /* A wrecked handle has it open too. */
        code = errno;
    close_file(old);
    pthread_rwlock_wrlock(&environment->map_lock);
    code = code != 0 ? code : open_again(environment);
    pthread_rwlock_unlock(&environment->map_lock);
    pthread_mutex_unlock(&environment->write_lock);
    return code == 0 || fail_store(environment, code, error);
}

static void examine(struct environment *environment)
{
    if (environment_damage(environment) != NULL)
        return;
    const char *damage = soundness_check(environment->descriptor);
    if (damage != NULL)
        atomic_store(&environment->damage, damage);
}

void environment_examine(struct environment *environment)
{
    pthread_mutex_lock(&environment->write_lock);
    examine(environment);
    pthread_mutex_unlock(&environment->write_lock);
}

/* LMDB's copy runs partly on a thread of its own, where a fault could not be survived. */
static int write_copy(struct environment *environment, const char *path)
{
    examine(environment);
    int code = environment_damage(environment) != NULL ? MDB_CORRUPTED
                                                       : folder_prepare(environment->directory);
    int copy = code == 0 ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) : -1;
    if (copy < 0)
        return code != 0 ? code : errno;
    code = mdb_env_copyfd2(environment->handle, copy, MDB_CP_COMPACT);
    if (code == 0 && fsync(copy) != 0)
        code = errno;
    close(copy);
    return code == MDB_INCOMPATIBLE ? EIO : code;
}

bool environment_compact(struct environment *environment, struct error *error)
{
    g_autofree char *path = g_build_filename(environment->directory, FOLDER_NEXT_DATA_FILE, NULL);
    pthread_mutex_lock(&environment->write_lock);
    int code = write_copy(environment, path);
    if (code == 0 && rename(path, environment->data_path) != 0)
        code = errno;
    if (code == 0) {
        pthread_rwlock_wrlock(&environment->map_lock);
        int old = close_handle(environment);
        code = open_again(environment);
        pthread_rwlock_unlock(&environment->map_lock);
        close_file(old);
    }
    pthread_mutex_unlock(&environment->write_lock);
    if (code == 0)
        return true;
    unlink(path);
    return fail_store(environment, code, error);
}

/* A file that has lost the link to it is as good as deleted. */
bool environment_is_deleted(struct environment *environment)
{
    struct stat file;
    pthread_rwlock_rdlock(&environment->map_lock);
    bool deleted =
        environment->descriptor >= 0 &&
        ((fstat(environment->descriptor, &file) == 0 && file.st_nlink == 0) ||
         (environment->is_linked && stat(environment->data_path, &file) != 0 && errno == ENOENT));
    pthread_rwlock_unlock(&environment->map_lock);
    return deleted;
}

/* ---- Moving ---- */

const char *environment_directory(const struct environment *environment)
{
    return environment->directory;
}

void environment_hold(struct environment *environment)
{
    pthread_mutex_lock(&environment->write_lock);
}

void environment_release(struct environment *environment)
{
    pthread_mutex_unlock(&environment->write_lock);
}

/* Opening the new file instead would check all of its structure, with the writes held. */
void environment_swap_files(struct environment *environment, struct environment *other)
{
    pthread_rwlock_wrlock(&environment->map_lock);
    MDB_env *handle = environment->handle;
    int descriptor = environment->descriptor;
    environment->handle = other->handle;
    environment->descriptor = other->descriptor;
    environment->is_linked = folder_is_link(environment->directory);
    memcpy(environment->shelves, other->shelves, sizeof environment->shelves);
    atomic_store(&environment->file_size, environment_file_size(other));
    other->handle = handle;
    other->descriptor = descriptor;
    pthread_rwlock_unlock(&environment->map_lock);
}
