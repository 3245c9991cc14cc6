/* Changes that cannot wait for an image: the log's alterations, and what a row needs at once. */
#include "apply/ddl/patches.h"
#include "ctl/node/report.h"
#include "ctl/node/schema/parts.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/lsn.h"

/* An alteration outdates an image that is on its way, so a stream of them would leave none of use.
 */
#define FETCH_PATIENCE (2 * SECOND)
#define FETCH_PAUSE (2 * MILLISECOND)

static char *name_notice(enum change_kind kind, const char *label)
{
    return g_strdup_printf("%d %s", kind, label);
}

bool verdicts_excuse(const struct verdicts *verdicts, enum change_kind kind, const char *label)
{
    g_autofree char *name = name_notice(kind, label);
    return fact_has(verdicts->excused, name);
}

void verdicts_clear(struct verdicts *verdicts)
{
    json_decref(verdicts->excused);
    json_decref(verdicts->doubted);
}

/* ---- Ahead of the stream ---- */

static bool fit_outline(const struct clerk *clerk, bool of_tables, bool *has_acted,
                        struct error *error)
{
    struct tailor *tailor = clerk->tailor;
    g_autoptr(image_handle) outline = image_fetch(clerk->surveyor, clerk->pg, clerk->key,
                                                  clerk->subscription, IMAGE_OUTLINE, true, error);
    g_autoptr(GString) keys = g_string_new("{}");
    const char *key = NULL;
    json_t *object = NULL;
    json_object_foreach(outline != NULL ? outline->facts : NULL, key, object)
    {
        if (!fact_has(object, "outside") && !fact_is(object, "LARGE OBJECT"))
            pg_list_add(keys, key);
    }
    json_auto_t *bases =
        outline != NULL ? roster_read(clerk->pg, clerk->key, keys->str, error) : NULL;
    if (bases == NULL)
        return false;
    g_auto(booking_handle) booking;
    booking_start(&booking, clerk, counter_read(&tailor->options.stream->position), false);
    booking.fitting.statements = outline->statements;
    json_object_foreach(outline->facts, key, object)
    {
        struct revision *revision =
            fact_has(object, "outside")
                ? NULL
                : patch_to_loosen(key, json_object_get(bases, key), object, of_tables);
        if (revision != NULL)
            revision->is_dry = clerk->subscription->ddl == DDL_STOP;
        booking_admit(&booking, revision);
    }
    if (!booking_run(&booking, error))
        return false;
    tailor->loosened = of_tables ? outline->digest : tailor->loosened;
    tailor->has_exact_log = outline->has_exact_log;
    *has_acted = booking.fitting.statement_count > 0;
    return true;
}

static bool loosen(const struct clerk *clerk, bool *lags, bool *has_acted, struct error *error)
{
    const struct tailor *tailor = clerk->tailor;
    uint64_t digest = image_ask_digest(clerk->surveyor, error);
    *lags = digest != 0 && digest != atomic_load(&tailor->digest);
    bool sound = digest != 0 && (!*lags || digest == tailor->loosened ||
                                 fit_outline(clerk, true, has_acted, error));
    surveyor_cancel(clerk->surveyor);
    return sound;
}

bool tailor_loosen(const struct clerk *clerk, bool *lags, struct error *error)
{
    bool has_acted = false;
    return loosen(clerk, lags, &has_acted, error);
}

/* Without an exact log, a constraint may have been away for a time, and left no trace. */
bool tailor_excuse_rejection(const struct clerk *clerk, struct apply_outcome *halt,
                             struct error *error)
{
    bool lags = false;
    bool has_acted = false;
    if (halt->kind != APPLY_REJECTED || halt->sqlstate[0] != '2' ||
        !subscription_follows(clerk->subscription, halt->table))
        return true;
    /* With the source away, it is a rejection like any other. */
    if (!loosen(clerk, &lags, &has_acted, error))
        return PQtransactionStatus(pg_connection(clerk->pg)) == PQTRANS_IDLE;
    bool reloads = lags && !has_acted && !clerk->tailor->has_exact_log &&
                   g_regex_match_simple("^(22|23502|23514)", halt->sqlstate, 0, 0);
    g_autofree char *label = qualified_name_text(halt->table->shape.name);
    if (reloads &&
        !(book_begin(clerk->book, clerk->pg, error) &&
          clerk_doubt(clerk, label, halt->position, "cannot take the queued changes", error) &&
          book_commit(clerk->book, clerk->pg, error)))
        return false;
    if (has_acted || reloads)
        apply_outcome_clear(halt);
    return true;
}

/* ---- The log's ---- */

/* An image from before the alteration is fitted now, or never. */
static bool settle_image(const struct clerk *clerk, const struct apply_outcome *halt,
                         struct error *error)
{
    struct tailor *tailor = clerk->tailor;
    uint64_t deadline = clock_now() + FETCH_PATIENCE;
    while (atomic_load(&tailor->is_fetching) && clock_now() < deadline &&
           halt_pause(tailor->database->halt, FETCH_PAUSE))
        continue;
    tailor_collect_image(tailor);
    if (tailor->image != NULL && !tailor->is_image_fitted &&
        tailor->image->position < halt->position &&
        !tailor_fit_image(clerk, halt->position - 1, error))
        return false;
    g_array_append_val(tailor->unseen, halt->xid);
    tailor_collect_image(tailor);
    return true;
}

