#include "store/state/state.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dataplane/base/clock.h"
#include "dataplane/runtime/halt.h"
#include "store/lmdb/format.h"
#include "store/state/parts.h"

/* A process that was just killed holds the lock until the kernel has torn it down. */
#define LOCK_PATIENCE SECOND

struct access {
    struct slice name;
    struct slice value;
    GBytes *found;
    GPtrArray *names;
};

static bool fail_directory(const char *data_dir, int code, struct error *error)
{
    return fail(error, ERROR_OPERATOR,
                "cannot use the data_dir %s: %s; run as its owner, or choose a folder that this "
                "user can write to",
                data_dir, strerror(code));
}

/* A missing folder would be made in the nearest one above it that exists. */
bool state_check_directory(const char *data_dir, struct error *error)
{
    g_autofree char *folder = g_canonicalize_filename(data_dir, NULL);
    for (;;) {
        g_autofree char *inside = g_build_filename(folder, ".", NULL);
        if (access(inside, W_OK | X_OK) == 0)
            return true;
        if (errno != ENOENT)
            return fail_directory(data_dir, errno, error);
        char *parent = g_path_get_dirname(folder);
        g_free(folder);
        folder = parent;
    }
}

static bool lock_directory(struct state *state, struct error *error)
{
    g_autofree char *path = g_build_filename(state->directory, STATE_LOCK_FILE, NULL);
    if (g_mkdir_with_parents(state->directory, 0700) != 0 ||
        (state->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
        return fail_directory(state->directory, errno, error);
    uint64_t deadline = clock_now() + LOCK_PATIENCE;
    char holder[24] = "";
    while (flock(state->lock, LOCK_EX | LOCK_NB) != 0) {
        if (clock_now() >= deadline) {
            state->taken = true;
            bool known = pread(state->lock, holder, sizeof holder - 1, 0) > 0;
            return fail(error, ERROR_OPERATOR,
                        "the data_dir %s is in use by another Tailrace process (process id %s); "
                        "stop that one first, wait beside it with `run --standby`, or give this "
                        "node a data_dir of its own",
                        state->directory, known ? g_strstrip(holder) : "unknown");
        }
        halt_pause(NULL, 5 * MILLISECOND);
    }
    /* Only for the message above, so a full disk is no reason to fail. */
    dprintf(state->lock, "%-10d\n", getpid());
    return true;
}

static int verify_values(struct store_transaction *transaction, void *context)
{
    (void)context;
    return shelf_verify(transaction, SHELF_NAMED);
}

struct state *state_open(const char *data_dir, struct error *error)
{
    struct state *state = g_new0(struct state, 1);
    state->directory = g_strdup(data_dir);
    state->lock = -1;
    revisions_open(&state->revisions);
    g_autofree char *path = g_build_filename(data_dir, STATE_FOLDER, NULL);
    if (lock_directory(state, error) &&
        (state->environment = environment_open(path, error)) != NULL &&
        (environment_read(state->environment, verify_values, NULL, error) ||
         state_damage(state) != NULL))
        return state;
    state_close(state);
    return NULL;
}

void state_close(struct state *state)
{
    if (state == NULL)
        return;
    environment_close(state->environment);
    if (state->lock >= 0)
        close(state->lock);
    revisions_close(&state->revisions);
    g_free(state->directory);
    g_free(state);
}

const char *state_directory(const struct state *state)
{
    return state->directory;
}

struct environment *state_environment(struct state *state)
{
    return state->environment;
}

const char *state_damage(const struct state *state)
{
    return environment_damage(state->environment);
}

bool state_renew(struct state *state, struct error *error)
{
    return environment_renew(state->environment, error);
}

bool state_tend(struct state *state, bool *mended, struct error *error)
{
    struct stat lock;
    bool unlocked = fstat(state->lock, &lock) != 0 || lock.st_nlink == 0;
    *mended = unlocked || environment_is_deleted(state->environment);
    if (unlocked) {
        int old = state->lock;
        bool locked = lock_directory(state, error);
        if (state->lock != old && state->lock >= 0)
            close(locked ? old : state->lock);
        if (!locked) {
            state->lock = old;
            return false;
        }
    }
    return !environment_is_deleted(state->environment) ||
           environment_compact(state->environment, error);
}

bool state_is_taken(const struct state *state)
{
    return state->taken;
}

static int get_value(struct store_transaction *transaction, void *context)
{
    struct access *access = context;
    struct slice value;
    int code = shelf_get(transaction, SHELF_NAMED, access->name, &value);
    if (code == 0)
        access->found = g_bytes_new(value.bytes, value.size);
    return code == MDB_NOTFOUND ? 0 : code;
}

bool state_get(struct state *state, const char *name, GBytes **value, struct error *error)
{
    struct access access = {.name = slice_of_text(name)};
    bool read = environment_read(state->environment, get_value, &access, error);
    *value = access.found;
    return read;
}

bool state_get_text(struct state *state, const char *name, char **text, struct error *error)
{
    g_autoptr(GBytes) value = NULL;
    *text = NULL;
    if (!state_get(state, name, &value, error))
        return false;
    if (value != NULL)
        *text = g_bytes_get_size(value) == 0
                    ? g_strdup("")
                    : g_strndup(g_bytes_get_data(value, NULL), g_bytes_get_size(value));
    return true;
}

static int put_value(struct store_transaction *transaction, void *context)
{
    const struct access *access = context;
    return shelf_put(transaction, SHELF_NAMED, access->name, (struct slice){0}, access->value);
}

bool state_put(struct state *state, const char *name, struct slice value, struct error *error)
{
    struct access access = {.name = slice_of_text(name), .value = value};
    return state_write(state, name, put_value, &access, error);
}

bool state_put_text(struct state *state, const char *name, const char *text, struct error *error)
{
    return state_put(state, name, slice_of_text(text), error);
}

static int delete_value(struct store_transaction *transaction, void *context)
{
    const struct access *access = context;
    int code = shelf_delete(transaction, SHELF_NAMED, access->name);
    return code == MDB_NOTFOUND ? 0 : code;
}

bool state_delete(struct state *state, const char *name, struct error *error)
{
    struct access access = {.name = slice_of_text(name)};
    return state_write(state, NULL, delete_value, &access, error);
}

static bool has_prefix(struct slice key, struct slice prefix)
{
    return key.size >= prefix.size && memcmp(key.bytes, prefix.bytes, prefix.size) == 0;
}

static int delete_by_prefixes(struct store_transaction *transaction, void *context)
{
    for (const char *const *prefix = context; *prefix != NULL;) {
        struct slice key = slice_of_text(*prefix);
        size_t size = 0;
        int code = shelf_locate(transaction, SHELF_NAMED, &key, &size);
        if (code == MDB_NOTFOUND || (code == 0 && !has_prefix(key, slice_of_text(*prefix))))
            prefix++;
        else if (code != 0 || (code = shelf_delete(transaction, SHELF_NAMED, key)) != 0)
            return code;
    }
    return 0;
}

bool state_delete_all(struct state *state, const char *const *prefixes, struct error *error)
{
    return state_write(state, NULL, delete_by_prefixes, (void *)prefixes, error);
}

static int list_names(struct store_transaction *transaction, void *context)
{
    struct access *access = context;
    struct slice prefix = access->name;
    struct slice key = prefix.size > 0 ? prefix : FIRST_NAME;
    size_t size = 0;
    int code;
    while ((code = shelf_locate(transaction, SHELF_NAMED, &key, &size)) == 0 &&
           has_prefix(key, prefix)) {
        char *name = g_strndup((const char *)key.bytes, key.size);
        g_ptr_array_add(access->names, name);
        /* With its NUL, the name is the smallest key after itself. */
        key = (struct slice){(const uint8_t *)name, key.size + 1};
    }
    return code == MDB_NOTFOUND ? 0 : code;
}

GPtrArray *state_names(struct state *state, const char *prefix, struct error *error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    struct access access = {.name = slice_of_text(prefix), .names = names};
    if (!environment_read(state->environment, list_names, &access, error))
        return NULL;
    return g_steal_pointer(&names);
}
