/* `backup` and `restore`. A backup has a folder for each node, named after it. */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/backup/backup.h"
#include "ctl/backup/outlook.h"
#include "ctl/cli/plan.h"
#include "ctl/cli/scope.h"
#include "ctl/config/values.h"
#include "ctl/node/report.h"
#include "ctl/socket/socket.h"
#include "dataplane/base/log.h"
#include "store/state/state.h"

/* The whole path, for g_free. */
static char *read_folder(const struct invocation *invocation, struct error *error)
{
    const char *folder = invocation->argument;
    g_autofree char *whole = folder != NULL ? g_canonicalize_filename(folder, NULL) : NULL;
    if (whole != NULL && folder[0] != '\0' && g_utf8_validate(whole, -1, NULL) &&
        strchr(whole, '\n') == NULL)
        return g_steal_pointer(&whole);
    fail(error, ERROR_USAGE,
         "name a folder, in UTF-8 and on one line; the usage is: tailrace %s %s",
         invocation->command->name, invocation->command->usage);
    return NULL;
}

static json_t *summarize(const json_t *manifest, const char *folder)
{
    return json_pack("{sO ss sO sO sI}", "node", json_object_get(manifest, "node"), "folder",
                     folder, "time", json_object_get(manifest, "time"), "queues",
                     json_object_get(manifest, "queues"), "bytes",
                     (json_int_t)manifest_size(manifest));
}

/* ---- backup ---- */

bool serve_backup(struct node *node, const struct invocation *invocation, int client,
                  struct outcome *outcome)
{
    const struct site *site = node_site(node);
    struct error *error = &outcome->error;
    g_autofree char *parent = read_folder(invocation, error);
    if (parent == NULL)
        return false;
    if (!g_path_is_absolute(invocation->argument))
        return fail(error, ERROR_USAGE, "give the folder's whole path");
    if (invocation->node != NULL && g_ascii_strcasecmp(invocation->node, site->node->name) != 0)
        return fail(error, ERROR_USAGE,
                    "the data_dir %s is in use by node %s, which backs up only itself; name that "
                    "one with -n",
                    site->node->data_dir, site->node->name);
    g_autofree char *folder = g_build_filename(parent, site->node->name, NULL);
    json_auto_t *manifest =
        backup_take(site, node, folder, (struct copy_interest){site->database.halt, client}, error);
    if (manifest == NULL)
        return false;
    log_info("ordered", site->node->name, "is backed up in %s, as ordered", folder);
    json_object_set_new(outcome->report, "backups", json_pack("[o]", summarize(manifest, folder)));
    return true;
}

static GPtrArray *list_present(const struct scope *scope, struct error *error)
{
    g_autoptr(GPtrArray) nodes = g_ptr_array_new();
    for (unsigned index = 0; index < scope->nodes->len; index++) {
        struct node_config *node = scope->nodes->pdata[index];
        g_autofree char *lock = g_build_filename(node->data_dir, STATE_LOCK_FILE, NULL);
        if (access(lock, F_OK) == 0) {
            g_ptr_array_add(nodes, node);
        } else if (errno == EACCES) {
            fail(error, ERROR_OPERATOR, "cannot look into the data_dir %s; run as its owner",
                 node->data_dir);
            return NULL;
        }
    }
    if (nodes->len > 0)
        return g_steal_pointer(&nodes);
    fail(error, ERROR_OPERATOR, "%s has a data_dir on this machine; run `backup` on the node's own",
         scope->whole ? "no node" : "no node of that name");
    return NULL;
}

/* A running node writes its own, and is seldom root. */
static bool make_folder_for(const struct node_config *node, const char *folder, struct error *error)
{
    bool is_new = access(folder, F_OK) != 0;
    struct stat owner;
    return backup_make_folder(folder, error) &&
           (!is_new || geteuid() != 0 || stat(node->data_dir, &owner) != 0 ||
            chown(folder, owner.st_uid, owner.st_gid) == 0 ||
            fail(error, ERROR_OPERATOR, "cannot give %s to the node's user: %s; run as that user",
                 folder, strerror(errno)));
}

/* All are made first, so that a backup that is killed between two nodes shows it. */
static bool make_folders(const GPtrArray *nodes, const char *parent, struct error *error)
{
    bool made = make_folder_for(nodes->pdata[0], parent, error);
    for (unsigned index = 0; made && index < nodes->len; index++) {
        const struct node_config *node = nodes->pdata[index];
        g_autofree char *folder = g_build_filename(parent, node->name, NULL);
        made = make_folder_for(node, folder, error);
    }
    return made;
}

static json_t *ask_running(const struct node_config *node, const char *parent, const char *folder,
                           struct error *error)
{
    g_autofree char *quoted = g_shell_quote(parent);
    g_autofree char *line = g_strdup_printf("backup --node=%s %s", node->name, quoted);
    json_auto_t *answer = socket_request(node->data_dir, line, NEVER, error);
    if (answer == NULL || !scope_take_verdict(answer, error))
        return NULL;
    json_t *manifest = manifest_read(folder, error);
    if (manifest == NULL)
        fail(error, ERROR_OPERATOR,
             "it has written its backup, but %s is another folder for it than for this command, as "
             "/tmp is under systemd; choose one that both see",
             folder);
    return manifest;
}