static bool plan(struct booking *booking, json_t *alterations, bool *lacks_type,
                 struct error *error)
{
    struct fitting *fitting = &booking->fitting;
    g_ptr_array_set_size(fitting->revisions, 0);
    if (!patches_from_log(fitting, alterations, lacks_type, error))
        return false;
    gsize count = 0;
    g_autofree struct revision **revisions =
        (struct revision **)g_ptr_array_steal(fitting->revisions, &count);
    for (gsize index = 0; index < count; index++) {
        revisions[index]->is_dry = booking->clerk->subscription->ddl == DDL_STOP;
        mason_cancel(booking->clerk->tailor->mason, revisions[index]->key);
        booking_admit(booking, revisions[index]);
    }
    return true;
}

/* A label's new name holds for every table, or for none. */
static bool have_types_held(const struct booking *booking, json_t *alterations)
{
    const GPtrArray *revisions = booking->fitting.revisions;
    unsigned count = 0;
    const char *key = NULL;
    json_t *entry = NULL;
    json_object_foreach(alterations, key, entry) count += g_str_has_prefix(key, "1247:") ? 1 : 0;
    for (unsigned index = 0; index < revisions->len; index++) {
        const struct revision *revision = revisions->pdata[index];
        count -= g_str_has_prefix(revision->key, "1247:") && fact_has(alterations, revision->key) &&
                 patch_has_held(revision);
    }
    return count == 0;
}

static void excuse(struct verdicts *verdicts, enum change_kind kind, const char *label)
{
    g_autofree char *name = name_notice(kind, label);
    json_object_set_new(verdicts->excused, name, json_true());
}

/* A filter goes by the table's name, so under another it may have another. */
static void judge(const struct booking *booking, json_t *alterations, struct verdicts *verdicts)
{
    const struct clerk *clerk = booking->clerk;
    const GPtrArray *revisions = booking->fitting.revisions;
    bool types_held = have_types_held(booking, alterations);
    for (unsigned index = 0; index < revisions->len; index++) {
        const struct revision *revision = revisions->pdata[index];
        const json_t *entry = json_object_get(alterations, revision->key);
        if (!fact_is(revision->base, "TABLE") || revision->want == NULL)
            continue;
        g_autofree char *label = fact_label(revision->base, NULL);
        enum table_phase phase = clerk_phase_of(clerk, label);
        const char *was = fact_text(entry, "was");
        const struct table_shape shape = {.name = fact_name(revision->base)};
        bool is_renamed = g_strcmp0(was, label) != 0;
        bool may_be_remapped =
            is_renamed && (fact_has(revision->base, "filtered") ||
                           mappings_find(&clerk->subscription->mappings, &shape) != NULL);
        if (types_held && patch_has_held(revision) &&
            g_strcmp0(fact_text(entry, "is"), label) == 0 && was != NULL &&
            table_in_main_stream(phase) && !may_be_remapped) {
            excuse(verdicts, CHANGE_GONE, was);
            excuse(verdicts, CHANGE_RELOAD, label);
        } else if ((fact_has(entry, "reshaped") || fact_has(entry, "name")) &&
                   phase != PHASE_UNKNOWN && phase != PHASE_GONE) {
            json_array_append_new(verdicts->doubted, json_string(label));
        }
    }
}

static bool make_alterations(const struct clerk *clerk, uint64_t position, json_t *alterations,
                             struct verdicts *verdicts, struct error *error)
{
    g_auto(booking_handle) booking;
    bool lacks_type = false;
    bool has_acted = false;
    booking_start(&booking, clerk, position, true);
    if (!plan(&booking, alterations, &lacks_type, error))
        return false;
    /* Without the type the table is reloaded, which is no reason to wait for the source. */
    bool is_sound = !lacks_type || fit_outline(clerk, false, &has_acted, error) ||
                    PQtransactionStatus(pg_connection(clerk->pg)) == PQTRANS_IDLE;
    if (lacks_type)
        surveyor_cancel(clerk->surveyor);
    if (!is_sound || (has_acted && !plan(&booking, alterations, &lacks_type, error)) ||
        !booking_run(&booking, error))
        return false;
    judge(&booking, alterations, verdicts);
    return true;
}

bool tailor_alter(const struct clerk *clerk, const struct apply_outcome *halt,
                  struct verdicts *verdicts, struct error *error)
{
    const struct subscription_config *subscription = clerk->subscription;
    *verdicts = (struct verdicts){json_object(), json_array()};
    if (subscription->ddl == DDL_IGNORE || subscription->mappings.in_place)
        return true;
    for (unsigned index = 0; index < halt->notices->len; index++) {
        const struct notice *notice = halt->notices->pdata[index];
        bool lags = false;
        if (notice->kind == CHANGE_ALTERING && notice->reason[0] != '\0')
            return tailor_loosen(clerk, &lags, error);
        if (notice->kind != CHANGE_ALTERED)
            continue;
        json_auto_t *alterations = json_loads(notice->reason, 0, NULL);
        if (!json_is_object(alterations))
            return fail(error, ERROR_OPERATOR,
                        "the alteration at " LSN_FORMAT " is malformed; " FIX_SAME_RELEASE,
                        LSN_PARTS(halt->position));
        return settle_image(clerk, halt, error) &&
               make_alterations(clerk, halt->position, alterations, verdicts, error);
    }
    return true;
}
