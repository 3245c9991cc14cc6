/* What a load needs where several nodes write, at both of its ends.
 *
 * The needs have "positions" by node, which the lead must have applied. With three peers or more
 * they also have a "clock". The copy holds writes from before this node's streams began, whose
 * versions its index lacks; but none is higher than that, and every write after the cut must be. */
#include "capture/snapshot/identity.h"
#include "capture/snapshot/mapped.h"
#include "ctl/node/circle/parts.h"
#include "ctl/node/report.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/lsn.h"
#include "store/control/marker.h"

#define PATIENCE (2 * SECOND)
#define PAUSE (2 * MILLISECOND)

static bool pause_until(const struct circle *circle, uint64_t deadline)
{
    return clock_now() < deadline && halt_pause(circle->database->halt, PAUSE);
}

/* ---- At the target ---- */

/* Under pgoutput, a new table's rows are sent only once a commit has followed its notice. */
bool circle_prepare_tables(struct circle *circle, struct pg *pg, struct error *error)
{
    const struct subscription_config *lead = circle->options.lead;
    const struct database *database = circle->database;
    uint64_t deadline = clock_now() + PATIENCE;
    while (counter_read(&capture_counters(circle->options.capture)->ready) == 0) {
        if (!pause_until(circle, deadline))
            return fail(error, ERROR_UNAVAILABLE, "capture on node %s has not started yet",
                        database->node);
    }
    g_autoptr(inventory_handle) inventory = inventory_take(pg, lead->selection, error);
    if (inventory == NULL || !inventory_map(pg, inventory, &lead->mappings, error))
        return false;
    for (unsigned index = 0; index < inventory->tables->len; index++) {
        if (!identity_ensure_table(pg, database->state, inventory->tables->pdata[index],
                                   database->node, error))
            return false;
    }
    return capture_catch_up(circle->options.capture, error) &&
           circle_commit_marker(pg, MARKER_WAIT, error) != 0;
}

static void note_positions(const struct circle *circle, json_t *needs)
{
    for (unsigned index = 0; index < circle->inflows->len; index++) {
        const struct inflow *inflow = inflow_at(circle, index);
        json_object_set_new(json_object_get(needs, "positions"), inflow->subscription->source->name,
                            report_position(counter_read(inflow->position)));
    }
}

json_t *circle_list_needs(struct circle *circle, struct pg *pg, bool replaces, struct error *error)
{
    uint64_t clock = 0;
    uint64_t deadline = clock_now() + PATIENCE;
    while (circle_has_cuts(circle) && !peerage_is_level(circle->peerage, &clock)) {
        if (pause_until(circle, deadline))
            continue;
        fail(error, ERROR_UNAVAILABLE,
             "waits until the changes of every peer are arriving, and have caught up with the last "
             "load");
        return NULL;
    }
    uint64_t own = replaces ? circle_commit_marker(pg, MARKER_WAIT, error) : 0;
    if (replaces && own == 0)
        return NULL;
    json_t *needs = json_pack("{s{so} sI}", "positions", circle->database->node,
                              report_position(own), "clock", (json_int_t)clock);
    note_positions(circle, needs);
    return needs;
}

uint64_t circle_current_hold(const struct circle *circle)
{
    return circle != NULL ? atomic_load(&circle->hold) : 0;
}

bool circle_hold(struct circle *circle, json_t *needs, struct error *error)
{
    if (circle->peerage == NULL)
        return true;
    uint64_t deadline = clock_now() + PATIENCE;
    atomic_store(&circle->hold, ++circle->hold_count);
    circle_wake_inflows(circle);
    for (unsigned index = 0; index < circle->inflows->len; index++) {
        const struct inflow *inflow = inflow_at(circle, index);
        while (atomic_load(&inflow->still_for) != circle->hold_count) {
            if (!pause_until(circle, deadline))
                return fail(error, ERROR_UNAVAILABLE, "waits for the apply of %s to stand still",
                            inflow->subscription->name);
        }
    }
    note_positions(circle, needs);
    return true;
}

void circle_release(struct circle *circle)
{
    if (circle != NULL && atomic_exchange(&circle->hold, 0) != 0)
        circle_wake_inflows(circle);
}

bool circle_raise_floor(struct circle *circle, struct pg *pg, uint64_t floor, struct error *error)
{
    return circle->peerage == NULL ||
           circle_commit_barrier(pg, (struct barrier){.floor = floor}, error) != 0;
}

/* ---- At the lead ---- */

static bool has_met(const struct inflow *inflow, const json_t *needs)
{
    return counter_read(inflow->position) >= member_position(json_object_get(needs, "positions"),
                                                             inflow->subscription->source->name) &&
           (inflow->seat == NULL || seat_clock(inflow->seat) >= member_count(needs, "clock"));
}

bool circle_meet_needs(struct circle *circle, const json_t *needs, json_t *cut, struct error *error)
{
    uint64_t deadline = clock_now() + PATIENCE;
    for (unsigned index = 0; index < circle->inflows->len; index++) {
        const struct inflow *inflow = inflow_at(circle, index);
        const char *node = inflow->subscription->source->name;
        while (!has_met(inflow, needs)) {
            if (!pause_until(circle, deadline))
                return fail(error, ERROR_UNAVAILABLE,
                            "waits for node %s to apply the changes of node %s",
                            circle->database->node, node);
        }
        json_object_set_new(cut, node, report_position(counter_read(inflow->position)));
    }
    if (!circle_has_cuts(circle))
        return true;
    g_autoptr(pg_handle) pg = pg_connect(circle->database, PG_MODE_SQL, "survey", error);
    return pg != NULL && circle_raise_floor(circle, pg, member_count(needs, "clock"), error);
}

/* A progress row trails over intervals with no rows, and is exact otherwise. */
bool circle_complete_cut(struct circle *circle, struct pg *snapshot, uint64_t position, json_t *cut,
                         struct error *error)
{
    json_object_set_new(cut, circle->database->node, report_position(position));
    for (unsigned index = 0; index < circle->inflows->len; index++) {
        const struct subscription_config *subscription = inflow_at(circle, index)->subscription;
        g_autoptr(GString) sql =
            g_string_new("SELECT position FROM tailrace.progress WHERE cluster = ");
        sql_append_literal(sql, circle->options.host->site->config->cluster);
        sql_append_literal(g_string_append(sql, " AND subscription = "), subscription->name);
        g_autofree char *stored = pg_value(snapshot, sql->str, NULL, error);
        if (stored == NULL)
            return false;
        if (lsn_parse(stored) > member_position(cut, subscription->source->name))
            json_object_set_new(cut, subscription->source->name, json_string(stored));
    }
    return true;
}
