#include "ctl/setup/removal.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "apply/ddl/sequences.h"
#include "capture/changeover.h"
#include "capture/snapshot/identity.h"
#include "capture/standby/twins.h"
#include "ctl/config/courses.h"
#include "ctl/ha/etcd.h"
#include "ctl/ha/standby.h"
#include "ctl/node/post/post.h"
#include "ctl/node/report.h"
#include "ctl/setup/choice.h"
#include "ctl/setup/wal_limit.h"
#include "ctl/socket/socket.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/client/unix_socket.h"
#include "store/control/fence.h"
#include "store/control/foreign_keys.h"
#include "store/control/moves.h"
#include "store/control/schema.h"
#include "store/lmdb/folder.h"
#include "store/mirror/adoption.h"
#include "store/mirror/tenure.h"
#include "store/queue/queue.h"

/* A logical slot stays in use for a moment after its reader has gone. */
#define SLOT_PATIENCE (5 * SECOND)
#define SLOT_PAUSE (50 * MILLISECOND)

/* With no data_dir here, or with mirrors, there is no lock to prove that the node is stopped. */
static bool check_stopped(struct inspected_site *at, struct error *error)
{
    g_autofree char *running = pg_value(
        at->pg,
        "SELECT true FROM pg_stat_activity WHERE datname = current_database()"
        " AND pid <> pg_backend_pid() AND starts_with(application_name, 'tailrace ' || $1 || ' ')",
        PG_ARGUMENTS(at->site->node->name), error);
    if (running != NULL && running[0] != '\0')
        return fail(error, ERROR_OPERATOR, "the node is still running somewhere; stop it first");
    return running != NULL;
}

static bool plan_slot(struct inspection *plan, struct inspected_site *at, struct error *error)
{
    const struct log_plan own = site_plan_for(at->site, LOG_SOURCE_FILES, at->pg);
    const struct log_plan spare = changeover_spare_plan(&own);
    g_autofree char *family =
        log_plan_family(at->site->plan.slot_supplied ? &own : &at->site->plan);
    g_autoptr(PGresult) slots =
        pg_query(at->pg,
                 "SELECT slot_name, format('SELECT pg_drop_replication_slot(%L);', slot_name)"
                 " FROM pg_replication_slots WHERE slot_name ~ $1 OR slot_name = $2",
                 PG_ARGUMENTS(family, spare.slot), error);
    for (int row = 0; row < PQntuples(slots); row++)
        inspection_add(plan, FINDING_CHANGE, at, "drop the replication slot %s",
                       PQgetvalue(slots, row, 0))
            ->sql = g_strdup(PQgetvalue(slots, row, 1));
    return slots != NULL;
}

/* Before the identities are restored: a published table that lacks one refuses updates. */
static bool plan_publication(struct inspection *plan, struct inspected_site *at,
                             struct error *error)
{
    if (at->site->plan.publication_supplied)
        return true;
    g_autofree char *sql = pg_value(
        at->pg,
        "SELECT format('DROP PUBLICATION %I;', pubname) FROM pg_publication WHERE pubname = $1",
        PG_ARGUMENTS(at->site->plan.publication), error);
    if (sql != NULL && sql[0] != '\0')
        inspection_add(plan, FINDING_CHANGE, at, "drop the publication %s",
                       at->site->plan.publication)
            ->sql = g_strdup(sql);
    return sql != NULL;
}

/* The target may be about to take the place of a source that is lost. */
static bool plan_sequences(struct inspection *plan, struct inspected_site *at, struct error *error)
{
    g_autofree char *sql = sequences_passing(at->pg, at->site->config->cluster, error);
    if (sql != NULL && sql[0] != '\0')
        inspection_add(plan, FINDING_CHANGE, at, "move sequences past the rows that use them")
            ->sql = g_strdup(sql);
    return sql != NULL;
}

static bool plan_fences(struct inspection *plan, struct inspected_site *at, struct error *error)
{
    unsigned count = 0;
    if (!fence_count(at->pg, &(struct progress_key){at->site->config->cluster, NULL}, &count,
                     error))
        return false;
    if (count > 0)
        inspection_add(plan, FINDING_CHANGE, at,
                       "take away the fence, so that its tables take writes again");
    return true;
}

/* A source has one if it has ever taken part in a move. */
static bool plan_control_schema(struct inspection *plan, struct inspected_site *at,
                                struct error *error)
{
    unsigned roles = config_roles(at->site->config, at->site->node) | at->site->approved;
    char *sql = NULL;
    bool whole = false;
    json_auto_t *courses = config_courses(at->site->config);
    struct error not_ours;
    moves_read_courses(at->pg, at->site->config->cluster, courses, &not_ours);
    if (((roles & ROLE_TARGET) != 0 || json_object_size(courses) > 0) &&
        !control_schema_removal(at->pg, at->site->config->cluster, &sql, &whole, error))
        return false;
    g_autofree char *keys =
        sql != NULL ? foreign_keys_restoration(at->pg, at->site->config->cluster, error) : NULL;
    if (sql != NULL && (keys == NULL || !plan_sequences(plan, at, error))) {
        g_free(sql);
        return false;
    }
    if (keys != NULL && keys[0] != '\0')
        inspection_add(plan, FINDING_CHANGE, at,
                       "restore the foreign keys that were set aside for your load, as NOT VALID")
            ->sql = g_steal_pointer(&keys);
    if (sql != NULL)
        inspection_add(plan, FINDING_CHANGE, at, "%s",
                       whole ? "drop the schema tailrace, with its progress and exceptions"
                             : "delete this cluster's rows from the schema tailrace")
            ->sql = sql;
    return true;
}

