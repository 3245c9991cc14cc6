#include "ctl/node/target/orders.h"

#include "ctl/node/report.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"
#include "dataplane/message/log_reader.h"
#include "store/control/exceptions.h"

/* ---- Tables ---- */

static bool is_meant(const struct clerk *clerk, const struct verb_rule *verb, const char *label)
{
    return verb->by_log || !table_is_halted(clerk_phase_of(clerk, label));
}

/* The source is asked, since only it knows which partitions a pattern's table has. No pattern can
 * match a table that it no longer has, so any reload serves those, and only finds them gone. */
static GPtrArray *match_tables(const struct clerk *clerk, const struct survey *survey,
                               const struct verb_rule *verb, const struct selection *selection)
{
    GPtrArray *labels = g_ptr_array_new_with_free_func(g_free);
    for (unsigned index = 0; index < survey->tables->len; index++) {
        const struct table *table = survey->tables->pdata[index];
        if ((selection == NULL || selection_matches(selection, &table->shape)) &&
            is_meant(clerk, verb, survey->labels->pdata[index]))
            g_ptr_array_add(labels, g_strdup(survey->labels->pdata[index]));
    }
    g_autoptr(GPtrArray) known = book_tables(clerk->book, PHASE_COUNT);
    for (unsigned index = 0; index < known->len; index++) {
        const char *label = known->pdata[index];
        enum table_phase phase = clerk_phase_of(clerk, label);
        bool served = verb->by_log ? selection == NULL && phase != PHASE_GONE
                                   : verb->event == TABLE_REQUESTED && phase == PHASE_OUTDATED;
        if (served && !label_is_bookmark(label) && !g_hash_table_contains(survey->by_label, label))
            g_ptr_array_add(labels, g_strdup(label));
    }
    return labels;
}

static bool note_verb(const struct clerk *clerk, const struct survey *survey,
                      const struct signal *signal, const GPtrArray *labels, uint64_t position,
                      struct error *error)
{
    const struct verb_rule *verb = signal->verb;
    g_autofree char *detail =
        verb->by_log && position != 0
            ? g_strdup_printf("%s at " LSN_FORMAT, verb->detail, LSN_PARTS(position))
            : g_strdup(verb->detail);
    struct book_note note = {.event = verb->event, .position = position, .detail = detail};
    bool noted = true;
    for (unsigned index = 0; noted && index < labels->len; index++) {
        const char *label = labels->pdata[index];
        enum table_phase phase = clerk_phase_of(clerk, label);
        if (verb->event == TABLE_STARTED && !table_is_halted(phase) && phase != PHASE_OUTDATED)
            continue;
        bool cuts_short = verb->by_log && (table_needs_copy(phase) || phase == PHASE_CATCHING_UP);
        g_autofree char *reason =
            g_strconcat(detail, cuts_short ? ", before its load was complete" : "", NULL);
        log_info("ordered", clerk->subject, "%s %s", label, reason);
        noted = clerk_note(clerk, label, error, .event = verb->event, .position = position,
                           .detail = reason);
    }
    if (verb->event == TABLE_STARTED)
        note.event = TABLE_DESELECTED;
    return noted &&
           (!verb->by_log || signal->tables != NULL ||
            book_note(clerk->book, clerk->pg, LABEL_OF_NEWCOMERS, note, error)) &&
           (verb->event != TABLE_STARTED || clerk_enrol(clerk, survey, labels, error));
}

/* The target's own writes would go on reaching the others. */
static bool check_verb(const struct clerk *clerk, const struct verb_rule *verb, struct error *error)
{
    return clerk->circle == NULL ||
           (verb->event != TABLE_STOPPED && verb->event != TABLE_REMOVED) ||
           fail(error, ERROR_OPERATOR,
                "several nodes write in subscription %s, so its tables cannot be stopped or "
                "removed one way; "
                "use `tailrace pause`, or take them out of the file and run `tailrace reconfigure`",
                clerk->subscription->name);
}

bool order_by_signal(const struct clerk *clerk, const struct survey *survey,
                     const struct signal *signal, uint64_t position, struct error *error)
{
    struct error fault;
    g_autoptr(selection_handle) selection =
        signal->tables != NULL ? selection_new(signal->tables, NULL, &fault) : NULL;
    if ((signal->tables != NULL && selection == NULL) || !check_verb(clerk, signal->verb, &fault)) {
        log_warning("signal_unused", clerk->subject,
                    "the signal at " LSN_FORMAT " does nothing: %s", LSN_PARTS(position),
                    fault.text);
        return true;
    }
    g_autoptr(GPtrArray) labels = match_tables(clerk, survey, signal->verb, selection);
    if (labels->len == 0 && selection != NULL)
        log_info("signal_unused", clerk->subject,
                 "the signal at " LSN_FORMAT " matches none of its tables: %.100s",
                 LSN_PARTS(position), signal->tables);
    return note_verb(clerk, survey, signal, labels, position, error);
}

/* A table that was renamed has left its section behind. */
static void note_idle_counters(const struct mappings *mappings, const struct survey *survey,
                               json_t *caveats)
{
    for (unsigned index = 0; index < mappings->all->len; index++) {
        const struct mapping *mapping = mappings->all->pdata[index];
        g_autoptr(GPtrArray) unmatched =
            mapping->counters != NULL ? selection_unmatched(mapping->tables, survey->tables) : NULL;
        if (unmatched != NULL && unmatched->len > 0)
            json_array_append_new(
                caveats,
                json_sprintf("the counters of [table %s] hold for no table; if it was renamed, "
                             "correct the file and run `tailrace reconfigure` first",
                             (const char *)unmatched->pdata[0]));
    }
}

