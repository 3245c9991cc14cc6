/* What becomes of a table at which apply has halted, or which the target has lost. */
#include "apply/schema/binding.h"
#include "ctl/node/target/clerk.h"
#include "ctl/node/target/columns.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"

static enum table_phase phase_of(const struct clerk *clerk, const char *label)
{
    return book_find(clerk->book, label).life.phase;
}

static bool is_news(const struct clerk *clerk, const char *label, uint64_t position)
{
    return position > book_find(clerk->book, label).life.position;
}

/* Under the lock. */
static bool doubt(const struct clerk *clerk, const char *label, uint64_t position,
                  const char *reason, struct error *error)
{
    bool was_flowing = table_in_main_stream(phase_of(clerk, label));
    if (!clerk_note(clerk, label, error, .event = TABLE_DOUBTED, .position = position,
                    .detail = reason))
        return false;
    if (was_flowing && phase_of(clerk, label) == PHASE_WAITING)
        log_warning(clerk->subject, "%s %s, and will be reloaded", label, reason);
    return true;
}

static enum fit try_binding(const struct clerk *clerk, struct table *table, struct error *error)
{
    g_autoptr(binding_handle) binding = NULL;
    return binding_new(clerk->pg, table, &binding, error);
}

/* The log's descriptor does not fit the target, as `*error` says. If today's does, the target was
 * altered ahead of the log, and a reload gets past the changes in between. */
static bool check_fits_today(const struct clerk *clerk, const char *label, struct error *error)
{
    struct error other;
    g_autoptr(survey_handle) survey = surveyor_ask(clerk->surveyor, false, &other);
    if (survey == NULL)
        return false;
    struct table *today = g_hash_table_lookup(survey->by_label, label);
    if (today == NULL || try_binding(clerk, today, &other) == FIT_GOOD)
        return true;
    if (other.kind == ERROR_UNAVAILABLE)
        *error = other;
    return false;
}

static bool doubt_now(const struct clerk *clerk, const char *label, uint64_t position,
                      const char *reason, struct error *error)
{
    return book_begin(clerk->book, clerk->pg, error) &&
           (!is_news(clerk, label, position) || doubt(clerk, label, position, reason, error)) &&
           book_commit(clerk->book, clerk->pg, error);
}

static bool doubt_unbound(const struct clerk *clerk, const char *label, uint64_t position,
                          struct error *error)
{
    const char *reason = phase_of(clerk, label) == PHASE_UNKNOWN ? "is new on the source"
                                                                 : "cannot take the queued changes";
    return doubt_now(clerk, label, position, reason, error);
}

/* The descriptor fits. One that fits only a table made anew is for consider_exchanged. */
static bool consider_columns(const struct clerk *clerk, const struct binding *binding,
                             uint64_t position, struct error *error)
{
    g_autofree char *reason = NULL;
    return binding->oid != book_find(clerk->book, binding->label).oid ||
           (columns_adopt(clerk, binding, &reason, error) &&
            (reason == NULL || doubt_now(clerk, binding->label, position, reason, error)));
}

static bool consider_unbound(const struct clerk *clerk, const struct apply_outcome *halt,
                             struct error *error)
{
    g_autofree char *label = qualified_name_text(halt->table->shape.name);
    enum table_phase phase = phase_of(clerk, label);
    if (table_in_main_stream(phase)) {
        g_autoptr(binding_handle) binding = NULL;
        enum fit fit = binding_new(clerk->pg, halt->table, &binding, error);
        if (fit == FIT_GOOD || fit == FIT_UNKNOWN)
            return fit == FIT_GOOD && consider_columns(clerk, binding, halt->position, error);
        if (fit == FIT_BAD && !check_fits_today(clerk, label, error))
            return false;
        /* The operator may have mended it while the source was being asked. */
        if (try_binding(clerk, halt->table, error) == FIT_GOOD)
            return true;
    } else if (phase != PHASE_UNKNOWN && phase != PHASE_GONE) {
        return true; /* It has been taken up since apply asked about it. */
    }
    return doubt_unbound(clerk, label, halt->position, error);
}

