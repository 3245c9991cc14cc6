/* The restart state is what makes queues count: a node that has none begins a new stream, and
 * drops what it cannot use. So the old state is emptied first, and the backup's is put in last. The
 * courses only ever move forward, or a restore would undo a switchover. */
#include "ctl/backup/restoration.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "ctl/config/courses.h"
#include "ctl/config/values.h"
#include "ctl/errand/errand.h"
#include "ctl/node/report.h"
#include "ctl/socket/socket.h"
#include "store/control/moves.h"
#include "store/lmdb/folder.h"
#include "store/mirror/adoption.h"
#include "store/mirror/tenure.h"
#include "store/state/state.h"

/* For the lock files, the courses and a first commit. */
#define SPARE_ROOM (UINT64_C(1) << 20)

static const char *data_dir_of(const struct restoration *restoration)
{
    return restoration->site->node->data_dir;
}

/* The paths of the backup's environments, with the state last. For g_strfreev. */
static char **list_environments(const json_t *manifest)
{
    const json_t *queues = json_object_get(manifest, "queues");
    size_t count = json_array_size(queues);
    char **paths = g_new0(char *, count + 2);
    for (size_t index = 0; index < count; index++)
        paths[index] = g_build_filename(QUEUES_FOLDER,
                                        member_text(json_array_get(queues, index), "name"), NULL);
    paths[count] = g_strdup(BACKUP_STATE);
    return paths;
}

static const json_t *find_file(const json_t *manifest, const char *environment, const char *name)
{
    g_autofree char *path = g_build_filename(environment, name, NULL);
    return manifest_file(manifest, path);
}

/* ---- Checks ---- */

static bool check_backup(const struct restoration *restoration, struct error *error)
{
    const json_t *manifest = restoration->manifest;
    const struct site *site = restoration->site;
    if (strcmp(member_text(manifest, "cluster"), site->config->cluster) != 0 ||
        strcmp(member_text(manifest, "node"), site->node->name) != 0)
        return fail(error, ERROR_OPERATOR,
                    "%s is a backup of node %s of cluster %s, not of node %s of cluster %s; use "
                    "this node's own",
                    restoration->folder, member_text(manifest, "node"),
                    member_text(manifest, "cluster"), site->node->name, site->config->cluster);
    g_auto(GStrv) environments = list_environments(manifest);
    for (char **path = environments; *path != NULL; path++) {
        g_autofree char *directory = g_build_filename(restoration->folder, *path, NULL);
        if (!folder_check_format(directory, error))
            return false;
        if (find_file(manifest, *path, FOLDER_DATA_FILE) == NULL)
            return fail(error, ERROR_OPERATOR,
                        "the manifest has no data for %s; use another backup", directory);
    }
    const json_t *files = json_object_get(manifest, "files");
    for (size_t index = 0; index < json_array_size(files); index++) {
        if (!manifest_check_file(json_array_get(files, index), restoration->folder, NULL, error))
            return false;
    }
    return true;
}

static bool check_place(const struct restoration *restoration, struct error *error)
{
    const char *data_dir = data_dir_of(restoration);
    struct stat place;
    struct stat backup;
    if (socket_is_served(data_dir))
        return fail(error, ERROR_OPERATOR, "it is running; stop it first");
    if (stat(data_dir, &place) != 0)
        return state_check_directory(data_dir, error);
    if (stat(restoration->folder, &backup) == 0 && backup.st_dev == place.st_dev &&
        backup.st_ino == place.st_ino)
        return fail(error, ERROR_OPERATOR,
                    "its data_dir is the backup itself; copy the configuration file out of the "
                    "backup, and give it another data_dir");
    /* The node could not read what root had written. */
    return geteuid() == 0 && place.st_uid != 0
               ? fail(error, ERROR_OPERATOR,
                      "the data_dir %s belongs to another user; run as its owner", data_dir)
               : state_check_directory(data_dir, error);
}

/* A damaged state says nothing of its owner, and is what a restore is for. */
static bool lock_data_dir(struct restoration *restoration, struct error *error)
{
    const struct site *site = restoration->site;
    unsigned roles = 0;
    restoration->state = state_open(site->node->data_dir, error);
    if (restoration->state == NULL ||
        (state_damage(restoration->state) == NULL &&
         !topology_check_owner(restoration->state, site->config->cluster, site->node->name, &roles,
                               error)))
        return false;
    g_autoptr(GPtrArray) names = errand_queue_names(site, NULL);
    for (unsigned index = 0; index < names->len; index++) {
        g_autofree char *directory = site_queue_directory(site, names->pdata[index]);
        if (!folder_check_link(directory, error) || !folder_check_format(directory, error))
            return false;
    }
    return true;
}