/* What the operator may not expect: a sentence for the first table of each kind. */
static json_t *list_caveats(const struct clerk *clerk, const struct survey *survey,
                            const struct verb_rule *verb, const GPtrArray *labels)
{
    const char *feeding = NULL;
    const char *loading = NULL;
    bool halts = verb->event == TABLE_STOPPED || verb->event == TABLE_REMOVED;
    for (unsigned index = labels->len; index-- > 0;) {
        const char *label = labels->pdata[index];
        const struct table *table = g_hash_table_lookup(survey->by_label, label);
        enum table_phase phase = clerk_phase_of(clerk, label);
        if (table != NULL && destination_takes_events(&table->shape.destination))
            feeding = label;
        if (halts && (table_needs_copy(phase) || phase == PHASE_CATCHING_UP))
            loading = label;
    }
    json_t *caveats = json_array();
    if (clerk->circle != NULL && labels->len > 0)
        json_array_append_new(
            caveats,
            json_sprintf("nothing may write to these tables on node %s until they are active again",
                         pg_database(clerk->pg)->node));
    note_idle_counters(&clerk->subscription->mappings, survey, caveats);
    if (feeding != NULL)
        json_array_append_new(
            caveats,
            json_sprintf("%s feeds a history or a procedure, which never gets the changes that %s",
                         feeding,
                         halts || verb->event == TABLE_STARTED ? "are made while it is stopped"
                                                               : "are still waiting"));
    if (loading != NULL)
        json_array_append_new(
            caveats, json_sprintf("%s is being loaded, and will be left incomplete", loading));
    return caveats;
}

json_t *order_tables(const struct clerk *clerk, const struct main_stream *main_stream,
                     const json_t *request, struct error *error)
{
    const struct signal signal = {
        .verb = signal_find_verb(member_text(request, "verb")),
        .tables = (char *)json_string_value(json_object_get(request, "tables"))};
    if (signal.verb == NULL)
        return json_pack("{ss}", "error", "it does not know that order; " FIX_SAME_RELEASE);
    g_autoptr(selection_handle) selection =
        signal.tables != NULL ? selection_new(signal.tables, NULL, error) : NULL;
    g_autoptr(survey_handle) survey = signal.tables == NULL || selection != NULL
                                          ? surveyor_ask(clerk->surveyor, false, error)
                                          : NULL;
    if (survey == NULL)
        return json_pack("{ss}", "error", error->text);
    g_autoptr(GPtrArray) labels = match_tables(clerk, survey, signal.verb, selection);
    g_autoptr(GPtrArray) unmatched =
        selection != NULL ? selection_unmatched(selection, survey->tables) : NULL;
    json_auto_t *caveats = list_caveats(clerk, survey, signal.verb, labels);
    bool obeys = member_flag(request, "confirmed") &&
                 (!member_flag(request, "by_log") || main_stream->position == 0);
    if (labels->len > 0 && !check_verb(clerk, signal.verb, error))
        return json_pack("{ss}", "error", error->text);
    if (obeys && !(book_begin(clerk->book, clerk->pg, error) &&
                   note_verb(clerk, survey, &signal, labels, main_stream->position, error) &&
                   book_commit(clerk->book, clerk->pg, error)))
        return NULL;
    bool has_vanished =
        labels->len > 0 && !g_hash_table_contains(survey->by_label, labels->pdata[labels->len - 1]);
    return json_pack("{so sO so sb}", "tables", report_texts(labels), "caveats", caveats,
                     "unmatched", report_texts(has_vanished ? NULL : unmatched), "stuck",
                     main_stream->stuck_at > main_stream->position);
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
static json_t *review_skips(const struct clerk *clerk, const struct main_stream *main_stream,
                            uint64_t cancelled, struct error *error)
{
    g_autoptr(GArray) skips = skips_read(clerk->pg, clerk->key, error);
    json_auto_t *list = json_array();
    for (unsigned index = 0; skips != NULL && index < skips->len; index++) {
        uint64_t position = g_array_index(skips, uint64_t, index);
        if (position <= main_stream->position || (cancelled != 0 && position != cancelled))
            continue;
        if (cancelled != 0 && !skips_cancel(clerk->pg, clerk->key, position, error))
            return NULL;
        json_array_append_new(list, json_pack("{so}", "position", report_position(position)));
    }
    return skips != NULL ? json_pack("{sO}", "skipped", list) : NULL;
}

json_t *order_skip(const struct clerk *clerk, const struct main_stream *main_stream,
                   const json_t *request, struct error *error)
{
    struct search search = {.position = member_position(request, "skip")};
    if (member_flag(request, "reviews"))
        return review_skips(clerk, main_stream, search.position, error);
    if (search.position == 0)
        search.position = main_stream->stuck_at;
    if (search.position == 0 && !exceptions_first_stop(clerk->pg, clerk->key, main_stream->position,
                                                       &search.position, error))
        return NULL;
    const struct queue_visitor visitor = {.visit = look_for_transaction, .context = &search};
    uint64_t latest = member_position(request, "through");
    if (search.position > main_stream->position && (latest == 0 || search.position <= latest) &&
        !queue_browse(main_stream->queue, search.position - 1, &visitor, error))
        return json_pack("{ss}", "error", error->text);
    json_auto_t *found = search.found;
    if (found != NULL && member_flag(request, "confirmed")) {
        if (!skips_add(clerk->pg, clerk->key, search.position, error))
            return NULL;
        log_warning("ordered", clerk->subject,
                    "will skip the transaction at " LSN_FORMAT
                    ", as ordered, and keep it in tailrace.exceptions",
                    LSN_PARTS(search.position));
    }
    return json_pack("{s[O*]}", "skipped", found);
}