/* The source is asked at most once, and only about a partition that the target still has. */
static bool check_partitions_followed(const struct clerk *clerk, const struct apply_outcome *halt,
                                      struct error *error)
{
    g_autoptr(survey_handle) survey = NULL;
    for (unsigned index = 0; index < halt->notices->len; index++) {
        const struct notice *notice = halt->notices->pdata[index];
        g_autofree char *label = qualified_name_text(notice->table->shape.name);
        if (notice->kind != CHANGE_GONE || notice->table->shape.ancestor_count == 0 ||
            !is_news(clerk, label, halt->position) || clerk_require_detached(clerk, label, error))
            continue;
        if (error->kind != ERROR_OPERATOR ||
            (survey == NULL && (survey = surveyor_ask(clerk->surveyor, false, error)) == NULL))
            return false;
        const struct table *today = g_hash_table_lookup(survey->by_label, label);
        if (today == NULL || today->shape.ancestor_count == 0)
            return false;
    }
    return true;
}

/* One transaction's notices. */
struct hearing {
    const struct clerk *clerk;
    uint64_t position;
    bool of_spill;
    GHashTable *spared; /* The labels of tables that a reload of all leaves out. */
};

/* The main stream gets past this notice as past any other: by its own entry in the book. */
static bool doubt_all(const struct hearing *hearing, const char *own_label, const char *reason,
                      struct error *error)
{
    const struct clerk *clerk = hearing->clerk;
    uint64_t position = hearing->position;
    g_autoptr(GPtrArray) labels =
        book_tables(clerk->book, hearing->of_spill ? PHASE_CATCHING_UP : PHASE_COUNT);
    bool noted = true;
    for (unsigned index = 0; noted && index < labels->len; index++) {
        const char *label = labels->pdata[index];
        noted = phase_of(clerk, label) == PHASE_GONE || !is_news(clerk, label, position) ||
                g_hash_table_contains(hearing->spared, label) ||
                doubt(clerk, label, position, reason, error);
    }
    return noted && (hearing->of_spill ||
                     clerk_note(clerk, own_label, error, .event = TABLE_GONE, .position = position,
                                .detail = "marks the last reload of every table"));
}

static bool note_notice(const struct hearing *hearing, const struct notice *notice,
                        const char *label, struct error *error)
{
    const struct clerk *clerk = hearing->clerk;
    uint64_t position = hearing->position;
    if (notice->kind != CHANGE_GONE) {
        g_autofree char *reason = g_strconcat(notice->reason, " on the source", NULL);
        return table_stands_for_all(notice->table) ? doubt_all(hearing, label, reason, error)
                                                   : doubt(clerk, label, position, reason, error);
    }
    if (book_find(clerk->book, label).life.contents == CONTENTS_OURS)
        log_warning(clerk->subject,
                    "%s is gone from the source, where it %s; its copy here is left as it is",
                    label, notice->reason);
    return clerk_note(clerk, label, error, .event = TABLE_GONE, .position = position,
                      .detail = notice->reason);
}

/* All are judged before any is noted, and noted together: once a table is gone as of this position,
 * apply would skip the notice that it came back in the same transaction. The spill may be ahead of
 * the main stream, and so speaks only for its own tables. */
static bool consider_notices(const struct clerk *clerk, const struct apply_outcome *halt,
                             bool of_spill, struct error *error)
{
    if (!check_partitions_followed(clerk, halt, error) ||
        !book_begin(clerk->book, clerk->pg, error))
        return false;
    g_autoptr(GPtrArray) labels = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) spared = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    const struct hearing hearing = {clerk, halt->position, of_spill, spared};
    for (unsigned index = 0; index < halt->notices->len; index++) {
        const struct notice *notice = halt->notices->pdata[index];
        g_autofree char *label = qualified_name_text(notice->table->shape.name);
        bool news = table_stands_for_all(notice->table) ||
                    (is_news(clerk, label, halt->position) &&
                     (!of_spill || phase_of(clerk, label) == PHASE_CATCHING_UP));
        if (notice->kind == CHANGE_SPARED)
            g_hash_table_add(spared, g_steal_pointer(&label));
        g_ptr_array_add(labels, news ? g_steal_pointer(&label) : NULL);
    }
    bool noted = true;
    for (unsigned index = 0; noted && index < labels->len; index++)
        noted = labels->pdata[index] == NULL ||
                note_notice(&hearing, halt->notices->pdata[index], labels->pdata[index], error);
    return noted && book_commit(clerk->book, clerk->pg, error);
}

