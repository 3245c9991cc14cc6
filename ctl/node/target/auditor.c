#include "ctl/node/target/auditor.h"

#include "apply/schema/contents.h"
#include "apply/session.h"
#include "capture/snapshot/snapshot.h"
#include "ctl/compare/account.h"
#include "ctl/compare/schemas.h"
#include "ctl/node/report.h"
#include "ctl/node/schema/image.h"
#include "ctl/node/target/attempt.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/lsn.h"

#define LOOK_PAUSE MILLISECOND
/* A problem may be on show although it was just mended, or may pass by itself. */
#define OPERATOR_GRACE (1500 * MILLISECOND)
#define RETRY_PATIENCE (15 * SECOND)

enum {
    /* A ceiling that no transaction fits under. */
    HOLD_ALL = 1,
    /* For a table that is truncated or altered between a snapshot and its turn. */
    PASS_LIMIT = 3,
    SQL_ROW_LIMIT = 100000
};

struct auditor {
    struct subscriber *subscriber;
    struct surveyor surveyor;
    struct waker *waker;
    pthread_mutex_t lock;
};

/* One pair of snapshots. */
struct audit {
    struct auditor *auditor;
    const struct audit_order *order;
    json_t *report;
    GHashTable *settled; /* The labels of the tables that need no further pass. */
    bool is_last;
    unsigned patience; /* How many of the source's delays apply still waits through. */
    bool is_stuck;     /* Apply is stopped by an error, and cannot reach the source's snapshot. */
    struct survey *survey;
    struct pg *pg;
    char *snapshot;
    GHashTable *lives; /* By label, as of the target's snapshot. */
};

struct auditor *auditor_new(struct host *host, struct subscriber *subscriber)
{
    const struct subscription_config *subscription = subscriber->subscription;
    struct auditor *auditor = g_new(struct auditor, 1);
    *auditor = (struct auditor){
        .subscriber = subscriber, .waker = waker_new(), .lock = PTHREAD_MUTEX_INITIALIZER};
    auditor->surveyor =
        surveyor_open(host, subscription, LANE_COMPARE,
                      host_health(host, "diff", subscription->name), auditor->waker);
    return auditor;
}

void auditor_free(struct auditor *auditor)
{
    health_free(auditor->surveyor.health);
    waker_free(auditor->waker);
    g_free(auditor);
}

/* ---- The snapshots ---- */

static struct apply *main_stream(const struct audit *audit)
{
    return audit->auditor->subscriber->stream.apply;
}

/* The snapshot waits for the source's open transactions. Apply then goes on, and may pass it. */
static void lose_patience(void *context)
{
    struct audit *audit = context;
    if (audit->patience > 0 && --audit->patience == 0)
        apply_set_ceiling(main_stream(audit), 0);
}

static bool require_flow(const struct subscriber *subscriber, struct error *error)
{
    const char *name = subscriber->subscription->name;
    if (atomic_load(&subscriber->pause->paused))
        return fail(error, ERROR_OPERATOR,
                    "apply is paused, so its lag would count as differences; run `tailrace resume "
                    "apply %s` first",
                    name);
    return atomic_load(&subscriber->delay->value) == 0 ||
           fail(error, ERROR_OPERATOR,
                "subscription %s has a delay, whose lag would count as differences; run `tailrace "
                "set delay 0 %s` first",
                name, name);
}

