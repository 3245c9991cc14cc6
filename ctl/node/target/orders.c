#include "ctl/node/target/orders.h"

#include "ctl/node/report.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"
#include "dataplane/message/log_reader.h"
#include "store/control/exceptions.h"

/* ---- Reloads ---- */

/* The source is asked, since only it knows which partitions a pattern's table has. */
static json_t *match_tables(const struct survey *survey, const struct selection *selection)
{
    json_t *labels = json_array();
    for (unsigned index = 0; index < survey->tables->len; index++) {
        if (selection_matches(selection, &((struct table *)survey->tables->pdata[index])->shape))
            json_array_append_new(labels, report_text(survey->labels->pdata[index]));
    }
    return labels;
}

static json_t *list_unmatched(const struct survey *survey, const struct selection *selection)
{
    g_autoptr(GPtrArray) patterns = selection_unmatched(selection, survey->tables);
    json_t *list = json_array();
    for (unsigned index = 0; index < patterns->len; index++)
        json_array_append_new(list, report_text(patterns->pdata[index]));
    return list;
}

/* No pattern can match these, so any order serves them. Their load only finds them gone. */
static json_t *list_vanished(const struct clerk *clerk, const struct survey *survey)
{
    g_autoptr(GPtrArray) outdated = book_tables(clerk->book, PHASE_OUTDATED);
    json_t *labels = json_array();
    for (unsigned index = 0; index < outdated->len; index++) {
        if (!g_hash_table_contains(survey->by_label, outdated->pdata[index]))
            json_array_append_new(labels, report_text(outdated->pdata[index]));
    }
    return labels;
}

static bool note_requested(const struct clerk *clerk, const json_t *labels, struct error *error)
{
    bool noted = true;
    for (size_t index = 0; noted && index < json_array_size(labels); index++) {
        const char *label = json_string_value(json_array_get(labels, index));
        log_info(clerk->subject, "%s will be reloaded, as ordered", label);
        noted = clerk_note(clerk, label, error, .event = TABLE_REQUESTED,
                           .detail = "was ordered to be reloaded");
    }
    return noted;
}

json_t *order_reload(const struct clerk *clerk, const json_t *request, struct error *error)
{
    struct selection *selection = selection_new(member_text(request, "tables"), NULL, error);
    g_autoptr(survey_handle) survey =
        selection != NULL ? surveyor_ask(clerk->surveyor, false, error) : NULL;
    json_auto_t *matched = survey != NULL ? match_tables(survey, selection) : NULL;
    json_auto_t *unmatched = survey != NULL ? list_unmatched(survey, selection) : NULL;
    selection_free(selection);
    if (survey == NULL)
        return json_pack("{ss}", "error", error->text);
    json_auto_t *vanished = list_vanished(clerk, survey);
    if (json_is_true(json_object_get(request, "confirmed")) &&
        !(book_begin(clerk->book, clerk->pg, error) && note_requested(clerk, matched, error) &&
          note_requested(clerk, vanished, error) && book_commit(clerk->book, clerk->pg, error)))
        return NULL;
    if (json_array_size(vanished) > 0)
        json_array_clear(unmatched);
    return json_pack("{sO sO}", "tables", json_array_size(matched) > 0 ? matched : vanished,
                     "unmatched", unmatched);
}

/* ---- Skips ---- */

struct search {
    uint64_t position;
    json_t *found;
};

static bool look_for_transaction(void *context, struct message *message)
{
    struct search *search = context;
    struct log_reader reader = {0};
    struct change change;
    struct slice entry;
    struct error ignored; /* Apply reports it. */
    bool sound = log_reader_open(&reader, message, &ignored);
    while (sound && search->found == NULL &&
           log_reader_next_entry(&reader, &change, &entry, &ignored) == LOG_STEP_CHANGE) {
        if (change.kind == CHANGE_BEGIN && change.transaction.position == search->position)
            search->found = report_transaction(&change.transaction);
    }
    bool is_still_ahead = sound && reader.header.through < search->position;
    log_reader_clear(&reader);
    return is_still_ahead;
}

/* Lists those that are still to come. With a position, only that one, which is taken back. */
static json_t *review_skips(const struct clerk *clerk, const struct standing *standing,
                            uint64_t cancelled, struct error *error)
{
    g_autoptr(GArray) skips = skips_read(clerk->pg, clerk->key, error);
    json_auto_t *list = json_array();
    for (unsigned index = 0; skips != NULL && index < skips->len; index++) {
        uint64_t position = g_array_index(skips, uint64_t, index);
        if (position <= standing->position || (cancelled != 0 && position != cancelled))
            continue;
        if (cancelled != 0 && !skips_cancel(clerk->pg, clerk->key, position, error))
            return NULL;
        json_array_append_new(list, json_pack("{so}", "position", report_position(position)));
    }
    return skips != NULL ? json_pack("{sO}", "skipped", list) : NULL;
}

json_t *order_skip(const struct clerk *clerk, const struct standing *standing,
                   const json_t *request, struct error *error)
{
    struct search search = {.position = member_position(request, "skip")};
    if (json_is_true(json_object_get(request, "reviews")))
        return review_skips(clerk, standing, search.position, error);
    if (search.position == 0)
        search.position = standing->stuck_at;
    if (search.position == 0 &&
        !exceptions_first_stop(clerk->pg, clerk->key, standing->position, &search.position, error))
        return NULL;
    const struct queue_visitor visitor = {.visit = look_for_transaction, .context = &search};
    uint64_t latest = member_position(request, "through");
    if (search.position > standing->position && (latest == 0 || search.position <= latest) &&
        !queue_browse(standing->queue, search.position - 1, &visitor, error))
        return json_pack("{ss}", "error", error->text);
    json_auto_t *found = search.found;
    if (found != NULL && json_is_true(json_object_get(request, "confirmed"))) {
        if (!skips_add(clerk->pg, clerk->key, search.position, error))
            return NULL;
        log_warning(clerk->subject,
                    "will skip the transaction at " LSN_FORMAT
                    ", as ordered, and keep it in tailrace.exceptions",
                    LSN_PARTS(search.position));
    }
    return json_pack("{s[O*]}", "skipped", found);
}