/* One that is only missing may be about to go from the source too, so the log gets its say first.
 */
static bool consider_exchanged(const struct clerk *clerk, struct error *error)
{
    static const char reason[] = "was made anew on the target";
    g_autoptr(PGresult) exchanged = tables_exchanged(clerk->pg, clerk->key, error);
    if (PQntuples(exchanged) == 0)
        return exchanged != NULL;
    bool noted = book_begin(clerk->book, clerk->pg, error);
    for (int row = 0; noted && row < PQntuples(exchanged); row++) {
        const char *label = PQgetvalue(exchanged, row, 0);
        log_warning(clerk->subject, "%s %s, and will be loaded again", label, reason);
        noted = clerk_note(clerk, label, error, .event = TABLE_EXCHANGED, .detail = reason);
    }
    return noted && book_commit(clerk->book, clerk->pg, error);
}

static bool stop_table(const struct clerk *clerk, const struct apply_outcome *halt,
                       const char *cause, struct error *error)
{
    g_autofree char *label = qualified_name_text(halt->table->shape.name);
    g_autofree char *reason = g_strdup_printf("was stopped at " LSN_FORMAT " by an error (%.600s)",
                                              LSN_PARTS(halt->position), cause);
    return book_begin(clerk->book, clerk->pg, error) &&
           (!table_in_main_stream(phase_of(clerk, label)) ||
            clerk_note(clerk, label, error, .event = TABLE_STOPPED, .position = halt->position,
                       .detail = reason)) &&
           book_commit(clerk->book, clerk->pg, error);
}

static bool consider_misfit(const struct clerk *clerk, const struct apply_outcome *halt,
                            struct error *error)
{
    if (consider_unbound(clerk, halt, error))
        return true;
    return clerk->subscription->policy.on_error == ON_ERROR_STOP_TABLE &&
           error->kind == ERROR_OPERATOR &&
           PQtransactionStatus(pg_connection(clerk->pg)) == PQTRANS_IDLE &&
           stop_table(clerk, halt, error->text, error);
}

bool clerk_consider(const struct clerk *clerk, const struct apply_outcome *halt,
                    struct error *error)
{
    if ((halt->kind == APPLY_UNBOUND && !consider_misfit(clerk, halt, error)) ||
        (halt->kind == APPLY_REJECTED && !stop_table(clerk, halt, halt->cause.text, error)) ||
        (halt->kind == APPLY_NOTICES && !consider_notices(clerk, halt, false, error)))
        return false;
    return consider_exchanged(clerk, error);
}

/* A failure that names no table is the failure of all that are catching up. */
static bool refuse_spill(const struct clerk *clerk, const struct apply_outcome *halt,
                         struct error *error)
{
    if (!book_begin(clerk->book, clerk->pg, error))
        return false;
    g_autofree char *culprit =
        halt->table != NULL ? qualified_name_text(halt->table->shape.name) : NULL;
    g_autoptr(GPtrArray) tables = book_tables(clerk->book, PHASE_CATCHING_UP);
    bool noted = true;
    for (unsigned index = 0; noted && index < tables->len; index++) {
        const char *label = tables->pdata[index];
        if (culprit != NULL && strcmp(culprit, label) != 0)
            continue;
        g_autofree char *reason =
            g_strdup_printf("%s could not catch up after its copy, and will be loaded again: %s",
                            label, halt->error.text);
        noted = clerk_refuse(clerk, label, reason, REFUSED_LOAD_PAUSE, error);
    }
    return noted && book_commit(clerk->book, clerk->pg, error);
}

bool clerk_consider_spill(const struct clerk *clerk, const struct apply_outcome *halt,
                          struct error *error)
{
    if (halt->kind == APPLY_NOTICES)
        return consider_notices(clerk, halt, true, error);
    if (halt->kind == APPLY_UNBOUND) {
        g_autofree char *label = qualified_name_text(halt->table->shape.name);
        return doubt_unbound(clerk, label, halt->position, error);
    }
    return halt->kind == APPLY_INTERRUPTED || refuse_spill(clerk, halt, error);
}
