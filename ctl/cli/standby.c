/* `run --standby`. */
#include "ctl/ha/standby.h"
#include "ctl/cli/process.h"
#include "dataplane/base/log.h"
#include "store/lmdb/folder.h"

#define LOOK_PAUSE (5 * MILLISECOND)

static bool check_queues(const struct site *site, struct error *error)
{
    g_autofree char *parent = site_queue_directory(site, NULL);
    g_autoptr(GDir) queues = g_dir_open(parent, 0, NULL);
    for (const char *name = NULL; queues != NULL && (name = g_dir_read_name(queues)) != NULL;) {
        g_autofree char *directory = site_queue_directory(site, name);
        if (name[0] != '.' && !folder_check_link(directory, error))
            return false;
    }
    return true;
}

/* What would keep it from taking over is better met now. A database may be away for the moment. */
static bool check_ready(const struct scope *scope, const struct node_config *node,
                        const struct halt *halt, struct error *error)
{
    if (!scope->whole && !network_check(scope->config, node, error))
        return false;
    struct site *site = site_open(scope->config, node, SITE_UNOPENED, halt, error);
    if (site == NULL)
        return false;
    struct pg *pg = pg_connect(&site->database, PG_MODE_SQL, "standby", error);
    uint32_t version = 0;
    bool is_ready = (pg != NULL || error->kind == ERROR_UNAVAILABLE) && check_queues(site, error) &&
                    data_dir_check_format(node->data_dir, &version, error);
    pg_close(pg);
    site_close(site);
    return is_ready;
}

static GPtrArray *take_seats(const struct process *process, struct error *error)
{
    const struct scope *scope = &process->scope;
    g_autoptr(GPtrArray) seats = g_ptr_array_new_with_free_func(standby_close);
    for (unsigned index = 0; index < scope->nodes->len; index++) {
        const struct node_config *node = scope->nodes->pdata[index];
        struct standby *seat = standby_open(node->data_dir, error);
        if (seat == NULL)
            return NULL;
        g_ptr_array_add(seats, seat);
        if (!check_ready(scope, node, process->halt, error))
            return NULL;
        standby_may_take_over(seat, clock_now());
        log_info("standing_by", node->name, "stands by on %s", node->data_dir);
    }
    return g_steal_pointer(&seats);
}

static bool await_turn(const struct process *process, const GPtrArray *seats)
{
    for (uint64_t told_at = 0;;) {
        uint64_t now = clock_now();
        bool is_free = true;
        for (unsigned index = 0; index < seats->len; index++)
            is_free &= standby_may_take_over(seats->pdata[index], now);
        if (now >= told_at + SECOND) {
            supervisor_stand_by();
            told_at = now;
        }
        if (is_free || !halt_pause(process->halt, LOOK_PAUSE))
            return is_free;
    }
}

static bool is_locked_out(const struct scope *scope)
{
    return scope->sites->len < scope->nodes->len &&
           standby_is_locked_out(
               ((struct node_config *)scope->nodes->pdata[scope->sites->len])->data_dir);
}

/* The file and the courses may have changed while it waited. Another process may come first. */
bool process_take_sites(struct process *process, const struct invocation *invocation,
                        struct error *error)
{
    struct scope *scope = &process->scope;
    if (!invocation->standby)
        return scope_open_sites(scope, SITE_CREATE, process->halt, error);
    g_autoptr(GPtrArray) seats = take_seats(process, error);
    while (seats != NULL && await_turn(process, seats)) {
        scope_clear(scope);
        if (!scope_load(invocation, scope, error))
            return false;
        if (scope_open_sites(scope, SITE_CREATE, process->halt, error)) {
            log_info("taking_over", "tailrace", "takes over, since the data_dir is free");
            return true;
        }
        if (!is_locked_out(scope))
            return false;
        g_ptr_array_set_size(scope->sites, 0);
    }
    return seats != NULL;
}
