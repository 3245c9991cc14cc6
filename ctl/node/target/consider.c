/* What becomes of a table at which apply has halted, or which the target has lost. */
#include "apply/schema/binding.h"
#include "ctl/node/schema/tailor.h"
#include "ctl/node/target/columns.h"
#include "ctl/node/target/returns.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"

static enum fit try_binding(const struct clerk *clerk, struct table *table, struct error *error)
{
    g_autoptr(binding_handle) binding = NULL;
    return clerk_bind(clerk, table, &binding, error);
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
           (!clerk_is_news(clerk, label, position) ||
            clerk_doubt(clerk, label, position, reason, error)) &&
           book_commit(clerk->book, clerk->pg, error);
}

static bool doubt_unbound(const struct clerk *clerk, const char *label, uint64_t position,
                          struct error *error)
{
    const char *reason = clerk_phase_of(clerk, label) == PHASE_UNKNOWN
                             ? "is new on the source"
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
    enum table_phase phase = clerk_phase_of(clerk, label);
    if (table_in_main_stream(phase)) {
        g_autoptr(binding_handle) binding = NULL;
        enum fit fit = clerk_bind(clerk, halt->table, &binding, error);
        if (fit == FIT_GOOD || fit == FIT_UNKNOWN)
            return fit == FIT_GOOD && consider_columns(clerk, binding, halt->position, error);
        bool lags = false;
        struct error misfit = *error;
        if (subscription_follows(clerk->subscription, halt->table) &&
            !tailor_loosen(clerk, &lags, error))
            return false;
        *error = misfit;
        if (fit == FIT_BAD && !lags && !check_fits_today(clerk, label, error))
            return false;
        /* The operator may have mended it while the source was being asked. */
        if (try_binding(clerk, halt->table, error) == FIT_GOOD)
            return true;
    } else if (phase != PHASE_UNKNOWN && phase != PHASE_GONE) {
        return true; /* It has been taken up since apply asked about it. */
    }
    return doubt_unbound(clerk, label, halt->position, error);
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
        log_warning("table_reload", clerk->subject, "%s %s, and will be loaded again", label,
                    reason);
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
           (!table_in_main_stream(clerk_phase_of(clerk, label)) ||
            clerk_note(clerk, label, error, .event = TABLE_REJECTED, .position = halt->position,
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
                    struct progress *progress, struct error *error)
{
    if (clerk->subscription->lead != NULL)
        return returns_consider(clerk, halt, progress, error);
    if ((halt->kind == APPLY_UNBOUND && !consider_misfit(clerk, halt, error)) ||
        (halt->kind == APPLY_REJECTED && !stop_table(clerk, halt, halt->cause.text, error)) ||
        (halt->kind == APPLY_NOTICES && !clerk_hear_notices(clerk, halt, false, progress, error)))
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
                          struct progress *progress, struct error *error)
{
    if (halt->kind == APPLY_NOTICES)
        return clerk_hear_notices(clerk, halt, true, progress, error);
    if (halt->kind == APPLY_UNBOUND) {
        g_autofree char *label = qualified_name_text(halt->table->shape.name);
        return doubt_unbound(clerk, label, halt->position, error);
    }
    return halt->kind == APPLY_INTERRUPTED || refuse_spill(clerk, halt, error);
}