/* The nearest folder that exists on the way to that one, for g_free. */
static char *find_disk(const char *data_dir, const char *path, dev_t *device)
{
    char *folder = g_canonicalize_filename(path, data_dir);
    struct stat facts = {0};
    while (stat(folder, &facts) != 0 && strcmp(folder, "/") != 0) {
        char *parent = g_path_get_dirname(folder);
        g_free(folder);
        folder = parent;
    }
    *device = facts.st_dev;
    return folder;
}

/* What the files that are replaced on that disk give back. */
static uint64_t count_freed(const struct restoration *restoration, dev_t device)
{
    g_autoptr(GPtrArray) names = errand_queue_names(restoration->site, NULL);
    uint64_t freed = 0;
    for (unsigned index = 0; index <= names->len; index++) {
        g_autofree char *directory =
            index < names->len ? site_queue_directory(restoration->site, names->pdata[index])
                               : g_build_filename(data_dir_of(restoration), BACKUP_STATE, NULL);
        g_autofree char *data = g_build_filename(directory, FOLDER_DATA_FILE, NULL);
        g_autofree char *next = g_build_filename(directory, FOLDER_NEXT_DATA_FILE, NULL);
        struct stat file;
        freed += stat(data, &file) == 0 && file.st_dev == device ? (uint64_t)file.st_size : 0;
        freed += stat(next, &file) == 0 && file.st_dev == device ? (uint64_t)file.st_size : 0;
    }
    return freed;
}

/* Queues that have been moved may be on any disks. */
static bool check_room(const struct restoration *restoration, struct error *error)
{
    g_auto(GStrv) environments = list_environments(restoration->manifest);
    for (char **path = environments; *path != NULL; path++) {
        dev_t device = 0;
        g_autofree char *folder = find_disk(data_dir_of(restoration), *path, &device);
        uint64_t needed = SPARE_ROOM;
        for (char **other = environments; *other != NULL; other++) {
            dev_t other_device = 0;
            g_free(find_disk(data_dir_of(restoration), *other, &other_device));
            const json_t *file = find_file(restoration->manifest, *other, FOLDER_DATA_FILE);
            needed += other_device == device ? member_count(file, "size") : 0;
        }
        struct statvfs disk;
        if (statvfs(folder, &disk) != 0)
            continue;
        uint64_t room = disk.f_bavail * disk.f_frsize + count_freed(restoration, device);
        g_autofree char *lack = room < needed ? size_rounded(needed - room) : NULL;
        if (lack != NULL)
            return fail(error, ERROR_OPERATOR,
                        "the disk of %s lacks %s for the backup; free some space there", folder,
                        lack);
    }
    return true;
}

/* After `switch-log`, the backup's restart state is of an engine that has no slot any more. */
static bool check_slot(const struct restoration *restoration, struct pg *pg, struct error *error)
{
    enum log_source log = log_source_parse(member_text(restoration->manifest, "log"));
    if (log == LOG_SOURCE_AUTO)
        return true;
    const struct log_plan own = site_plan_for(restoration->site, LOG_SOURCE_STREAM, pg);
    g_autofree char *family = log_plan_family(&own);
    g_autofree char *other = pg_value(
        pg, "SELECT slot_name FROM pg_replication_slots WHERE slot_name ~ $1 AND slot_type = $2",
        PG_ARGUMENTS(family, log == LOG_SOURCE_PGOUTPUT ? "physical" : "logical"), error);
    return other != NULL &&
           (other[0] == '\0' ||
            fail(error, ERROR_OPERATOR,
                 "%s was taken under the log source %s, and the slot %s has been switched since; "
                 "use a later backup, or start with an empty data_dir, which reloads the tables",
                 restoration->folder, log_source_name(log), other));
}

/* The configuration has the courses of every data_dir on this machine. A node that is set up does
 * not look in its database when it starts, so that is done here. */
static bool consult_database(struct restoration *restoration, struct error *error)
{
    const struct site *site = restoration->site;
    restoration->old_courses = json_object();
    restoration->courses = config_courses(site->config);
    if (manifest_file(restoration->manifest, COURSES_FILE) != NULL &&
        !courses_read(restoration->folder, site->config->cluster, restoration->old_courses, error))
        return false;
    courses_merge(restoration->courses, restoration->old_courses);
    if (!node_has_database(site->node))
        return true;
    struct error problem;
    g_autoptr(pg_handle) pg = pg_connect(&site->database, PG_MODE_SQL, "restore", &problem);
    if (pg == NULL ||
        !moves_read_courses(pg, site->config->cluster, restoration->courses, &problem))
        restoration->silence = problem;
    return restoration->silence.kind != ERROR_NONE || check_slot(restoration, pg, error);
}

