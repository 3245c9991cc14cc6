/* Agreeing with the source on its stream, and on the tables that it covers. */
#include "ctl/node/target/clerk.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"
#include "dataplane/channel/sender.h"
#include "store/control/cuts.h"
#include "store/control/exceptions.h"
#include "store/control/roster.h"

enum {
    TIMELINE_DIGITS = 8
};

bool clerk_check_definition(const struct subscription_config *subscription,
                            const struct survey *survey, struct error *error)
{
    return strcmp(survey->definition, subscription->definition) == 0 ||
           fail(error, ERROR_OPERATOR,
                "the subscription covers \"%.350s\" here, but \"%.350s\" on node %s; give both the "
                "same configuration file, and run `tailrace reconfigure`",
                subscription->definition, survey->definition, subscription->source->name);
}

static bool note_new_mappings(const struct clerk *clerk, const struct survey *survey,
                              struct error *error)
{
    g_autoptr(PGresult) stored = tables_read(clerk->pg, clerk->key, error);
    for (int row = 0; row < PQntuples(stored); row++) {
        const char *label = PQgetvalue(stored, row, STORED_NAME);
        const struct table *table = g_hash_table_lookup(survey->by_label, label);
        bool is_loaded = book_find(clerk->book, label).life.contents == CONTENTS_OURS;
        if (table != NULL && is_loaded &&
            table->shape.destination.mapping != (uint64_t)pg_number(stored, row, STORED_MAPPING) &&
            !clerk_doubt(clerk, label, 0, "has another mapping", error))
            return false;
    }
    return stored != NULL;
}

/* `skipped`: the source has had a definition in between, which this node never saw. */
static bool note_new_definition(const struct clerk *clerk, const struct survey *survey,
                                bool skipped, struct error *error)
{
    static const char doubt[] = "may have been out of the subscription for a time";
    g_autoptr(GPtrArray) known = book_tables(clerk->book, PHASE_COUNT);
    bool noted = true;
    for (unsigned index = 0; noted && index < known->len; index++) {
        const char *label = known->pdata[index];
        if (label_is_bookmark(label))
            continue;
        if (!g_hash_table_contains(survey->by_label, label)) {
            noted = clerk_note(clerk, label, error, .event = TABLE_DESELECTED);
        } else if (skipped) {
            log_warning("table_reload", clerk->subject, "%s %s, and needs a reload", label, doubt);
            noted = clerk_note(clerk, label, error, .event = TABLE_DOUBTED, .detail = doubt);
        }
    }
    return noted && note_new_mappings(clerk, survey, error);
}

/* The rest of these are under the lock. */

bool clerk_rebase(const struct clerk *clerk, struct progress *progress, uint64_t position,
                  struct error *error)
{
    progress->position = position;
    progress->spill_position = progress->forebear = 0;
    progress->anchor = progress->spill_anchor = (struct anchor){0};
    const struct progress_key lead = {clerk->key->cluster,
                                      subscription_lead(clerk->subscription)->name};
    return progress_store(clerk->pg, clerk->key, progress, error) &&
           cuts_forget(clerk->pg, &lead, clerk->subscription->source->name, error) &&
           progress_move(clerk->pg, clerk->key, position, error) &&
           skips_forget(clerk->pg, clerk->key, UINT64_MAX, error) &&
           roster_forget(clerk->pg, clerk->key, error) &&
           book_note_all(clerk->book, clerk->pg, PHASE_COUNT,
                         (struct book_note){.event = TABLE_REBASED}, error);
}

static bool note_cold(const struct clerk *clerk, struct progress *progress, struct error *error)
{
    const struct book_note note = {.event = TABLE_REQUESTED, .detail = "is part of a cold start"};
    if (clerk->subscription->lead != NULL)
        return clerk_rebase(clerk, progress, 0, error);
    log_warning("ordered", clerk->subject,
                "starts cold, as ordered: every table will be loaded again");
    return clerk_rebase(clerk, progress, 0, error) &&
           book_note_all(clerk->book, clerk->pg, PHASE_COUNT, note, error);
}

bool clerk_repair_all(const struct clerk *clerk, struct error *error)
{
    log_warning("ordered", clerk->subject,
                "takes up the log of node %s, as ordered: every table will be repaired",
                clerk->subscription->source->name);
    g_autoptr(GPtrArray) labels = book_tables(clerk->book, PHASE_COUNT);
    bool noted = true;
    for (unsigned index = 0; noted && index < labels->len; index++) {
        const char *label = labels->pdata[index];
        struct table_life life = book_find(clerk->book, label).life;
        if (life.contents == CONTENTS_OURS && !table_is_halted(life.phase))
            noted = clerk_note(clerk, label, error, .event = TABLE_FILLED,
                               .detail = "may have rows that the source does not");
    }
    return noted;
}

