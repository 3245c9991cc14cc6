/* queue list, show, verify, purge and move. */
#include <inttypes.h>

#include "ctl/config/values.h"
#include "ctl/errand/post.h"
#include "ctl/errand/transcript.h"
#include "ctl/monitor/grid.h"
#include "ctl/monitor/status.h"
#include "ctl/node/report.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "store/broker/journal.h"
#include "store/lmdb/folder.h"
#include "store/queue/files.h"

#define SETTLE_PATIENCE (2 * SECOND)
#define SETTLE_PAUSE (5 * MILLISECOND)

enum work {
    WORK_LIST,
    WORK_SHOW,
    WORK_VERIFY,
    WORK_PURGE,
    WORK_MOVE
};

/* What is only in memory yet would outlast a purge. On a full disk it stays so. */
static void await_durable(const struct errand *errand, const struct queue *queue)
{
    uint64_t end = queue_report(queue).position;
    uint64_t deadline = clock_now() + SETTLE_PATIENCE;
    while (queue_report(queue).durable_position < end && clock_now() < deadline &&
           halt_pause(errand->site->database.halt, SETTLE_PAUSE))
        continue;
}

static void show(const struct errand *errand, struct queue *queue, json_t *item)
{
    uint64_t after = errand->all ? 0 : queue_report(queue).released;
    json_t *transactions = json_array();
    struct error error;
    if (!transcript_read(queue, errand->after != 0 ? errand->after : after, errand->limit,
                         transactions, &error))
        json_object_set_new(item, "problem",
                            json_sprintf("queue %s: %s", member_text(item, "name"), error.text));
    json_object_set_new(item, "transactions", transactions);
}

struct tally {
    const struct halt *halt;
    uint64_t checked;
    json_t *damaged; /* The positions at which damaged messages end. */
};

static bool count_message(void *context, struct message *message)
{
    (void)message; /* Reading has checked it. */
    struct tally *found = context;
    found->checked++;
    return !halt_raised(found->halt);
}

static void count_damage(void *context, uint64_t through)
{
    json_array_append_new(((struct tally *)context)->damaged, report_position(through));
}

static void verify(const struct errand *errand, struct queue *queue, json_t *item)
{
    struct tally found = {errand->site->database.halt, 0, json_array()};
    uint64_t damages = queue_report(queue).damages;
    struct error error;
    queue_examine(queue);
    bool read = queue_browse(queue, 0, &(struct queue_visitor){count_message, count_damage, &found},
                             &error);
    bool sound =
        read && json_array_size(found.damaged) == 0 && queue_report(queue).damages == damages;
    json_object_update_new(item, json_pack("{sb sI so}", "sound", sound, "checked",
                                           (json_int_t)found.checked, "damaged", found.damaged));
    if (!sound && strcmp(member_text(item, "name"), JOURNAL_QUEUE) == 0)
        json_object_set_new(item, "problem",
                            json_string("the journal of its application queues is damaged, and "
                                        "messages may be lost; check the disk"));
    else if (!sound)
        json_object_set_new(
            item, "problem",
            json_sprintf("queue %s is damaged; nothing damaged is ever applied, and the node gets "
                         "what it needs again, but check the disk",
                         member_text(item, "name")));
}

static bool purge_running(const struct errand *errand, struct queue *queue, struct error *error)
{
    log_warning("ordered", health_subject(queue_health(queue)), "is purged, as ordered");
    await_durable(errand, queue);
    uint64_t ticket = queue_purge(queue);
    uint64_t deadline = clock_now() + 10 * SETTLE_PATIENCE;
    while (!queue_has_purged(queue, ticket)) {
        if (clock_now() >= deadline || !halt_pause(errand->site->database.halt, SETTLE_PAUSE))
            return fail(error, ERROR_OPERATOR,
                        "the purge is ordered, but not yet done; see `tailrace status`");
    }
    return true;
}

static bool is_same_folder(const char *one, const char *other)
{
    g_autofree char *real_one = realpath(one, NULL);
    g_autofree char *real_other = realpath(other, NULL);
    return real_one != NULL && g_strcmp0(real_one, real_other) == 0;
}