static bool await_position(struct audit *audit, struct error *error)
{
    const struct subscriber *subscriber = audit->auditor->subscriber;
    const struct apply_counters *counters = apply_counters(main_stream(audit));
    uint64_t position = audit->survey->position;
    uint64_t reached = 0;
    for (uint64_t moved_at = clock_now(); require_flow(subscriber, error);) {
        uint64_t now_at = counter_read(&counters->position);
        if (now_at >= position || counter_read(&counters->next) > position)
            return true;
        moved_at = now_at != reached ? clock_now() : moved_at;
        reached = now_at;
        bool ailing = health_read(subscriber->health, error);
        audit->is_stuck =
            ailing && error->kind == ERROR_OPERATOR && clock_now() - moved_at > OPERATOR_GRACE;
        if (audit->is_stuck)
            return true;
        if (clock_now() - moved_at > RETRY_PATIENCE && counter_read(&counters->waiting_since) == 0)
            return fail(error, ERROR_OPERATOR,
                        "no changes are arriving, so the target cannot reach the source's "
                        "snapshot; `tailrace status` says why");
        if ((ailing && clock_now() - moved_at > RETRY_PATIENCE) ||
            !halt_pause(subscriber->database->halt, LOOK_PAUSE))
            return ailing ? false : fail(error, ERROR_UNAVAILABLE, "the node is stopping");
    }
    return false;
}

static void close_snapshots(struct audit *audit)
{
    surveyor_cancel(&audit->auditor->surveyor);
    g_clear_pointer(&audit->survey, survey_free);
    g_clear_pointer(&audit->pg, pg_close);
    g_clear_pointer(&audit->snapshot, g_free);
    g_hash_table_remove_all(audit->lives);
}

static bool read_lives(struct audit *audit, struct error *error)
{
    g_autoptr(PGresult) rows = tables_read(audit->pg, &audit->auditor->subscriber->key, error);
    for (int row = 0; row < PQntuples(rows); row++) {
        const struct table_life life = {
            .phase = table_phase_parse(PQgetvalue(rows, row, STORED_PHASE)),
            .position = lsn_parse(PQgetvalue(rows, row, STORED_POSITION))};
        g_hash_table_insert(audit->lives, g_strdup(PQgetvalue(rows, row, STORED_NAME)),
                            g_memdup2(&life, sizeof life));
    }
    return rows != NULL;
}

/* The target is connected to first, so that a crash of it in between does not go unnoticed. */
static bool try_snapshots(struct audit *audit, bool *matched, struct error *error)
{
    struct subscriber *subscriber = audit->auditor->subscriber;
    if ((audit->pg = pg_connect(subscriber->database, PG_MODE_SQL, "diff", error)) == NULL)
        return false;
    apply_set_ceiling(main_stream(audit), HOLD_ALL);
    if ((audit->survey = surveyor_ask(&audit->auditor->surveyor, true, error)) == NULL ||
        !clerk_check_definition(subscriber->subscription, audit->survey, error))
        return false;
    apply_set_ceiling(main_stream(audit), audit->survey->position);
    if (!await_position(audit, error) ||
        !pg_run(audit->pg, "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ; " SQL_READ_ALIKE, NULL,
                error) ||
        (audit->snapshot = snapshot_export(audit->pg, error)) == NULL)
        return false;
    *matched = counter_read(&apply_counters(main_stream(audit))->begun) <= audit->survey->position;
    return true;
}

static bool open_snapshots(struct audit *audit, struct error *error)
{
    bool matched = false;
    for (unsigned patience = 1; !matched; patience *= 2) {
        close_snapshots(audit);
        audit->patience = patience;
        bool opened = require_flow(audit->auditor->subscriber, error) &&
                      try_snapshots(audit, &matched, error);
        apply_set_ceiling(main_stream(audit), 0);
        health_clear(audit->auditor->surveyor.health);
        if (!opened)
            return false;
    }
    json_object_set_new(audit->report, "position", report_position(audit->survey->position));
    if (audit->is_stuck)
        json_object_set_new(audit->report, "exact", json_false());
    return read_lives(audit, error);
}

/* ---- The tables ---- */

struct findings {
    uint64_t counts[3]; /* Missing, extra and changed. */
    GArray *kept;
    uint64_t limit;
};

