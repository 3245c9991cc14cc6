/* From log messages to events, and what notices and signals mean for a publication. */
#include "ctl/node/publisher/parts.h"
#include "ctl/procedure/signal.h"
#include "dataplane/base/log.h"

bool intake_mend(struct session *session, struct error *error)
{
    struct publisher *publisher = session->publisher;
    if (session->standing->phase == PUBLISHER_CLOSING) {
        session->is_cut_short = true;
        return true;
    }
    session->place = (struct log_place){.incarnation = session->place.incarnation,
                                        .position = session->place.position};
    publisher->needs_refill = true;
    if (!publisher_order_feed(publisher, error))
        return false;
    cursor_seek(publisher->cursor, session->place.position);
    return true;
}

/* ---- Notices ---- */

/* Anybody who can connect to the source can send one, so a bad one stops nothing. */
static void hear_signal(struct session *session, const char *text)
{
    const struct publisher *publisher = session->publisher;
    g_auto(signal_handle) signal = {0};
    struct error fault;
    bool is_sound = signal_parse(text, &signal, &fault);
    if (!signal_is_for_publication(&signal, publisher->options.host->site->config->cluster,
                                   publisher->name))
        return;
    const char *patterns = signal.tables != NULL ? signal.tables : "*";
    g_autoptr(selection_handle) selection = is_sound ? selection_new(patterns, NULL, &fault) : NULL;
    if (selection == NULL || !g_utf8_validate(patterns, -1, NULL)) {
        log_warning("signal_unused", publisher->subject, "the signal \"%.100s\" does nothing: %s",
                    text, selection == NULL ? fault.text : "it is not UTF-8");
        return;
    }
    agenda_add_patterns(session->standing->agenda, patterns, OWES_ROWS);
    session->sitting.next_at = 0;
}

/* Whoever has had a snapshot keeps a copy, which rows that changed with no event would spoil. */
static void hear_reload(struct session *session, const struct layout *layout, const char *reason)
{
    struct publisher *publisher = session->publisher;
    const struct publication_config *publication = publisher->publication;
    json_t *agenda = session->standing->agenda;
    const char *label = table_stands_for_all(layout_table(layout)) ? NULL : layout_label(layout);
    bool is_late = strcmp(reason, REASON_LATE) == 0;
    session->needs_identities = true;
    if (session->is_recaptured && composer_doubt_ordinals(session->composer))
        log_warning(
            "events_repeated", publisher->subject,
            "the last transaction that it has published may come back with fewer changes, so "
            "it is published again from its start");
    if (agenda_is_silent(agenda) || g_str_has_prefix(reason, REASON_CREATED))
        return;
    if (is_late && label != NULL && !publication->flow->manual_reload) {
        agenda_add_table(agenda, label, OWES_ROWS);
    } else if (label == NULL || g_str_has_prefix(reason, REASON_LOSS)) {
        publisher_note_loss(publisher, label, reason);
    } else if (session->has_renamed_debtor && g_str_has_prefix(reason, REASON_RENAMED)) {
        publisher_note_loss(publisher, label, "may be owed a snapshot under its former name");
    } else if (publication->begins_with_snapshot && !publication->flow->manual_reload) {
        log_info("snapshot", publisher->subject, "%s %s, so its rows are published again", label,
                 reason);
        agenda_add_table(agenda, label,
                         g_str_has_prefix(reason, REASON_GAINED) ? OWES_ROWS : OWES_REPLACEMENT);
    } else {
        log_warning("rows_unpublished", publisher->subject,
                    "%s %s, which no event shows; `tailrace snapshot %s TABLES` publishes its rows "
                    "as they are now",
                    label, reason, publisher->name);
    }
}

/* Notices follow for the tables that could not be captured again, but only for those that exist. */
static void hear_recapture(struct session *session)
{
    if (!session->has_met_recapture)
        log_warning("rows_unpublished", session->publisher->subject,
                    "goes on with changes that were captured again, which lack those of any table "
                    "that has been dropped since");
    session->is_recaptured = session->has_met_recapture = true;
}

static bool hear_notice(struct session *session, struct layout *layout, const struct change *change,
                        struct error *error)
{
    const struct publisher *publisher = session->publisher;
    bool is_silent = agenda_is_silent(session->standing->agenda);
    if (change->kind == CHANGE_SIGNAL)
        hear_signal(session, change->reason);
    else if (change->kind == CHANGE_RECAPTURED)
        hear_recapture(session);
    else if (change->kind == CHANGE_RELOAD)
        hear_reload(session, layout, change->reason);
    else if (change->kind == CHANGE_IGNORED && !is_silent)
        log_warning("rows_unpublished", publisher->subject,
                    "an ignored transaction's changes to %s are left out (%s)",
                    layout_label(layout), change->reason);
    else if (change->kind == CHANGE_GONE && !is_silent)
        log_warning("table_gone", publisher->subject, "%s %s, with no event for its rows",
                    layout_label(layout), change->reason);
    session->has_renamed_debtor |=
        change->kind == CHANGE_GONE &&
        agenda_has_table(session->standing->agenda, layout_label(layout));
    if (is_silent || table_stands_for_all(layout_table(layout)) ||
        (change->kind != CHANGE_GONE && change->kind != CHANGE_RELOAD))
        return true;
    g_autofree char *gone =
        change->kind == CHANGE_GONE ? encoding_escape(change->reason, false) : NULL;
    return composer_announce(session->composer, layout, gone, error);
}