/* In the same log it never goes back, which would apply changes twice. */
static bool note_ordered_position(const struct clerk *clerk, const struct survey *survey,
                                  struct progress *progress, struct error *error)
{
    uint64_t ordered = survey->stream.ordered_position;
    bool same_log = strcmp(survey->identity, progress->source_identity) == 0 &&
                    survey->stream.beginning == BEGINNING_AT_POSITION &&
                    progress->position <= survey->stream.start;
    if (same_log && ordered <= progress->position) {
        log_info("applying", clerk->subject, "is at " LSN_FORMAT " already, and goes on from there",
                 LSN_PARTS(progress->position));
        return true;
    }
    log_warning("ordered", clerk->subject,
                "goes on from " LSN_FORMAT ", as ordered, and not from " LSN_FORMAT
                "; no earlier commit is applied",
                LSN_PARTS(ordered), LSN_PARTS(progress->position));
    return clerk_rebase(clerk, progress, ordered, error);
}

/* An identity ends with its timeline. A later one may go on from ours, which only the time of our
 * last commit can show. */
static bool may_be_same_log(const struct survey *survey, const struct progress *progress)
{
    int order = strcmp(survey->identity, progress->source_identity);
    size_t length = strlen(survey->identity) - MIN(strlen(survey->identity), TIMELINE_DIGITS);
    return order == 0 ||
           (order > 0 && strncmp(survey->identity, progress->source_identity, length) == 0 &&
            progress_anchor(progress, progress->position).time != 0);
}

/* The sender has the last word, since it can compare our position with the source's log. */
static bool check_continues(const struct clerk *clerk, const struct survey *survey,
                            const struct progress *progress, struct error *error)
{
    const char *source = clerk->subscription->source->name;
    if (!may_be_same_log(survey, progress))
        return fail(error, ERROR_OPERATOR,
                    "node %s now reads another server, database or timeline than the one that was "
                    "applied up to " LSN_FORMAT "; correct its `database`, or " FIX_START_COLD,
                    source, LSN_PARTS(progress->position));
    if (progress->position > survey->stream.start)
        return sender_fail_forked(progress->position, error);
    log_warning("stream_renewed", clerk->subject,
                "node %s has begun a new stream, as after losing its data_dir, and is asked for "
                "the changes since " LSN_FORMAT,
                source, LSN_PARTS(progress->position));
    return true;
}

static bool adopt_stream(const struct clerk *clerk, const struct survey *survey,
                         struct progress *progress, struct error *error)
{
    progress->forebear = progress->incarnation;
    if (progress->position == 0)
        return clerk_rebase(clerk, progress, 0, error);
    if (survey->stream.beginning == BEGINNING_COLD)
        return note_cold(clerk, progress, error);
    if (survey->stream.beginning == BEGINNING_REPAIRED)
        return clerk_rebase(clerk, progress, 0, error) && clerk_repair_all(clerk, error);
    if (survey->stream.beginning == BEGINNING_SPENT)
        return fail(
            error, ERROR_OPERATOR,
            "the target went back to before node %s was started with --from-lsn, so there "
            "is no telling what it lacks; start this node with `tailrace run --cold`, which "
            "reloads every table",
            clerk->subscription->source->name);
    return survey->stream.beginning == BEGINNING_WARM
               ? check_continues(clerk, survey, progress, error)
               : note_ordered_position(clerk, survey, progress, error);
}

bool clerk_agree_terms(const struct clerk *clerk, struct progress *progress, bool loading,
                       struct error *error)
{
    g_autoptr(survey_handle) survey = surveyor_ask(clerk->surveyor, false, error);
    if (survey == NULL || !clerk_check_definition(clerk->subscription, survey, error))
        return false;
    bool is_new = survey->stream.incarnation != progress->incarnation;
    if (is_new && loading)
        return fail(error, ERROR_UNAVAILABLE, "a load from the source's last stream is ending");
    uint64_t last_generation = is_new ? 0 : progress->generation;
    if (!book_begin(clerk->book, clerk->pg, error) ||
        (is_new && !adopt_stream(clerk, survey, progress, error)))
        return false;
    bool is_return = clerk->subscription->lead != NULL;
    if (!is_return && survey->generation != last_generation &&
        !note_new_definition(clerk, survey, survey->generation != last_generation + 1, error))
        return false;
    progress->incarnation = survey->stream.incarnation;
    progress->generation = survey->generation;
    g_strlcpy(progress->source_identity, survey->identity, sizeof progress->source_identity);
    g_autoptr(GPtrArray) news = g_ptr_array_new();
    return (is_return
                ? progress->position != 0 || clerk_rebase(clerk, progress, survey->opening, error)
                : clerk_note_survey(clerk, survey, news, error) &&
                      clerk_enrol(clerk, survey, news, error)) &&
           progress_store(clerk->pg, clerk->key, progress, error) &&
           book_commit(clerk->book, clerk->pg, error);
}

bool clerk_start_cold(const struct clerk *clerk, struct progress *progress, struct error *error)
{
    return book_begin(clerk->book, clerk->pg, error) && note_cold(clerk, progress, error) &&
           book_commit(clerk->book, clerk->pg, error);
}