static bool plan_identities(struct inspection *plan, struct inspected_site *at, struct error *error)
{
    struct state *state = at->site->database.state;
    g_autoptr(GPtrArray) ours = identity_undo_sql(at->pg, state, true, error);
    g_autoptr(GPtrArray) theirs =
        ours != NULL ? identity_undo_sql(at->pg, state, false, error) : NULL;
    if (theirs == NULL)
        return false;
    for (unsigned index = 0; index < ours->len; index++) {
        const char *sql = ours->pdata[index];
        inspection_add(plan, FINDING_CHANGE, at, "run %s", sql)->sql = g_strdup(sql);
    }
    for (unsigned index = 0; index < theirs->len; index++)
        inspection_add(plan, FINDING_WARNING, at,
                       "only a table's owner can restore its replica identity, so afterwards have "
                       "them run %s",
                       (const char *)theirs->pdata[index]);
    return true;
}

static void warn_of_messages(struct inspection *plan, const struct inspected_site *at)
{
    struct error ignored;
    json_auto_t *queues = post_survey(at->site, &ignored);
    for (size_t index = 0; index < json_array_size(queues); index++) {
        const json_t *queue = json_array_get(queues, index);
        uint64_t count = member_count(queue, "waiting") + member_count(queue, "outbound");
        if (count > 0)
            inspection_add(plan, FINDING_WARNING, at,
                           "its messages of queue %s will be lost: %" PRIu64,
                           member_text(queue, "name"), count);
    }
}

static void plan_files(struct inspection *plan, const struct inspected_site *at)
{
    if (at->site->database.state == NULL)
        return;
    warn_of_messages(plan, at);
    inspection_add(
        plan, FINDING_CHANGE, at,
        "delete the queues and the restart state in %s, with any changes not yet applied",
        at->site->node->data_dir);
}

static bool plan_data_dir(struct inspection *plan, struct inspected_site *at, struct error *error)
{
    const char *data_dir = at->site->node->data_dir;
    struct state *state = at->site->database.state;
    if (state == NULL) {
        if (inspection_count(plan, FINDING_CHANGE) > 0)
            inspection_add(plan, FINDING_WARNING, at,
                           "its data_dir %s is not on this machine; if it has one elsewhere, run "
                           "`tailrace -n %s remove` there too",
                           data_dir, at->site->node->name);
        return check_stopped(at, error);
    }
    if ((node_has_mirrors(at->site->node) && !check_stopped(at, error)) ||
        !plan_identities(plan, at, error) || !wal_limit_plan_removal(plan, at, error))
        return false;
    if (node_has_mirrors(at->site->node))
        inspection_add(plan, FINDING_WARNING, at,
                       "each of its instances has a data_dir; run `tailrace -n NAME remove` for "
                       "the others too");
    plan_files(plan, at);
    return true;
}

struct inspection *removal_plan(const GPtrArray *sites)
{
    struct inspection *plan = inspection_begin(sites);
    for (unsigned index = 0; index < plan->sites->len; index++) {
        struct inspected_site *at = plan->sites->pdata[index];
        struct error error;
        if (!node_has_database(at->site->node))
            plan_files(plan, at);
        if (at->pg == NULL)
            continue;
        site_name_slot(at->site, at->pg);
        if (at->site->plan.slot_supplied)
            inspection_add(
                plan, FINDING_WARNING, at,
                "the slot %s is yours and stays, so it goes on keeping WAL until you drop it",
                at->site->plan.slot);
        if (!(plan_slot(plan, at, &error) && plan_publication(plan, at, &error) &&
              plan_fences(plan, at, &error) && plan_control_schema(plan, at, &error) &&
              plan_data_dir(plan, at, &error)))
            inspection_add(plan, FINDING_PROBLEM, at, "%s", error.text);
    }
    return plan;
}

static bool delete_queues(const char *data_dir, struct error *error)
{
    g_autofree char *parent = g_build_filename(data_dir, QUEUES_FOLDER, NULL);
    g_autoptr(GError) problem = NULL;
    g_autoptr(GDir) queues = g_dir_open(parent, 0, &problem);
    if (queues == NULL)
        return problem->code == G_FILE_ERROR_NOENT || problem->code == G_FILE_ERROR_NOTDIR ||
               fail(error, ERROR_OPERATOR, "%s; run as its owner", problem->message);
    for (const char *name = NULL; (name = g_dir_read_name(queues)) != NULL;) {
        g_autofree char *directory = g_build_filename(parent, name, NULL);
        if (!folder_remove(directory, error))
            return false;
    }
    rmdir(parent);
    return true;
}

