/* What the log's notices mean for the tables. */
#include "ctl/node/schema/tailor.h"
#include "ctl/node/target/orders.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"
#include "store/control/marker.h"

/* The source is asked at most once, and only about a partition that the target still has. */
static bool check_partitions_followed(const struct clerk *clerk, const struct apply_outcome *halt,
                                      struct error *error)
{
    g_autoptr(survey_handle) survey = NULL;
    for (unsigned index = 0; index < halt->notices->len; index++) {
        const struct notice *notice = halt->notices->pdata[index];
        g_autofree char *label = qualified_name_text(notice->table->shape.name);
        if (notice->kind != CHANGE_GONE || notice->table->shape.ancestor_count == 0 ||
            subscription_follows(clerk->subscription, notice->table) ||
            !clerk_is_news(clerk, label, halt->position) ||
            clerk_require_detached(clerk, label, error))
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
    uint64_t position; /* As of which they hold. */
    bool of_spill;
    bool skipped;
    GHashTable *spared; /* The labels of tables that a reload of all leaves out. */
};

/* A reload would bring over the very thing that the operator has had skipped. */
static bool doubt_one(const struct hearing *hearing, const char *label, const char *reason,
                      struct error *error)
{
    const struct clerk *clerk = hearing->clerk;
    if (!hearing->skipped)
        return clerk_doubt(clerk, label, hearing->position, reason, error);
    g_autofree char *detail = g_strconcat(reason, ", in a transaction that was skipped", NULL);
    return clerk_note(clerk, label, error, .event = TABLE_REJECTED, .position = hearing->position,
                      .detail = detail);
}

static bool doubt_all(const struct hearing *hearing, const char *reason, struct error *error)
{
    const struct clerk *clerk = hearing->clerk;
    g_autoptr(GPtrArray) labels =
        book_tables(clerk->book, hearing->of_spill ? PHASE_CATCHING_UP : PHASE_COUNT);
    bool noted = true;
    for (unsigned index = 0; noted && index < labels->len; index++) {
        const char *label = labels->pdata[index];
        noted = clerk_phase_of(clerk, label) == PHASE_GONE || label_is_bookmark(label) ||
                !clerk_is_news(clerk, label, hearing->position) ||
                g_hash_table_contains(hearing->spared, label) ||
                doubt_one(hearing, label, reason, error);
    }
    return noted;
}

/* The main stream gets past a reload of all as past any other: by its own entry in the book. */
static bool note_notice(const struct hearing *hearing, const struct notice *notice,
                        const char *label, struct error *error)
{
    const struct clerk *clerk = hearing->clerk;
    uint64_t position = hearing->position;
    if (notice->kind != CHANGE_GONE) {
        g_autofree char *reason = g_strconcat(notice->reason, " on the source", NULL);
        if (!table_stands_for_all(notice->table))
            return doubt_one(hearing, label, reason, error);
        return doubt_all(hearing, reason, error) &&
               (hearing->of_spill || notice->kind == CHANGE_RECAPTURED ||
                clerk_note(clerk, label, error, .event = TABLE_GONE, .position = position,
                           .detail = "marks the last reload of every table"));
    }
    if (book_find(clerk->book, label).life.contents == CONTENTS_OURS)
        log_warning("table_gone", clerk->subject, "%s is gone from the source, where it %s%s",
                    label, notice->reason, clerk_fate_of_copy(clerk));
    return clerk_note(clerk, label, error, .event = TABLE_GONE, .position = position,
                      .detail = notice->reason);
}

bool notice_is_order(const struct notice *notice)
{
    return notice->kind == CHANGE_SIGNAL && !g_str_has_prefix(notice->reason, MARKER_PLEA) &&
           !g_str_has_prefix(notice->reason, MARKER_BURIAL);
}

static bool has_orders(const struct apply_outcome *halt)
{
    for (unsigned index = 0; index < halt->notices->len; index++) {
        if (notice_is_order(halt->notices->pdata[index]))
            return true;
    }
    return false;
}

/* Under the lock. Anybody who can connect to the source can send one, so a bad one stops nothing.
 */
static bool obey_signals(const struct clerk *clerk, const struct apply_outcome *halt,
                         const struct survey *survey, struct error *error)
{
    for (unsigned index = 0; index < halt->notices->len; index++) {
        const struct notice *notice = halt->notices->pdata[index];
        g_auto(signal_handle) signal = {0};
        struct error fault;
        if (!notice_is_order(notice))
            continue;
        if (!signal_parse(notice->reason, &signal, &fault)) {
            fail_within(&fault, "the signal \"%.100s\" at " LSN_FORMAT " does nothing",
                        notice->reason, LSN_PARTS(halt->position));
            log_warning("signal_unused", clerk->subject, "%s", fault.text);
        } else if (signal_is_for(&signal, clerk->key->cluster, clerk->key->subscription,
                                 pg_database(clerk->pg)->node) &&
                   !order_by_signal(clerk, survey, &signal, halt->position, error)) {
            return false;
        }
    }
    return true;
}

/* Under the lock. The writer has applied all before that transaction, which has no rows. */
static bool move_past(const struct hearing *hearing, uint64_t position, struct progress *progress,
                      struct error *error)
{
    const struct clerk *clerk = hearing->clerk;
    *(hearing->of_spill ? &progress->spill_position : &progress->position) = position;
    return progress_store(clerk->pg, clerk->key, progress, error) &&
           (hearing->of_spill || progress_move(clerk->pg, clerk->key, position, error));
}

/* The labels of the notices that are news, and NULL for the others. All are judged before any is
 * noted: once a table is gone as of this position, the notice that it came back would seem old. */
static GPtrArray *list_news(const struct hearing *hearing, const struct apply_outcome *halt,
                            const struct verdicts *verdicts)
{
    const struct clerk *clerk = hearing->clerk;
    GPtrArray *labels = g_ptr_array_new_with_free_func(g_free);
    for (unsigned index = 0; index < halt->notices->len; index++) {
        const struct notice *notice = halt->notices->pdata[index];
        g_autofree char *label = qualified_name_text(notice->table->shape.name);
        bool news = table_stands_for_all(notice->table) ||
                    (!label_is_bookmark(label) && clerk_is_news(clerk, label, hearing->position) &&
                     !verdicts_excuse(verdicts, notice->kind, label) &&
                     (!hearing->of_spill || clerk_phase_of(clerk, label) == PHASE_CATCHING_UP));
        if (notice->kind == CHANGE_SPARED)
            g_hash_table_add(hearing->spared, g_steal_pointer(&label));
        g_ptr_array_add(labels, news ? g_steal_pointer(&label) : NULL);
    }
    return labels;
}

static bool note_news(const struct hearing *hearing, const struct apply_outcome *halt,
                      const struct verdicts *verdicts, struct error *error)
{
    g_autoptr(GPtrArray) labels = list_news(hearing, halt, verdicts);
    bool noted = true;
    for (unsigned index = 0; noted && index < labels->len; index++)
        noted = labels->pdata[index] == NULL ||
                note_notice(hearing, halt->notices->pdata[index], labels->pdata[index], error);
    for (size_t index = 0; noted && index < json_array_size(verdicts->doubted); index++)
        noted = doubt_one(hearing, json_string_value(json_array_get(verdicts->doubted, index)),
                          "was altered on the source in a way that its rows cannot follow", error);
    return noted;
}

bool clerk_note_heard(const struct clerk *clerk, uint64_t position, struct error *error)
{
    return clerk_note(clerk, LABEL_OF_SIGNALS, error, .event = TABLE_GONE, .position = position,
                      .detail = "marks the last signal or alteration");
}

/* They are noted together. The spill may be ahead of the main stream, and so speaks only for its
 * own tables. */
bool clerk_hear_notices(const struct clerk *clerk, const struct apply_outcome *halt, bool of_spill,
                        struct progress *progress, struct error *error)
{
    bool is_news = !of_spill && clerk_is_news(clerk, LABEL_OF_SIGNALS, halt->position);
    bool signals = is_news && has_orders(halt);
    bool alters = is_news && halt->has_alterations;
    g_autoptr(survey_handle) survey = signals ? surveyor_ask(clerk->surveyor, false, error) : NULL;
    g_auto(verdicts_handle) verdicts = {0};
    if ((signals && survey == NULL) || (alters && !tailor_alter(clerk, halt, &verdicts, error)) ||
        !check_partitions_followed(clerk, halt, error) ||
        !book_begin(clerk->book, clerk->pg, error))
        return false;
    g_autoptr(GHashTable) spared = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    const struct hearing hearing = {clerk, MAX(halt->position, halt->recaptured_at), of_spill,
                                    halt->skipped, spared};
    return note_news(&hearing, halt, &verdicts, error) &&
           (!signals || obey_signals(clerk, halt, survey, error)) &&
           (!(is_news && (halt->has_signals || alters)) ||
            clerk_note_heard(clerk, halt->position, error)) &&
           (halt->recaptured_at == 0 || move_past(&hearing, halt->position, progress, error)) &&
           book_commit(clerk->book, clerk->pg, error);
}
