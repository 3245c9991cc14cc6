/* What a fitting means for the book of tables. */
#include "ctl/node/schema/parts.h"
#include "store/control/marker.h"

static bool is_known(struct table_life life)
{
    return life.phase != PHASE_UNKNOWN && life.phase != PHASE_GONE;
}

/* All that the log has before the fitting is accounted for up to here. */
static uint64_t last_position(const struct booking *booking)
{
    return booking->position - booking->is_of_log;
}

/* A load that is on goes by the old names, and a copy that is newer than the alteration was made to
 * fit those. */
static bool note_reshaping(const struct booking *booking, const char *label, struct error *error)
{
    const struct clerk *clerk = booking->clerk;
    struct table_life life = book_find(clerk->book, label).life;
    if (!is_known(life))
        return true;
    if (table_in_main_stream(life.phase) && life.position <= last_position(booking))
        return !booking->is_of_log || clerk_note(clerk, label, error, .event = TABLE_ALTERED,
                                                 .position = last_position(booking));
    return clerk_doubt(clerk, label, MAX(life.position, booking->position),
                       "was altered on the source during its load", error);
}

static bool note_name(const struct booking *booking, const struct fitting_event *event,
                      struct error *error)
{
    const struct clerk *clerk = booking->clerk;
    struct table_life life = book_find(clerk->book, event->label).life;
    uint64_t position = MAX(booking->position, book_find(clerk->book, event->other).life.position);
    if (life.phase == PHASE_UNKNOWN || strcmp(event->label, event->other) == 0)
        return true;
    if (!book_rename(clerk->book, clerk->pg, event->label, event->other, error) ||
        !clerk_note(clerk, event->label, error, .event = TABLE_GONE,
                    .position = last_position(booking), .detail = "was renamed"))
        return false;
    return booking->is_of_log && is_known(life)
               ? note_reshaping(booking, event->other, error)
               : clerk_doubt(clerk, event->other, position, "was renamed on the source", error);
}

static bool note_column(const struct booking *booking, const struct fitting_event *event,
                        struct error *error)
{
    const struct clerk *clerk = booking->clerk;
    g_autoptr(GString) names = g_string_new(NULL);
    pg_list_add(names, event->text);
    return (event->other[0] == '\0'
                ? tables_store_columns(clerk->pg, clerk->key, event->label, names->str, true, error)
                : tables_rename_column(clerk->pg, clerk->key, event->label, event->other,
                                       event->text, error)) &&
           note_reshaping(booking, event->label, error);
}

static bool note_event(const struct booking *booking, const struct fitting_event *event,
                       struct error *error)
{
    const struct clerk *clerk = booking->clerk;
    const char *label = event->label;
    struct table_life life = book_find(clerk->book, label).life;
    switch (event->kind) {
    case FITTED_TABLE:
        return (event->text == NULL || clerk_note(clerk, label, error, .event = TABLE_EXCHANGED)) &&
               clerk_note(clerk, label, error, .event = TABLE_LISTED);
    case FITTED_NAME:
        return note_name(booking, event, error);
    case FITTED_AWAY:
        return life.phase == PHASE_UNKNOWN ||
               (clerk_note(clerk, label, error, .event = TABLE_DESELECTED) &&
                clerk_note(clerk, label, error, .event = TABLE_GONE,
                           .position = last_position(booking), .detail = "was dropped"));
    case FITTED_COLUMN:
        return note_column(booking, event, error);
    case FITTED_VALUES:
        return !is_known(life) || clerk_doubt(clerk, label, booking->position, event->text, error);
    default:
        return !is_known(life) ||
               clerk_note(clerk, label, error, .event = TABLE_STOPPED, .detail = event->text);
    }
}

/* A node that is a source too passes the change on under the name of the first. */
static bool begin(void *context, struct error *error)
{
    const struct clerk *clerk = ((struct booking *)context)->clerk;
    g_autofree char *marker = marker_origin(clerk->key->cluster, clerk->subscription->source->name);
    return pg_run(clerk->pg, "BEGIN", NULL, error) &&
           pg_run(clerk->pg, MARKER_EMIT_SQL, PG_ARGUMENTS(marker), error);
}