/* Its place is named in full, so that the queues of any nodes can share a disk. */
static bool move(const struct errand *errand, const char *name, struct queue *queue,
                 struct error *error)
{
    const struct site *site = errand->site;
    const char *folder = errand->words[1];
    if (!g_path_is_absolute(folder) || !g_file_test(folder, G_FILE_TEST_IS_DIR))
        return fail(error, ERROR_OPERATOR,
                    "there is no folder %s on its machine; mount that disk and make the folder, "
                    "and give its whole path",
                    folder);
    g_autofree char *home = site_queue_directory(site, NULL);
    g_autofree char *label = g_strjoin(".", site->config->cluster, site->node->name, name, NULL);
    g_autofree char *place =
        is_same_folder(folder, site->node->data_dir) || is_same_folder(folder, home)
            ? NULL
            : g_build_filename(folder, label, NULL);
    if (!queue_move(queue, place, site->database.halt, error))
        return fail_within(error, "cannot move queue %s", name);
    if (errand->node != NULL)
        log_info("ordered", health_subject(queue_health(queue)), "is now in %s, as ordered",
                 place != NULL ? place : "the data_dir");
    return true;
}

static bool examine(const struct errand *errand, const char *name, struct queue *queue,
                    struct error *error)
{
    if (errand->kind->variant == WORK_MOVE && !move(errand, name, queue, error))
        return false;
    g_autofree char *directory = site_queue_directory(errand->site, name);
    g_autofree char *place = folder_place(directory);
    json_t *item =
        json_pack("{so so sb}", "name", report_text(name), "folder",
                  report_text(place != NULL ? place : directory), "moved", place != NULL);
    json_object_update_new(item, report_queue(queue));
    if (errand->kind->variant == WORK_SHOW)
        show(errand, queue, item);
    else if (errand->kind->variant == WORK_VERIFY)
        verify(errand, queue, item);
    errand_add(errand, item);
    return true;
}