struct restoration *restoration_open(struct config *config, const struct node_config *node,
                                     const char *folder, struct error *error)
{
    struct restoration *restoration = g_new0(struct restoration, 1);
    g_autofree char *lock = g_build_filename(node->data_dir, STATE_LOCK_FILE, NULL);
    g_autofree char *state = g_build_filename(node->data_dir, BACKUP_STATE, NULL);
    bool was_used = g_file_test(lock, G_FILE_TEST_EXISTS) || g_file_test(state, G_FILE_TEST_EXISTS);
    restoration->folder = g_strdup(folder);
    if ((restoration->site = site_open(config, node, SITE_UNOPENED, NULL, error)) != NULL &&
        (restoration->manifest = manifest_read(folder, error)) != NULL &&
        check_place(restoration, error) && check_backup(restoration, error) &&
        (!was_used || lock_data_dir(restoration, error)) && check_room(restoration, error) &&
        consult_database(restoration, error))
        return restoration;
    restoration_close(restoration);
    return NULL;
}

void restoration_close(void *item)
{
    struct restoration *restoration = item;
    state_close(restoration->state);
    site_close(restoration->site);
    json_decref(restoration->manifest);
    json_decref(restoration->old_courses);
    json_decref(restoration->courses);
    g_free(restoration->folder);
    g_free(restoration);
}

/* ---- The work ---- */

static bool fail_at(const char *path, int code, struct error *error)
{
    return fail(error, ERROR_OPERATOR, "cannot replace %s: %s; check its permissions and its disk",
                path, strerror(code));
}

/* The two files say what this copy of the node is among its mirrors, which it no longer is. */
static bool clear_data_dir(const struct restoration *restoration, struct error *error)
{
    static const char *const stale[] = {TENURE_FILE, ADOPTION_FILE};
    for (size_t index = 0; index < G_N_ELEMENTS(stale); index++) {
        g_autofree char *path = g_build_filename(data_dir_of(restoration), stale[index], NULL);
        if (unlink(path) != 0 && errno != ENOENT)
            return fail_at(path, errno, error);
    }
    if (!state_renew(restoration->state, error))
        return false;
    g_autofree char *parent = site_queue_directory(restoration->site, NULL);
    g_autoptr(GDir) queues = g_dir_open(parent, 0, NULL);
    for (const char *name = NULL; queues != NULL && (name = g_dir_read_name(queues)) != NULL;) {
        g_autofree char *directory = site_queue_directory(restoration->site, name);
        if (name[0] != '.' && !folder_delete(directory, error))
            return false;
    }
    int code = folder_flush(parent);
    return code == 0 || fail_at(parent, code, error);
}

static bool put_environment(const struct restoration *restoration, const char *path,
                            struct error *error)
{
    g_autofree char *origin = g_build_filename(restoration->folder, path, NULL);
    g_autofree char *format = copy_read_format(origin);
    g_autofree char *directory = g_build_filename(data_dir_of(restoration), path, NULL);
    g_autofree char *next = g_build_filename(directory, FOLDER_NEXT_DATA_FILE, NULL);
    g_autofree char *data = g_build_filename(directory, FOLDER_DATA_FILE, NULL);
    if (g_mkdir_with_parents(directory, 0700) != 0)
        return fail_at(directory, errno, error);
    if (!copy_write_format(directory, format, error) ||
        !manifest_check_file(find_file(restoration->manifest, path, FOLDER_DATA_FILE),
                             restoration->folder, next, error)) {
        unlink(next);
        return false;
    }
    int code = rename(next, data) == 0 ? folder_flush(directory) : errno;
    return code == 0 || fail_at(data, code, error);
}

bool restoration_perform(struct restoration *restoration, struct error *error)
{
    const char *data_dir = data_dir_of(restoration);
    const char *cluster = restoration->site->config->cluster;
    if ((restoration->state == NULL && !lock_data_dir(restoration, error)) ||
        !courses_read(data_dir, cluster, restoration->courses, error))
        return false;
    bool done = clear_data_dir(restoration, error) &&
                (json_object_size(restoration->courses) == 0 ||
                 courses_write(data_dir, cluster, restoration->courses, error));
    g_auto(GStrv) environments = list_environments(restoration->manifest);
    for (char **path = environments; done && *path != NULL; path++)
        done = put_environment(restoration, *path, error);
    return done || fail(error, error->kind, "%s, and then run `restore` again", error->text);
}
