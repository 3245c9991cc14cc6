/* Taking up the stream of a node to which the writing role has moved. */
#include "capture/snapshot/inventory.h"
#include "ctl/node/report.h"
#include "ctl/node/schema/image.h"
#include "ctl/node/target/columns.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"
#include "store/control/moves.h"
#include "store/control/roster.h"
#include "store/schema/facts.h"

static const struct member *find_member(const struct clerk *clerk)
{
    return course_member(&clerk->subscription->course, pg_database(clerk->pg)->node);
}

bool clerk_has_ticket(const struct clerk *clerk, const struct progress *progress)
{
    const struct member *member = clerk->subscription->lead == NULL ? find_member(clerk) : NULL;
    return member != NULL && member->entry != ENTRY_NONE && member->ticket != progress->ticket;
}

/* The labels of the portrait's tables, as a set. */
static json_t *list_portrayed(const json_t *facts)
{
    json_t *labels = json_object();
    const char *key = NULL;
    json_t *object = NULL;
    json_object_foreach((json_t *)facts, key, object)
    {
        g_autofree char *label = fact_is(object, "TABLE") ? fact_label(object, NULL) : NULL;
        if (label != NULL)
            json_object_set_new(labels, label, json_true());
    }
    return labels;
}

static bool inherit_table(const struct clerk *clerk, const struct source_table *own,
                          struct error *error)
{
    const struct binding binding = {.table = own->table, .label = own->label};
    return clerk_note(clerk, own->label, error, .event = TABLE_INHERITED, .oid = own->oid) &&
           tables_store_destination(clerk->pg, clerk->key, own->table, true, error) &&
           columns_note_loaded(clerk, &binding, error);
}

/* An old source's tables are the copies, but for any that the heir never had. Those that the heir
 * has made since are announced in its log. */
static bool inherit_tables(const struct clerk *clerk, const struct survey *survey,
                           const struct inventory *own, const json_t *facts, struct error *error)
{
    json_auto_t *portrayed = list_portrayed(facts);
    for (unsigned index = 0; index < own->tables->len; index++) {
        const struct source_table *table = own->tables->pdata[index];
        bool is_shared = facts != NULL ? fact_has(portrayed, table->label)
                                       : g_hash_table_contains(survey->by_label, table->label);
        if (is_shared && clerk_phase_of(clerk, table->label) == PHASE_UNKNOWN &&
            !inherit_table(clerk, table, error))
            return false;
    }
    for (unsigned index = 0; index < survey->labels->len; index++) {
        const char *label = survey->labels->pdata[index];
        if ((facts == NULL || fact_has(portrayed, label)) &&
            !clerk_note(clerk, label, error, .event = TABLE_LISTED))
            return false;
    }
    return true;
}

/* With `is_exact`, views and large objects have the heir's contents too. What the database lacks is
 * left out, and so is created. */
static bool inherit_roster(const struct clerk *clerk, const json_t *portrait, bool is_exact,
                           struct error *error)
{
    const struct facts_query query = {selection_is_whole(clerk->subscription->selection),
                                      .of_target = true};
    json_auto_t *listing = facts_list(clerk->pg, &query, error);
    json_auto_t *present = facts_by_identity(listing);
    const char *key = NULL;
    json_t *object = NULL;
    bool stored = listing != NULL;
    json_object_foreach(stored ? json_object_get(portrait, "facts") : NULL, key, object)
    {
        g_autofree char *identity = fact_identity(object);
        if (fact_has(object, "outside") || fact_has(object, "unreadable") ||
            !fact_has(present, identity))
            continue;
        stored = stored &&
                 roster_store(clerk->pg, clerk->key, key, object, fact_digest(object), error) &&
                 (!is_exact || !fact_has(object, "contents") ||
                  roster_store_contents(clerk->pg, clerk->key, key, member_text(object, "contents"),
                                        error));
    }
    json_auto_t *cover =
        json_pack("{ss ss ss ss* sb}", "kind", "COVER", "schema", "", "name", "", "database",
                  fact_text(portrait, "database"), "has_begun", is_exact);
    return stored && roster_store(clerk->pg, clerk->key, ROSTER_COVER, cover, 0, error) &&
           roster_store_contents(clerk->pg, clerk->key, ROSTER_COVER, "again", error);
}

/* Without the move's seal, the database has since lost rows that it had then. */
bool clerk_take_up(const struct clerk *clerk, struct progress *progress, struct error *error)
{
    const struct subscription_config *subscription = clerk->subscription;
    const struct member *member = find_member(clerk);
    bool is_exact = member->entry == ENTRY_AS_IT_IS && progress->seal == member->ticket;
    uint64_t position = is_exact ? subscription->course.junction.opening : 0;
    g_autoptr(survey_handle) survey = surveyor_ask(clerk->surveyor, false, error);
    if (survey == NULL || !clerk_check_definition(subscription, survey, error))
        return false;
    json_auto_t *portrait = image_ask(clerk->surveyor, LOAD_PORTRAIT, json_object(), error);
    const json_t *facts = json_object_get(portrait, "facts");
    if (facts != NULL && !facts_are_sound(facts))
        return load_fail_malformed(error);
    g_autoptr(inventory_handle) own =
        portrait != NULL ? inventory_take(clerk->pg, subscription->selection, error) : NULL;
    progress->incarnation = survey->stream.incarnation;
    progress->generation = survey->generation;
    g_strlcpy(progress->source_identity, survey->identity, sizeof progress->source_identity);
    if (own == NULL || !book_begin(clerk->book, clerk->pg, error) ||
        !clerk_rebase(clerk, progress, position, error) ||
        !inherit_tables(clerk, survey, own, facts, error) ||
        !inherit_roster(clerk, portrait, is_exact, error) ||
        !(is_exact || clerk_repair_all(clerk, error)) ||
        !moves_spend_ticket(clerk->pg, clerk->key, member->ticket, error) ||
        !book_commit(clerk->book, clerk->pg, error))
        return false;
    progress->ticket = member->ticket;
    if (is_exact)
        log_info("applying", clerk->subject, "takes up the log of node %s at " LSN_FORMAT,
                 subscription->source->name, LSN_PARTS(position));
    return true;
}