static bool note_difference(void *context, struct difference difference, struct error *error)
{
    (void)error;
    struct findings *findings = context;
    findings->counts[difference.target == 0 ? 0 : difference.source == 0 ? 1 : 2]++;
    if (findings->kept->len < findings->limit)
        g_array_append_val(findings->kept, difference);
    return true;
}

static void add_count(json_t *report, const char *name, uint64_t count)
{
    uint64_t sum = member_count(report, name) + count;
    json_object_set_new(report, name, json_integer((json_int_t)sum));
}

static bool report_findings(const struct audit *audit, const struct comparison *comparison,
                            const struct findings *findings, bool is_behind, struct error *error)
{
    const uint64_t *counts = findings->counts;
    json_auto_t *entry = json_pack(
        "{so so sI sI sI sb}", "table", report_text(comparison->binding->label), "target_table",
        report_text(comparison->binding->target_label), "missing", (json_int_t)counts[0], "extra",
        (json_int_t)counts[1], "changed", (json_int_t)counts[2], "behind", is_behind);
    if (audit->order->as_sql) {
        if (counts[0] + counts[1] + counts[2] > SQL_ROW_LIMIT)
            return fail(error, ERROR_OPERATOR,
                        "over %d of its rows differ, too many for --sql; leave that out",
                        SQL_ROW_LIMIT);
        g_autofree char *sql = account_sql(comparison, findings->kept, error);
        if (sql == NULL)
            return false;
        json_object_set_new(entry, "sql", report_text(sql));
    } else if (json_object_set_new(entry, "rows",
                                   account_list(comparison, findings->kept, error)) != 0) {
        return false;
    }
    json_array_append(json_object_get(audit->report, "differences"), entry);
    return true;
}

/* Another source's rows would count as extra. */
static bool require_own_rows(const struct audit *audit, const struct binding *binding,
                             struct error *error)
{
    struct shares shares;
    if (!tables_require_sole_writer(audit->pg, &audit->auditor->subscriber->key, binding->table,
                                    &shares, error))
        return false;
    bool apart = binding_destination(binding)->share[0] == '\0' ||
                 binding_require_apart(audit->pg, binding, shares.others, error);
    g_free(shares.others);
    g_free(shares.former);
    return apart;
}

static bool compare_table(const struct audit *audit, uint32_t index, bool is_behind, bool *changed,
                          struct error *error)
{
    g_autoptr(binding_handle) binding = NULL;
    if (binding_new(audit->pg, audit->survey->tables->pdata[index], true, &binding, error) !=
        FIT_GOOD)
        return false;
    g_autoptr(GArray) kept = g_array_new(FALSE, FALSE, sizeof(struct difference));
    struct findings findings = {
        .kept = kept, .limit = audit->order->as_sql ? SQL_ROW_LIMIT : audit->order->limit};
    struct comparison comparison = {.surveyor = &audit->auditor->surveyor,
                                    .position = audit->survey->position,
                                    .index = index,
                                    .binding = binding,
                                    .pg = audit->pg,
                                    .snapshot = audit->snapshot,
                                    .workers =
                                        audit->auditor->subscriber->subscription->load_workers,
                                    .found = note_difference,
                                    .context = &findings};
    if (!snapshot_hold(audit->pg, binding->sql_rows, binding->oid, changed, error) ||
        !require_own_rows(audit, binding, error) || !comparison_run(&comparison, error) ||
        (kept->len > 0 && !report_findings(audit, &comparison, &findings, is_behind, error)))
        return false;
    add_count(audit->report, "compared", 1);
    add_count(audit->report, "rows", comparison.rows);
    return true;
}

static void leave_out(const struct audit *audit, const char *list, const char *label,
                      const char *reason)
{
    json_array_append_new(
        json_object_get(audit->report, list),
        json_pack("{so so}", "table", report_text(label), "reason", report_text(reason)));
}