/* File by file, since the data_dir may be a folder that holds the user's files too. */
bool removal_delete_files(const char *data_dir, struct error *error)
{
    g_autofree char *state = g_build_filename(data_dir, STATE_FOLDER, NULL);
    if (!delete_queues(data_dir, error) || !folder_delete(state, error))
        return false;
    static const char *const ours[] = {
        COURSES_FILE,         TENURE_FILE,         ADOPTION_FILE,
        STANDBY_FILE,         STANDBY_RETURN_FILE, (MIRROR_SOCKET_FOLDER "/" COMMAND_SOCKET_FILE),
        MIRROR_SOCKET_FOLDER, COMMAND_SOCKET_FILE, QUEUE_SOCKET_FILE,
        STATE_LOCK_FILE};
    for (size_t index = 0; index < G_N_ELEMENTS(ours); index++) {
        g_autofree char *path = g_build_filename(data_dir, ours[index], NULL);
        if (remove(path) != 0 && errno != ENOENT && errno != ENOTEMPTY && errno != ENOTDIR)
            return fail(error, ERROR_OPERATOR, "cannot delete %s: %s; run as its owner", path,
                        strerror(errno));
    }
    rmdir(data_dir);
    return true;
}

static bool undo(struct pg *pg, const struct finding *finding, struct error *error)
{
    if (finding->is_setting)
        return wal_limit_run(pg, finding->sql, error);
    for (uint64_t deadline = clock_now() + SLOT_PATIENCE; !pg_run_briefly(pg, finding->sql, error);
         halt_pause(NULL, SLOT_PAUSE)) {
        if (strcmp(pg_sqlstate(pg), "55006") != 0 || clock_now() >= deadline)
            return false;
    }
    return true;
}

static bool undo_in_database(const struct inspection *plan, const struct inspected_site *at,
                             struct error *error)
{
    if (!fence_remove(at->pg, &(struct progress_key){at->site->config->cluster, NULL}, error))
        return false;
    for (unsigned index = 0; index < plan->findings->len; index++) {
        const struct finding *finding = plan->findings->pdata[index];
        if (finding->node == at->site->node && finding->sql != NULL &&
            !undo(at->pg, finding, error))
            return strcmp(pg_sqlstate(at->pg), "42501") == 0
                       ? fail(error, ERROR_OPERATOR,
                              "%s; have a superuser run this, and then repeat `remove`: %s",
                              error->text, finding->sql)
                       : fail_within(error, "cannot %s", finding->text);
    }
    struct error leftover;
    if (!twins_drop(&at->site->database, &at->site->plan, &leftover))
        log_warning("standby_slot", at->site->node->name, "%s", leftover.text);
    return true;
}

static bool undo_at(const struct inspection *plan, const struct inspected_site *at,
                    struct error *error)
{
    if (at->pg != NULL && !undo_in_database(plan, at, error))
        return false;
    struct error leftover;
    struct registry *etcd =
        node_has_mirrors(at->site->node) ? etcd_new(at->site->config, at->site->node) : NULL;
    if (etcd != NULL && !etcd_forget(etcd, &leftover))
        log_warning("etcd_leftover", at->site->node->name,
                    "%s. A new set-up will need `tailrace promote`", leftover.text);
    etcd_free(etcd);
    return at->site->database.state == NULL ||
           removal_delete_files(at->site->node->data_dir, error);
}

/* One that is the user's own stays, and goes on keeping WAL. */
bool removal_end_capture(const struct site *site, struct pg *pg, struct error *error)
{
    struct site source = *site;
    source.plan = (struct log_plan){0};
    if (!log_plan_load(site->database.state, &source.plan, error))
        return false;
    site_name_slot(&source, pg);
    g_autoptr(GPtrArray) none = g_ptr_array_new();
    g_autoptr(inspection_handle) plan = inspection_begin(none);
    struct inspected_site at = {.site = &source, .pg = pg};
    bool done = plan_slot(plan, &at, error) && plan_publication(plan, &at, error);
    for (unsigned index = 0; done && index < plan->findings->len; index++)
        done = undo(pg, plan->findings->pdata[index], error);
    struct error leftover;
    if (done && !twins_drop(&site->database, &source.plan, &leftover))
        log_warning("standby_slot", site->node->name, "%s", leftover.text);
    g_autofree char *queue = site_queue_directory(site, SITE_SEND_QUEUE);
    return done && folder_remove(queue, error) && choice_remember(&source, error) &&
           topology_end_stream(site->database.state, site->config->cluster, site->node->name,
                               error);
}

bool removal_perform(const struct inspection *plan, struct error *error)
{
    for (unsigned index = 0; index < plan->sites->len; index++) {
        if (!undo_at(plan, plan->sites->pdata[index], error))
            return false;
    }
    return true;
}
