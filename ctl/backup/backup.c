/* The parts are copied one after another, in the order in which they may lag each other after a
 * kill. Capture's checkpoint is never ahead of the send queue, so the state comes first. A course
 * outranks all else, so the courses come last. */
#include "ctl/backup/backup.h"

#include <errno.h>
#include <unistd.h>

#include "ctl/config/files.h"
#include "ctl/errand/errand.h"
#include "ctl/node/report.h"
#include "store/lmdb/folder.h"
#include "store/queue/files.h"
#include "store/state/state.h"

struct taking {
    const struct site *site;
    struct node *node;
    const char *folder;
    struct copy_interest interest;
    json_t *manifest;
};

bool backup_make_folder(const char *folder, struct error *error)
{
    if (g_mkdir_with_parents(folder, 0700) != 0 || access(folder, R_OK | W_OK | X_OK) != 0)
        return fail(error, ERROR_OPERATOR,
                    "cannot write to %s: %s; choose a folder that the node's user may write to "
                    "(under systemd, one in its ReadWritePaths)",
                    folder, strerror(errno));
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    return (entries != NULL && g_dir_read_name(entries) == NULL) ||
           fail(error, ERROR_OPERATOR, "%s is not empty; name a new folder", folder);
}

static bool list_environment(const struct taking *taking, const char *path, struct error *error)
{
    g_autofree char *format = g_build_filename(path, FOLDER_FORMAT_FILE, NULL);
    g_autofree char *data = g_build_filename(path, FOLDER_DATA_FILE, NULL);
    return manifest_add(taking->manifest, taking->folder, format, taking->interest, error) &&
           manifest_add(taking->manifest, taking->folder, data, taking->interest, error);
}

/* By the time of a restore, a target may have followed a later stream of this node's. It must then
 * meet this one as it would a new one, which goes on from the target's own position, and never
 * from one that was ordered long ago. */
static bool age_stream(struct state *state, struct error *error)
{
    struct stream stream;
    if (!topology_stream(state, &stream, error))
        return false;
    stream.start = 0;
    if (stream.beginning == BEGINNING_AT_POSITION ||
        stream.beginning == BEGINNING_AT_POSITION_AFTER_FORK)
        stream.beginning = BEGINNING_SPENT;
    return topology_set_stream(state, &stream, error);
}

/* Takes out of the copy what is true only for now. Without its MARK_KNOWN, a target takes a later
 * pause or delay back from its database, instead of overwriting it there. */
static bool age_state(const struct taking *taking, struct error *error)
{
    static const char *const forgotten[] = {MARK_KNOWN, NULL};
    const struct site *site = taking->site;
    struct state *copy = state_open(taking->folder, error);
    unsigned roles = 0;
    bool aged =
        copy != NULL && state_delete_all(copy, forgotten, error) &&
        topology_check_owner(copy, site->config->cluster, site->node->name, &roles, error) &&
        ((roles & ROLE_SOURCE) == 0 || age_stream(copy, error));
    state_close(copy);
    g_autofree char *lock = g_build_filename(taking->folder, STATE_LOCK_FILE, NULL);
    g_autofree char *readers =
        g_build_filename(taking->folder, BACKUP_STATE, FOLDER_LOCK_FILE, NULL);
    unlink(lock);
    unlink(readers);
    return aged;
}

static bool take_state(const struct taking *taking, struct error *error)
{
    g_autofree char *directory = g_build_filename(taking->folder, BACKUP_STATE, NULL);
    return copy_to_folder(state_environment(taking->site->database.state), directory,
                          taking->interest, error) &&
           age_state(taking, error) && list_environment(taking, BACKUP_STATE, error);
}

static bool take_queue(const struct taking *taking, const char *name, struct error *error)
{
    g_autofree char *directory = site_queue_directory(taking->site, name);
    g_autofree char *path = g_build_filename(QUEUES_FOLDER, name, NULL);
    g_autofree char *destination = g_build_filename(taking->folder, path, NULL);
    struct queue *running =
        taking->node != NULL ? g_hash_table_lookup(node_host(taking->node)->queues, name) : NULL;
    struct queue *queue =
        running != NULL
            ? running
            : queue_open(&(struct queue_options){.directory = directory, .subject = name}, error);
    bool copied = queue != NULL && queue_copy(queue, destination, taking->interest, error);
    if (running == NULL)
        queue_close(queue);
    if (!copied)
        return fail_within(error, "cannot copy queue %s", name);
    g_autofree char *place = folder_place(directory);
    json_array_append_new(json_object_get(taking->manifest, "queues"),
                          json_pack("{so so*}", "name", report_text(name), "place",
                                    place != NULL ? report_text(place) : NULL));
    return list_environment(taking, path, error);
}

static bool take_queues(const struct taking *taking, struct error *error)
{
    g_autoptr(GPtrArray) names = errand_queue_names(taking->site, taking->node);
    for (unsigned index = 0; index < names->len; index++) {
        if (!take_queue(taking, names->pdata[index], error))
            return false;
    }
    return true;
}

static bool take_config(const struct taking *taking, struct error *error)
{
    g_autofree char *path = g_build_filename(taking->folder, BACKUP_CONFIG_FILE, NULL);
    g_autofree char *text = NULL;
    g_autoptr(GError) problem = NULL;
    if (!g_file_get_contents(taking->site->config->path, &text, NULL, &problem))
        return fail(error, ERROR_OPERATOR, "%s; put the configuration file back", problem->message);
    return write_private_file(path, text, error) &&
           manifest_add(taking->manifest, taking->folder, BACKUP_CONFIG_FILE, taking->interest,
                        error);
}

static bool take_courses(const struct taking *taking, struct error *error)
{
    const char *cluster = taking->site->config->cluster;
    json_auto_t *courses = json_object();
    return courses_read(taking->site->node->data_dir, cluster, courses, error) &&
           (json_object_size(courses) == 0 ||
            (courses_write(taking->folder, cluster, courses, error) &&
             manifest_add(taking->manifest, taking->folder, COURSES_FILE, taking->interest,
                          error)));
}

json_t *backup_take(const struct site *site, struct node *node, const char *folder,
                    struct copy_interest interest, struct error *error)
{
    json_auto_t *manifest = manifest_new(site->config->cluster, site->node->name);
    if (site->has_chosen)
        json_object_set_new(manifest, "log", json_string(log_source_name(site->plan.source)));
    const struct taking taking = {site, node, folder, interest, manifest};
    bool taken = backup_make_folder(folder, error) && take_state(&taking, error) &&
                 take_config(&taking, error) && take_queues(&taking, error) &&
                 take_courses(&taking, error) && manifest_write(manifest, folder, error);
    return taken ? json_incref(manifest) : NULL;
}