/* Returns whether the table is one to compare. Otherwise it says why not. */
static bool admit(const struct audit *audit, const char *label, bool *is_behind)
{
    const struct table *table = g_hash_table_lookup(audit->survey->by_label, label);
    const struct error *fault = g_hash_table_lookup(audit->survey->faults, label);
    const struct table_life *life = g_hash_table_lookup(audit->lives, label);
    enum table_phase phase = life != NULL ? life->phase : PHASE_UNKNOWN;
    bool flows =
        life != NULL && table_in_main_stream(phase) && life->position <= audit->survey->position;
    *is_behind = audit->is_stuck || !flows;
    if (phase == PHASE_REMOVED)
        return false;
    if (destination_takes_events(&table->shape.destination))
        leave_out(audit, "skipped", label, "it feeds a history or a procedure");
    else if (phase == PHASE_STOPPED)
        leave_out(audit, "skipped", label, "it is stopped, until `tailrace start`");
    else if (fault != NULL)
        leave_out(audit, "failed", label, fault->text);
    else if (!flows && phase != PHASE_OUTDATED && phase != PHASE_FAILED)
        leave_out(audit, "failed", label, "it is being loaded; run `tailrace wait` first");
    else
        return true;
    return false;
}

/* Fails only if the pass cannot go on. */
static bool take_table(struct audit *audit, uint32_t index, bool *is_left, struct error *error)
{
    const char *label = audit->survey->labels->pdata[index];
    const struct surveyor *surveyor = &audit->auditor->surveyor;
    bool is_behind = false;
    bool changed = false;
    if (!admit(audit, label, &is_behind))
        return true;
    if (!pg_run(audit->pg, "SAVEPOINT audit", NULL, error))
        return false;
    if (!compare_table(audit, index, is_behind, &changed, error)) {
        changed |= surveyor->source_failed && surveyor->culprit == index &&
                   error->kind == ERROR_UNAVAILABLE;
        if (!changed && (error->kind == ERROR_UNAVAILABLE ||
                         PQtransactionStatus(pg_connection(audit->pg)) == PQTRANS_ACTIVE))
            return fail_within(error, "cannot compare %s", label);
        *is_left = changed && !audit->is_last;
        if (!*is_left)
            leave_out(audit, "failed", label, error->text);
    }
    return pg_run(audit->pg, "ROLLBACK TO audit; RELEASE audit", NULL, error);
}

static bool run_pass(struct audit *audit, bool *complete, struct error *error)
{
    if (!open_snapshots(audit, error))
        return false;
    *complete = true;
    g_autoptr(GPtrArray) unmatched =
        audit->order->tables != NULL
            ? selection_unmatched(audit->order->tables, audit->survey->tables)
            : NULL;
    json_object_set_new(audit->report, "unmatched", report_texts(unmatched));
    for (uint32_t index = 0; index < audit->survey->tables->len; index++) {
        const char *label = audit->survey->labels->pdata[index];
        const struct table *table = audit->survey->tables->pdata[index];
        bool is_left = false;
        if (g_hash_table_contains(audit->settled, label) ||
            (audit->order->tables != NULL &&
             !selection_matches(audit->order->tables, &table->shape)))
            continue;
        if (!take_table(audit, index, &is_left, error))
            return false;
        if (!is_left)
            g_hash_table_add(audit->settled, g_strdup(label));
        *complete &= !is_left;
    }
    return true;
}

json_t *auditor_compare(struct auditor *auditor, const struct audit_order *order,
                        struct error *error)
{
    json_auto_t *report = json_pack(
        "{ss sn sb si si s[] s[] s[]}", "subscription", auditor->subscriber->subscription->name,
        "position", "exact", true, "compared", 0, "rows", 0, "differences", "skipped", "failed");
    g_autoptr(GHashTable) settled = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) lives = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    struct audit audit = {
        .auditor = auditor, .order = order, .report = report, .settled = settled, .lives = lives};
    pthread_mutex_lock(&auditor->lock);
    auditor->surveyor.on_delay = lose_patience;
    auditor->surveyor.delay_context = &audit;
    uint64_t received = auditor->surveyor.received;
    bool sound = true;
    bool complete = false;
    for (unsigned pass = 1; sound && !complete; pass++) {
        audit.is_last = pass == PASS_LIMIT;
        sound = run_pass(&audit, &complete, error);
    }
    close_snapshots(&audit);
    add_count(report, "bytes_received", auditor->surveyor.received - received);
    add_count(report, "matched", g_hash_table_size(settled));
    pthread_mutex_unlock(&auditor->lock);
    return sound ? json_incref(report) : NULL;
}