static bool visit_queue(const struct errand *errand, const char *name, const GPtrArray *dials,
                        struct error *error)
{
    bool purges = errand->kind->variant == WORK_PURGE && errand->confirmed;
    struct queue *queue =
        errand->node != NULL ? g_hash_table_lookup(node_host(errand->node)->queues, name) : NULL;
    if (queue != NULL)
        return examine(errand, name, queue, error) &&
               (!purges || purge_running(errand, queue, error));
    g_autofree char *directory = site_queue_directory(errand->site, name);
    queue = queue_open(&(struct queue_options){.directory = directory, .subject = name}, error);
    if (queue == NULL)
        return false;
    host_tune_queue(dials, queue);
    bool examined = examine(errand, name, queue, error);
    queue_close(queue);
    return examined && (!purges || folder_delete(directory, error));
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* The folders count, so that the queue of a subscription that is gone can be found and purged. So
 * do a running node's own, whose files somebody may just have deleted, and links, whose disks may
 * be away. A hidden entry is a move's spare. */
GPtrArray *errand_queue_names(const struct site *site, struct node *node)
{
    g_autofree char *parent = site_queue_directory(site, NULL);
    g_autoptr(GDir) folders = g_dir_open(parent, 0, NULL);
    GHashTable *open = node != NULL ? node_host(node)->queues : NULL;
    g_autoptr(GList) open_names = open != NULL ? g_hash_table_get_keys(open) : NULL;
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    for (const GList *link = open_names; link != NULL; link = link->next)
        g_ptr_array_add(names, g_strdup(link->data));
    for (const char *name = NULL; folders != NULL && (name = g_dir_read_name(folders)) != NULL;) {
        g_autofree char *directory = g_build_filename(parent, name, NULL);
        g_autofree char *file = g_build_filename(directory, FOLDER_DATA_FILE, NULL);
        if (name[0] != '.' && (open == NULL || !g_hash_table_contains(open, name)) &&
            (g_file_test(file, G_FILE_TEST_EXISTS) || folder_is_link(directory)))
            g_ptr_array_add(names, g_strdup(name));
    }
    g_ptr_array_sort(names, compare_names);
    return names;
}

static bool is_meant(const struct errand *errand, const char *name)
{
    if (strcmp(name, JOURNAL_QUEUE) == 0 && errand->kind->variant == WORK_SHOW)
        return false;
    return errand->words[0][0] == '\0' || g_ascii_strcasecmp(errand->words[0], name) == 0;
}

static bool check_name(const struct errand *errand, const struct config *config,
                       struct error *error)
{
    enum work work = errand->kind->variant;
    const char *name = errand->words[0];
    if (work == WORK_SHOW && g_ascii_strcasecmp(name, JOURNAL_QUEUE) == 0)
        return fail(error, ERROR_USAGE,
                    "to see applications' messages, run: tailrace queue browse NAME");
    if (work == WORK_LIST || work == WORK_PURGE || rules_find_queue(&config->broker, name) == NULL)
        return true;
    if (work == WORK_SHOW)
        return fail(error, ERROR_USAGE, "to see its messages, run: tailrace queue browse %s", name);
    return fail(error, ERROR_USAGE,
                "a node keeps all applications' messages in one file; name " JOURNAL_QUEUE
                " in place of %s",
                name);
}

static bool visit_queues(const struct errand *errand, struct error *error)
{
    enum work work = errand->kind->variant;
    if (work == WORK_PURGE && errand->node != NULL && node_host(errand->node)->post != NULL &&
        g_ascii_strcasecmp(errand->words[0], JOURNAL_QUEUE) == 0)
        return fail(error, ERROR_OPERATOR,
                    "its journal is in use; purge one application queue, or stop the node first");
    g_autoptr(GPtrArray) names = errand_queue_names(errand->site, errand->node);
    g_autoptr(GPtrArray) dials = errand_dials(errand, error);
    bool visited = dials != NULL;
    for (unsigned index = 0; visited && index < names->len; index++) {
        if (is_meant(errand, names->pdata[index]))
            visited = visit_queue(errand, names->pdata[index], dials, error);
    }
    return visited && ((work != WORK_LIST && work != WORK_PURGE) ||
                       errand_visit_application_queues(errand, work == WORK_PURGE, error));
}

static void render_place(const json_t *item, GString *text)
{
    g_string_append_printf(text, "Queue %s of node %s is in %s.\n", member_text(item, "name"),
                           member_text(item, "node"), member_text(item, "folder"));
}

static void render_move(const json_t *items, GString *text)
{
    for (size_t index = 0; index < json_array_size(items); index++)
        render_place(json_array_get(items, index), text);
}

static void render_list(const json_t *items, GString *text)
{
    struct grid grid = grid_new("NODE|QUEUE|MESSAGES|WAITING|RETAINED|FILE|LIMIT|AFTER|THROUGH");
    for (size_t index = 0; index < json_array_size(items); index++) {
        const json_t *item = json_array_get(items, index);
        if (json_object_get(item, "state") != NULL)
            continue;
        g_autofree char *limit = size_text(member_count(item, "limit"));
        grid_add_member(&grid, item, "node");
        grid_add_member(&grid, item, "name");
        grid_add(&grid, g_strdup_printf("%" PRIu64, member_count(item, "messages")));
        grid_add_size(&grid, json_object_get(item, "bytes"));
        grid_add_size(&grid, json_object_get(item, "retained_bytes"));
        grid_add_size(&grid, json_object_get(item, "file_bytes"));
        grid_add(&grid, g_strconcat(limit, member_flag(item, "full") ? " (full)" : "", NULL));
        grid_add_member(&grid, item, "start");
        grid_add_member(&grid, item, "position");
    }
    grid_finish(&grid, text);
    for (size_t index = 0; index < json_array_size(items); index++) {
        if (member_flag(json_array_get(items, index), "moved"))
            render_place(json_array_get(items, index), text);
    }
    status_render_queues(items, true, text);
}

static void render_show(const json_t *items, GString *text)
{
    for (size_t index = 0; index < json_array_size(items); index++) {
        const json_t *item = json_array_get(items, index);
        const json_t *transactions = json_object_get(item, "transactions");
        const json_t *last = json_array_get(transactions, json_array_size(transactions) - 1);
        g_string_append_printf(text, "%sQueue %s of node %s%s\n", index > 0 ? "\n" : "",
                               member_text(item, "name"), member_text(item, "node"),
                               last != NULL || json_object_get(item, "problem") != NULL
                                   ? ":"
                                   : " has no changes to show.");
        transcript_render(transactions, text);
        if (last != NULL && member_position(last, "position") < member_position(item, "position"))
            g_string_append_printf(text, "--after %s shows what follows.\n",
                                   member_text(last, "position"));
    }
}

static void render_verify(const json_t *items, GString *text)
{
    struct grid grid = grid_new("NODE|QUEUE|SOUND MESSAGES|RESULT");
    for (size_t index = 0; index < json_array_size(items); index++) {
        const json_t *item = json_array_get(items, index);
        const json_t *damaged = json_object_get(item, "damaged");
        grid_add_member(&grid, item, "node");
        grid_add_member(&grid, item, "name");
        grid_add(&grid, g_strdup_printf("%" PRIu64, member_count(item, "checked")));
        if (json_array_size(damaged) > 0)
            grid_add(&grid, g_strdup_printf("DAMAGED in %zu place%s, first before %s",
                                            json_array_size(damaged),
                                            json_array_size(damaged) == 1 ? "" : "s",
                                            json_string_value(json_array_get(damaged, 0))));
        else
            grid_add(&grid, g_strdup(member_flag(item, "sound") ? "sound" : "DAMAGED as a whole"));
    }
    grid_finish(&grid, text);
}

static const char *purge_consequence(const char *name)
{
    if (strcmp(name, JOURNAL_QUEUE) == 0)
        return "Every message of its application queues is lost for good.";
    return strcmp(name, SITE_SEND_QUEUE) == 0
               ? "What a target still needs is captured again if the source has that WAL, and "
                 "otherwise its tables are reloaded."
               : "What the target still needs is sent again.";
}

static void render_purge(const json_t *items, GString *text)
{
    for (size_t index = 0; index < json_array_size(items); index++) {
        const json_t *item = json_array_get(items, index);
        g_autofree char *waiting = size_rounded(member_count(item, "bytes"));
        g_autofree char *retained = size_rounded(member_count(item, "retained_bytes"));
        const char *name = member_text(item, "name");
        g_string_append_printf(text, "  %s of node %s: ", name, member_text(item, "node"));
        if (json_object_get(item, "state") != NULL)
            g_string_append_printf(text, "%" PRIu64 " messages, which are lost for good.\n",
                                   member_count(item, "purged"));
        else
            g_string_append_printf(text, "%s waiting, %s retained. %s\n", waiting, retained,
                                   purge_consequence(name));
    }
}

#define QUEUE_ERRAND(word, work, least, renderer)                                                \
    .command = "queue", .verb = (word), .list = "queues", .least_words = (least),                \
    .most_words = MAX((least), 1), .roles = ANY_ROLE, .need = NEEDS_DATA_DIR, .variant = (work), \
    .empty = "there is no such queue; `tailrace queue list` names them", .needs_items = true,    \
    .check = check_name, .perform = visit_queues, .render = (renderer)

const struct errand_kind queue_errands[] = {
    {QUEUE_ERRAND("list", WORK_LIST, 0, render_list)},
    {QUEUE_ERRAND("show", WORK_SHOW, 0, render_show)},
    {QUEUE_ERRAND("verify", WORK_VERIFY, 0, render_verify)},
    {QUEUE_ERRAND("purge", WORK_PURGE, 1, render_purge),
     .plan = "Tailrace will empty:", .done = "Emptied:"},
    {QUEUE_ERRAND("move", WORK_MOVE, 2, render_move), .takes_folder = true},
    {0},
};