/* The book is locked last, as a load locks it. */
static bool commit(void *context, const GArray *events, struct error *error)
{
    const struct booking *booking = context;
    const struct clerk *clerk = booking->clerk;
    const struct tailor_options *options = &clerk->tailor->options;
    bool fences = false;
    if (!book_lock(clerk->book, clerk->pg, error))
        return false;
    for (unsigned index = 0; index < events->len; index++) {
        const struct fitting_event *event = &g_array_index(events, struct fitting_event, index);
        enum table_phase phase = clerk_phase_of(clerk, event->label);
        fences |= event->kind != FITTED_TABLE &&
                  (table_needs_copy(phase) || phase == PHASE_FAILED) &&
                  porter_is_busy(options->porter);
        if (!note_event(booking, event, error))
            return false;
    }
    return (!fences || tables_raise_epoch(clerk->pg, clerk->key, error)) &&
           book_commit(clerk->book, clerk->pg, error) &&
           (!fences || book_open(clerk->book, clerk->pg, ++*options->loads_epoch, error));
}

static bool has_loading_tables(const struct book *book)
{
    static const enum table_phase phases[] = {PHASE_WAITING, PHASE_COPYING, PHASE_CATCHING_UP,
                                              PHASE_JOINING, PHASE_FAILED,  PHASE_OUTDATED,
                                              PHASE_AWAITED};
    unsigned count = 0;
    for (size_t index = 0; index < G_N_ELEMENTS(phases); index++)
        count += book_count(book, phases[index]);
    return count > 0;
}

void booking_start(struct booking *booking, const struct clerk *clerk, uint64_t position,
                   bool is_of_log)
{
    const struct subscription_config *subscription = clerk->subscription;
    *booking = (struct booking){clerk,
                                position,
                                is_of_log,
                                {.pg = clerk->pg,
                                 .key = clerk->key,
                                 .whole = selection_is_whole(subscription->selection),
                                 .revisions = g_ptr_array_new_with_free_func(revision_free),
                                 .accepted = subscription->accepted,
                                 .is_loading = has_loading_tables(clerk->book),
                                 .may_empty = !subscription->manual_reload,
                                 .begin = begin,
                                 .commit = commit,
                                 .context = booking,
                                 .subject = health_subject(clerk->tailor->health)}};
}

void booking_clear(struct booking *booking)
{
    g_clear_pointer(&booking->fitting.revisions, g_ptr_array_unref);
}

bool booking_admit(struct booking *booking, struct revision *revision)
{
    const struct clerk *clerk = booking->clerk;
    if (revision == NULL)
        return true;
    const json_t *object = revision->base != NULL ? revision->base : revision->want;
    g_autofree char *label = fact_label(object, NULL);
    bool holds_rows = fact_is(object, "TABLE") && !fact_has(object, "partitioned") &&
                      !fact_has(revision->want, "note");
    struct table_life life =
        holds_rows ? book_find(clerk->book, label).life : (struct table_life){0};
    if (table_is_halted(life.phase) ||
        (life.phase == PHASE_UNKNOWN &&
         table_is_halted(clerk_phase_of(clerk, LABEL_OF_NEWCOMERS)))) {
        revision_free(revision);
        return false;
    }
    revision->is_loading = holds_rows && life.phase != PHASE_ACTIVE;
    revision->catches_up = life.phase == PHASE_CATCHING_UP;
    revision->holds_copy |= life.contents == CONTENTS_OURS;
    revision->is_unclaimed = holds_rows && life.contents < CONTENTS_PARTIAL &&
                             revision->base != NULL && !fact_has(revision->base, "made");
    booking->fitting.is_loading |= revision->is_loading && revision->base == NULL;
    g_ptr_array_add(booking->fitting.revisions, revision);
    return true;
}

static void cancel_chores(void *mason)
{
    mason_cancel(mason, NULL);
}

/* A statement that has to wait may be waiting for a chore. */
bool booking_run(struct booking *booking, struct error *error)
{
    struct mason *mason = booking->clerk->tailor->mason;
    if (booking->fitting.revisions->len == 0)
        return true;
    mason_hold(mason);
    pg_watch_delays(booking->fitting.pg, cancel_chores, mason);
    bool ran = fitting_run(&booking->fitting, error);
    pg_watch_delays(booking->fitting.pg, NULL, NULL);
    return ran;
}