/* ---- Changes ---- */

static bool take_change(struct session *session, const struct change *change, struct error *error)
{
    struct layout *layout = session->layouts->pdata[change->table];
    if (change_is_notice(change->kind))
        return hear_notice(session, layout, change, error);
    if (!composer_change(session->composer, session->is_silent ? NULL : layout, change, error))
        return false;
    /* It may have gone from the rows that a snapshot has yet to read, to those that it has. */
    if (composer_has_moved_in_part(session->composer))
        agenda_set_bookmark(session->standing->agenda, layout_label(layout), NULL);
    return session_rotate_if_due(session, error);
}

/* Those up to `start` were published before. Each piece that has a change repeats its
 * transaction's beginning, and the first may have none. */
static bool take_begin(struct session *session, const struct transaction *transaction,
                       uint64_t start, struct error *error)
{
    if (transaction->position == session->transaction)
        return true;
    session->transaction = transaction->position;
    session->is_recaptured = session->has_renamed_debtor = false;
    if (!composer_end(session->composer, error))
        return false;
    uint64_t limit = session->sitting.position;
    session->is_passing_over =
        transaction->position <= start || (limit != 0 && transaction->position > limit);
    if (!session->is_passing_over)
        composer_begin(session->composer, transaction, CAUSE_TRANSACTION);
    return true;
}

static bool open_message(struct session *session, struct message *message, struct error *error)
{
    if (!log_reader_open(&session->reader, message, error))
        return false;
    composer_tick(session->composer, clock_wall());
    session->is_silent = agenda_is_silent(session->standing->agenda);
    g_ptr_array_set_size(session->layouts, 0);
    for (uint32_t index = 0; index < log_reader_table_count(&session->reader); index++) {
        struct layout *layout =
            composer_layout(session->composer, log_reader_table(&session->reader, index));
        if (layout == NULL)
            return fail(
                error, ERROR_OPERATOR,
                "a table's descriptor is malformed; run `tailrace queue purge " PUBLISHER_QUEUE
                "%s`",
                session->publisher->name);
        g_ptr_array_add(session->layouts, layout);
    }
    return true;
}

static bool read_message(struct session *session, struct message *message, uint64_t start,
                         struct error *error)
{
    struct change change;
    enum log_step step = LOG_STEP_MALFORMED;
    bool is_sound = open_message(session, message, error);
    while (is_sound &&
           (step = log_reader_next(&session->reader, &change, error)) == LOG_STEP_CHANGE)
        is_sound = change.kind == CHANGE_BEGIN
                       ? take_begin(session, &change.transaction, start, error)
                       : session->is_passing_over || take_change(session, &change, error);
    return is_sound && step == LOG_STEP_END;
}

/* The rest of the message is read again after the snapshot. */
static void stop_at_sitting(struct session *session)
{
    uint64_t position = session->sitting.position;
    session->place =
        (struct log_place){.incarnation = session->place.incarnation, .position = position};
    session->standing->anchor = (struct anchor){.position = position};
    cursor_seek(session->publisher->cursor, position);
}

static bool pass_beat(struct session *session, struct error *error)
{
    bool was_wanted = session->wants_beat;
    session->is_awaited = true;
    session->wants_beat = false;
    return !was_wanted || composer_beat(session->composer, session->place.position, error);
}

bool intake_take(struct session *session, struct message *message, struct error *error)
{
    struct log_header header;
    uint64_t start = session->place.position;
    if (!log_header_read(message, &header, error))
        return false;
    enum log_verdict verdict = log_admit(&session->place, &header, error);
    if (verdict == LOG_SKIP || verdict == LOG_BROKEN)
        return verdict == LOG_SKIP || intake_mend(session, error);
    if (header.piece == 0) {
        composer_abandon(session->composer);
        session->transaction = 0;
    }
    session->is_dirty = true;
    bool is_cut = session->sitting.position != 0 && header.through > session->sitting.position;
    bool has_more = (header.flags & LOG_MORE) != 0 && !is_cut;
    if (!read_message(session, message, start, error) ||
        (!has_more && !composer_end(session->composer, error)))
        return false;
    if (is_cut)
        stop_at_sitting(session);
    else if (!has_more)
        session->standing->anchor = log_header_anchor(&header);
    return has_more || is_cut || (header.flags & LOG_BEAT) == 0 || pass_beat(session, error);
}