/* ---- The schema ---- */

/* Whatever is still on its way after that counts as a difference. */
static bool await_tailor(const struct subscriber *subscriber)
{
    uint64_t deadline = clock_now() + RETRY_PATIENCE;
    struct error problem;
    tailor_hurry(subscriber->tailor);
    while (tailor_is_pending(subscriber->tailor) && clock_now() < deadline &&
           !atomic_load(&subscriber->pause->paused) && !health_read(subscriber->health, &problem) &&
           halt_pause(subscriber->database->halt, 10 * LOOK_PAUSE))
        continue;
    return !tailor_is_pending(subscriber->tailor);
}

/* Sequences, passwords and the contents of views show in no fact, so the tailor's notes count too.
 */
static void add_notes(struct tailor *tailor, json_t *differences)
{
    json_auto_t *problems = json_array();
    json_auto_t *report = tailor_report(tailor, true, problems);
    const json_t *notes = json_object_get(report, "notes");
    for (size_t index = 0; index < json_array_size(notes); index++) {
        json_t *note = json_array_get(notes, index);
        if (!fact_has(note, "is_reminder") &&
            find_by_member(differences, "name", member_text(note, "name")) == NULL)
            json_array_append(differences, note);
    }
}

static bool list_schema_differences(struct auditor *auditor, json_t *differences, unsigned *count,
                                    struct error *error)
{
    const struct subscriber *subscriber = auditor->subscriber;
    const struct subscription_config *subscription = subscriber->subscription;
    g_autoptr(pg_handle) pg = pg_connect(subscriber->database, PG_MODE_SQL, "diff", error);
    pthread_mutex_lock(&auditor->lock);
    g_autoptr(image_handle) image = pg != NULL
                                        ? image_fetch(&auditor->surveyor, pg, &subscriber->key,
                                                      subscription, IMAGE_TO_COMPARE, false, error)
                                        : NULL;
    surveyor_cancel(&auditor->surveyor);
    pthread_mutex_unlock(&auditor->lock);
    return image != NULL && session_become_replica(pg, error) &&
           schemas_compare(pg, image->facts, selection_is_whole(subscription->selection),
                           image->version / 10000 == PQserverVersion(pg_connection(pg)) / 10000,
                           differences, count, error);
}

json_t *auditor_compare_schema(struct auditor *auditor, char *const *accepted, struct error *error)
{
    const struct subscription_config *subscription = auditor->subscriber->subscription;
    bool is_settled = await_tailor(auditor->subscriber);
    json_auto_t *found = json_array();
    unsigned count = 0;
    if (!subscription->mappings.in_place && !list_schema_differences(auditor, found, &count, error))
        return NULL;
    add_notes(auditor->subscriber->tailor, found);
    json_t *report = json_pack("{ss si sb s[] s[]}", "subscription", subscription->name, "compared",
                               count, "settled", is_settled, "differences", "accepted");
    for (size_t index = 0; index < json_array_size(found); index++) {
        json_t *difference = json_array_get(found, index);
        const char *name = member_text(difference, "name");
        bool is_accepted =
            label_is_among(name, accepted) || label_is_among(name, subscription->accepted);
        json_array_append(json_object_get(report, is_accepted ? "accepted" : "differences"),
                          difference);
    }
    return report;
}