static json_t *take_stopped(struct config *config, const struct node_config *node,
                            const char *folder, struct error *error)
{
    struct site *site = site_open(config, node, SITE_EXISTING, NULL, error);
    if (site == NULL)
        return NULL;
    json_t *manifest = NULL;
    if (site->database.state != NULL)
        manifest = backup_take(site, NULL, folder, (struct copy_interest){NULL, -1}, error);
    else
        fail(error, ERROR_OPERATOR, "its data_dir has just been deleted");
    site_close(site);
    return manifest;
}

bool run_backup(const struct invocation *invocation, struct outcome *outcome)
{
    struct error *error = &outcome->error;
    g_autofree char *parent = read_folder(invocation, error);
    if (parent == NULL)
        return false;
    g_auto(scope_handle) scope;
    g_autoptr(GPtrArray) nodes =
        scope_load(invocation, &scope, error) ? list_present(&scope, error) : NULL;
    if (nodes == NULL || !make_folders(nodes, parent, error))
        return false;
    json_t *backups = json_array();
    json_object_set_new(outcome->report, "backups", backups);
    for (unsigned index = 0; index < nodes->len; index++) {
        const struct node_config *node = nodes->pdata[index];
        g_autofree char *folder = g_build_filename(parent, node->name, NULL);
        json_auto_t *manifest = socket_is_served(node->data_dir)
                                    ? ask_running(node, parent, folder, error)
                                    : take_stopped(scope.config, node, folder, error);
        if (manifest == NULL)
            return fail_within(error, "the backup in %s is not whole: node %s", parent, node->name);
        g_autofree char *size = size_rounded(manifest_size(manifest));
        g_string_append_printf(outcome->text, "Node %s is backed up in %s (%s).\n", node->name,
                               folder, size);
        json_array_append_new(backups, summarize(manifest, folder));
    }
    return true;
}

/* ---- restore ---- */

static bool open_restorations(const struct scope *scope, const char *parent,
                              GPtrArray *restorations, struct error *error)
{
    if (access(parent, R_OK | X_OK) != 0)
        return fail(error, ERROR_OPERATOR,
                    "cannot read %s: %s; name the folder that `backup` was given, and run as its "
                    "owner",
                    parent, strerror(errno));
    for (unsigned index = 0; index < scope->nodes->len; index++) {
        const struct node_config *node = scope->nodes->pdata[index];
        g_autofree char *folder = g_build_filename(parent, node->name, NULL);
        if (!g_file_test(folder, G_FILE_TEST_IS_DIR))
            continue;
        struct restoration *restoration = restoration_open(scope->config, node, folder, error);
        if (restoration == NULL)
            return fail_within(error, "nothing was restored: node %s", node->name);
        g_ptr_array_add(restorations, restoration);
    }
    const struct node_config *first = scope->nodes->pdata[0];
    return restorations->len > 0 ||
           fail(error, ERROR_OPERATOR,
                "%s has no backup of %s%s; name the folder that `backup` was given, which has one "
                "for each node",
                parent, scope->whole ? "any node in " : "node ",
                scope->whole ? scope->config->path : first->name);
}

static void show_plan(const json_t *summary)
{
    const json_t *sentences = json_object_get(summary, "outlook");
    g_autofree char *size = size_rounded(member_count(summary, "bytes"));
    fprintf(stderr, "Tailrace will restore node %s from its backup of %s (%s):\n",
            member_text(summary, "node"), member_text(summary, "time"), size);
    for (size_t index = 0; index < json_array_size(sentences); index++)
        fprintf(stderr, "  - %s\n", json_string_value(json_array_get(sentences, index)));
}

bool run_restore(const struct invocation *invocation, struct outcome *outcome)
{
    struct error *error = &outcome->error;
    g_autofree char *parent = read_folder(invocation, error);
    if (parent == NULL)
        return false;
    g_auto(scope_handle) scope;
    g_autoptr(GPtrArray) restorations = g_ptr_array_new_with_free_func(restoration_close);
    if (!scope_load(invocation, &scope, error) ||
        !open_restorations(&scope, parent, restorations, error))
        return false;
    json_t *backups = json_array();
    json_object_set_new(outcome->report, "backups", backups);
    for (unsigned index = 0; index < restorations->len; index++) {
        const struct restoration *restoration = restorations->pdata[index];
        json_t *summary = summarize(restoration->manifest, restoration->folder);
        json_object_set_new(summary, "outlook", outlook_of_restoration(restoration));
        json_array_append_new(backups, summary);
        show_plan(summary);
    }
    if (!invocation->yes && !plan_ask(NULL, error))
        return false;
    for (unsigned index = 0; index < restorations->len; index++) {
        struct restoration *restoration = restorations->pdata[index];
        const char *name = restoration->site->node->name;
        if (!restoration_perform(restoration, error))
            return fail_within(error, "node %s", name);
        g_string_append_printf(
            outcome->text, "Node %s is restored; start it with `tailrace run %s`.\n", name, name);
    }
    return true;
}
