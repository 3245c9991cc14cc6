#include "ctl/backup/manifest.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

#include "ctl/config/files.h"
#include "ctl/node/report.h"
#include "dataplane/base/clock.h"
#include "store/lmdb/folder.h"

enum {
    MANIFEST_VERSION = 1,
    CHUNK_SIZE = 1 << 20
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(XXH3_state_t, XXH3_freeState)

static json_t *hash_text(uint64_t hash)
{
    return json_sprintf("%016" PRIx64, hash);
}

static bool fail_to_read(const char *path, struct error *error)
{
    return fail(error, ERROR_OPERATOR,
                "cannot read %s: %s; run as the backup's owner, or use another backup", path,
                strerror(errno));
}

static bool fail_to_write(const char *path, struct error *error)
{
    return fail(error, ERROR_OPERATOR,
                "cannot write %s: %s; check its disk, and the free space there", path,
                strerror(errno));
}

static FILE *create_private(const char *path)
{
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return descriptor >= 0 ? fdopen(descriptor, "w") : NULL;
}

/* Sets `*file` to what a manifest would list, as a new reference. */
static bool describe(const char *folder, const char *name, const char *destination,
                     struct copy_interest interest, json_t **file, struct error *error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autoptr(FILE) input = fopen(path, "re");
    if (input == NULL)
        return fail_to_read(path, error);
    g_autoptr(FILE) output = destination != NULL ? create_private(destination) : NULL;
    if (destination != NULL && output == NULL)
        return fail_to_write(destination, error);
    g_autofree uint8_t *chunk = g_malloc(CHUNK_SIZE);
    g_autoptr(XXH3_state_t) hash = XXH3_createState();
    XXH3_64bits_reset(hash);
    uint64_t size = 0;
    for (size_t count = CHUNK_SIZE; count == CHUNK_SIZE; size += count) {
        count = fread(chunk, 1, CHUNK_SIZE, input);
        if (ferror(input))
            return fail_to_read(path, error);
        if (output != NULL && fwrite(chunk, 1, count, output) != count)
            return fail_to_write(destination, error);
        if (!copy_check_interest(interest, error))
            return false;
        XXH3_64bits_update(hash, chunk, count);
    }
    if (output != NULL && (fflush(output) != 0 || fsync(fileno(output)) != 0))
        return fail_to_write(destination, error);
    *file = json_pack("{so sI so}", "path", report_text(name), "size", (json_int_t)size, "checksum",
                      hash_text(XXH3_64bits_digest(hash)));
    return true;
}

json_t *manifest_new(const char *cluster, const char *node)
{
    return json_pack("{si ss ss ss so s[] s[]}", "version", MANIFEST_VERSION, "release",
                     TAILRACE_VERSION, "cluster", cluster, "node", node, "time",
                     report_time(clock_wall()), "queues", "files");
}

bool manifest_add(json_t *manifest, const char *folder, const char *path,
                  struct copy_interest interest, struct error *error)
{
    json_t *file = NULL;
    if (!describe(folder, path, NULL, interest, &file, error))
        return false;
    json_array_append_new(json_object_get(manifest, "files"), file);
    return true;
}

static json_t *own_checksum(const json_t *manifest)
{
    json_auto_t *rest = json_deep_copy(manifest);
    json_object_del(rest, "checksum");
    g_autofree char *text = json_dumps(rest, JSON_COMPACT | JSON_SORT_KEYS);
    return hash_text(XXH3_64bits(text, strlen(text)));
}

bool manifest_write(json_t *manifest, const char *folder, struct error *error)
{
    json_object_set_new(manifest, "checksum", own_checksum(manifest));
    g_autofree char *path = g_build_filename(folder, MANIFEST_FILE, NULL);
    g_autofree char *text = json_dumps(manifest, JSON_INDENT(1));
    if (!write_private_file(path, text, error))
        return false;
    errno = folder_flush(folder);
    return errno == 0 || fail_to_write(folder, error);
}

/* A queue's name becomes part of a path in the data_dir. */
static bool has_plain_names(const json_t *manifest)
{
    const json_t *queues = json_object_get(manifest, "queues");
    for (size_t index = 0; index < json_array_size(queues); index++) {
        const char *name = member_text(json_array_get(queues, index), "name");
        if (name[0] == '\0' || name[0] == '.' || strchr(name, '/') != NULL)
            return false;
    }
    return true;
}

static bool check_manifest(const json_t *manifest, const char *path, struct error *error)
{
    uint64_t version = member_count(manifest, "version");
    if (version > MANIFEST_VERSION)
        return fail(error, ERROR_OPERATOR,
                    "%s has format version %" PRIu64 ", and this program reads version %d; restore "
                    "it with the release of Tailrace that wrote it",
                    path, version, MANIFEST_VERSION);
    json_auto_t *expected = version != 0 ? own_checksum(manifest) : NULL;
    return (json_equal(expected, json_object_get(manifest, "checksum")) &&
            has_plain_names(manifest)) ||
           fail(error, ERROR_OPERATOR, "%s is damaged; use another backup", path);
}

json_t *manifest_read(const char *folder, struct error *error)
{
    g_autofree char *path = g_build_filename(folder, MANIFEST_FILE, NULL);
    g_autoptr(FILE) file = fopen(path, "re");
    if (file == NULL && errno == ENOENT)
        fail(error, ERROR_OPERATOR,
             "the backup in %s was never finished, since it has no " MANIFEST_FILE
             "; use another backup",
             folder);
    else if (file == NULL)
        fail_to_read(path, error);
    json_auto_t *manifest = file != NULL ? json_loadf(file, 0, NULL) : NULL;
    return file != NULL && check_manifest(manifest, path, error) ? json_incref(manifest) : NULL;
}

const json_t *manifest_file(const json_t *manifest, const char *path)
{
    return find_by_member(json_object_get(manifest, "files"), "path", path);
}

uint64_t manifest_size(const json_t *manifest)
{
    const json_t *files = json_object_get(manifest, "files");
    uint64_t size = 0;
    for (size_t index = 0; index < json_array_size(files); index++)
        size += member_count(json_array_get(files, index), "size");
    return size;
}

bool manifest_check_file(const json_t *file, const char *folder, const char *destination,
                         struct error *error)
{
    const char *path = member_text(file, "path");
    json_auto_t *found = NULL;
    return describe(folder, path, destination, (struct copy_interest){NULL, -1}, &found, error) &&
           (json_equal(found, file) ||
            fail(error, ERROR_OPERATOR,
                 "%s/%s is damaged, since it fails its checksum; use another backup", folder,
                 path));
}
