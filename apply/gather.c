#include "apply/gather.h"

#include "dataplane/base/lsn.h"
#include "store/control/marker.h"

/* What the owner has said of a descriptor. */
struct known_table {
    uint64_t fingerprint; /* First, as the key. An answer is kept under its table's outline. */
    struct table *table;
    struct planned_table *planned; /* NULL without a binding. */
    uint64_t loaded_position;
    bool passed_over;
};

struct gatherer {
    struct cursor *cursor;
    struct seat *seat;
    const char *source;
    bool keeps_origins; /* Else a change from a third node would go round for ever. */
    struct planner *planner;
    struct stopwatch *stopwatch;
    GHashTable *known;
    struct table *question;
    GArray *skips;
    uint64_t heard_through;
    struct horizon horizon;

    struct log_place place;
    struct log_reader reader;
    GPtrArray *message_tables; /* Of struct known_table; NULL until needed. */
    bool in_message;
    uint64_t skip_through; /* The message may start with transactions that are applied. */
    struct change change;
    bool change_held; /* It was read, and has to wait. */
    struct transaction transaction;
    bool skipping;  /* That one. */
    uint64_t clock; /* After it. */

    struct caution caution;
    uint64_t row_limit;
    struct batch_span span;
    GString *origin;
    bool mid_transaction;
    bool enough;
};

static void free_known(void *item)
{
    table_release(((struct known_table *)item)->table);
    g_free(item);
}

struct gatherer *gatherer_new(struct planner *planner, struct stopwatch *stopwatch,
                              const struct apply_options *options, const struct apply_terms *terms)
{
    struct gatherer *gatherer = g_new0(struct gatherer, 1);
    gatherer->cursor = options->cursor;
    gatherer->seat = options->seat;
    gatherer->source = options->source;
    gatherer->keeps_origins = options->policy.mode == MODE_ONE_WAY;
    gatherer->row_limit = UINT64_MAX;
    gatherer->planner = planner;
    gatherer->stopwatch = stopwatch;
    gatherer->known = g_hash_table_new_full(g_int64_hash, g_int64_equal, free_known, NULL);
    gatherer->message_tables = g_ptr_array_new();
    gatherer->origin = g_string_new(options->source);
    gatherer->place.incarnation = terms->incarnation;
    gatherer->place.forebear = terms->forebear;
    gatherer->heard_through = terms->heard_through;
    gatherer->skips = terms->skips != NULL ? g_array_ref(terms->skips) : NULL;
    gatherer_rewind(gatherer, terms->anchor, (struct caution){0});
    return gatherer;
}

void gatherer_free(struct gatherer *gatherer)
{
    g_hash_table_unref(gatherer->known);
    table_release(gatherer->question);
    g_clear_pointer(&gatherer->skips, g_array_unref);
    log_reader_clear(&gatherer->reader);
    g_ptr_array_unref(gatherer->message_tables);
    g_string_free(gatherer->origin, TRUE);
    g_free(gatherer);
}

void gatherer_rewind(struct gatherer *gatherer, struct anchor anchor, struct caution caution)
{
    planner_rewind(gatherer->planner);
    stopwatch_rewind(gatherer->stopwatch);
    cursor_seek(gatherer->cursor, anchor.position);
    gatherer->place.position = anchor.position;
    gatherer->place.next_piece = 0;
    gatherer->span = (struct batch_span){.through = anchor};
    gatherer->clock = anchor.clock;
    gatherer->caution = caution;
    gatherer->in_message = false;
    gatherer->change_held = false;
    gatherer->mid_transaction = false;
    gatherer->enough = false;
}

void gatherer_limit(struct gatherer *gatherer, uint64_t rows)
{
    gatherer->row_limit = rows;
}

struct table *gatherer_question(const struct gatherer *gatherer)
{
    return gatherer->question;
}

void gatherer_answer(struct gatherer *gatherer, struct apply_answer answer)
{
    struct known_table *known = g_new0(struct known_table, 1);
    known->table = g_steal_pointer(&gatherer->question);
    known->fingerprint = known->table->outline;
    known->planned =
        answer.binding != NULL ? planner_adopt(gatherer->planner, answer.binding) : NULL;
    known->loaded_position = answer.loaded_position;
    known->passed_over = answer.passed_over;
    g_hash_table_add(gatherer->known, known);
}

const struct batch_span *gatherer_span(const struct gatherer *gatherer)
{
    return &gatherer->span;
}

bool gatherer_can_commit(const struct gatherer *gatherer)
{
    return !gatherer->mid_transaction;
}

struct batch *gatherer_take(struct gatherer *gatherer)
{
    struct batch *batch = planner_take(gatherer->planner, gatherer_can_commit(gatherer));
    batch->origin = g_strdup(gatherer->origin->str);
    batch->span = gatherer->span;
    if (batch->commits)
        gatherer->span = (struct batch_span){.through = gatherer->span.through};
    gatherer->enough = false;
    return batch;
}

static const char *origin_of(const struct gatherer *gatherer, const struct transaction *transaction)
{
    return gatherer->keeps_origins && transaction->origin[0] != '\0' ? transaction->origin
                                                                     : gatherer->source;
}

static bool is_skipped(const struct gatherer *gatherer, uint64_t position)
{
    for (unsigned index = 0; gatherer->skips != NULL && index < gatherer->skips->len; index++) {
        if (g_array_index(gatherer->skips, uint64_t, index) == position)
            return true;
    }
    return false;
}

static bool goes_row_by_row(const struct gatherer *gatherer, uint64_t position)
{
    return position <= gatherer->caution.row_by_row_until || is_skipped(gatherer, position);
}

static bool must_start_batch(const struct gatherer *gatherer, const struct transaction *next)
{
    const struct caution *caution = &gatherer->caution;
    return planner_should_commit(gatherer->planner) || next->position == caution->barrier ||
           gatherer->span.rows >= gatherer->row_limit ||
           is_skipped(gatherer, gatherer->span.last) != is_skipped(gatherer, next->position) ||
           gatherer->span.row_by_row != goes_row_by_row(gatherer, next->position) ||
           strcmp(origin_of(gatherer, next), gatherer->origin->str) != 0;
}

static enum gathered begin_transaction(struct gatherer *gatherer)
{
    const struct transaction *next = &gatherer->change.transaction;
    struct batch_span *span = &gatherer->span;
    if (gatherer->reader.header.piece == 0) {
        const struct transaction *last = &gatherer->transaction;
        if (gatherer->mid_transaction && last->position > span->through.position)
            span->through = (struct anchor){last->position, last->commit_time,
                                            span->through.restart, gatherer->clock};
        gatherer->mid_transaction = false;
        if ((next->commit_time > gatherer->horizon.time ||
             next->position > gatherer->horizon.position) &&
            next->position > gatherer->skip_through)
            return GATHERED_EARLY;
        gatherer->enough = span->transactions > 0 && must_start_batch(gatherer, next);
        if (gatherer->enough)
            return GATHERED_ENOUGH;
    }
    gatherer->transaction = *next;
    gatherer->skipping = is_skipped(gatherer, next->position);
    gatherer->mid_transaction = true;
    return GATHERED_SOME;
}

static void count_change(struct gatherer *gatherer)
{
    const struct transaction *transaction = &gatherer->transaction;
    struct batch_span *span = &gatherer->span;
    span->rows++;
    if (span->last == transaction->position)
        return;
    stopwatch_start(gatherer->stopwatch, transaction, span->transactions == 0);
    if (span->transactions++ == 0) {
        span->first = transaction->position;
        span->first_commit_time = transaction->commit_time;
        span->row_by_row = goes_row_by_row(gatherer, transaction->position);
        g_string_assign(gatherer->origin, origin_of(gatherer, transaction));
    }
    span->last = transaction->position;
    span->version = transaction->version;
    span->last_commit_time = transaction->commit_time;
}

static enum gathered obstruct(struct gatherer *gatherer, enum apply_outcome_kind kind,
                              struct table *table, struct apply_outcome *obstacle)
{
    obstacle->kind = kind;
    obstacle->table = table != NULL ? table_retain(table) : NULL;
    obstacle->position = gatherer->mid_transaction ? gatherer->transaction.position : 0;
    return GATHERED_OBSTACLE;
}

/* Recipes mean nothing to a target, so one answer serves all descriptors that differ only in them.
 */
static struct known_table *find_by_outline(struct gatherer *gatherer, struct slice descriptor)
{
    struct table *table = table_decode(descriptor);
    struct known_table *known =
        table != NULL ? g_hash_table_lookup(gatherer->known, &table->outline) : NULL;
    if (known == NULL) {
        table_release(table);
        return NULL;
    }
    known = g_memdup2(known, sizeof *known);
    known->fingerprint = table->fingerprint;
    known->table = table;
    g_hash_table_add(gatherer->known, known);
    return known;
}

static const struct known_table *find_table(struct gatherer *gatherer, uint32_t index)
{
    if (gatherer->message_tables->pdata[index] == NULL) {
        struct slice descriptor = log_reader_table(&gatherer->reader, index);
        uint64_t fingerprint = table_fingerprint(descriptor);
        struct known_table *known = g_hash_table_lookup(gatherer->known, &fingerprint);
        gatherer->message_tables->pdata[index] =
            known != NULL ? known : find_by_outline(gatherer, descriptor);
    }
    return gatherer->message_tables->pdata[index];
}

static enum gathered refuse_descriptor(struct gatherer *gatherer, struct apply_outcome *obstacle)
{
    fail(&obstacle->error, ERROR_OPERATOR, "a table's descriptor is malformed; " FIX_SAME_RELEASE);
    return obstruct(gatherer, APPLY_FAILED, NULL, obstacle);
}

static struct table *decode_table(const struct gatherer *gatherer)
{
    return table_decode(log_reader_table(&gatherer->reader, gatherer->change.table));
}

/* After its first notice, a transaction is read on only for the others: one halt serves them all.
 */
static enum gathered collect_notice(struct gatherer *gatherer, struct apply_outcome *obstacle)
{
    const struct change *change = &gatherer->change;
    if (!change_is_notice(change->kind))
        return GATHERED_SOME;
    struct table *table = decode_table(gatherer);
    if (table == NULL)
        return refuse_descriptor(gatherer, obstacle);
    apply_outcome_add_notice(obstacle, change->kind, table, change->reason);
    obstacle->skipped = gatherer->skipping;
    obstacle->has_signals |= change->kind == CHANGE_SIGNAL;
    obstacle->has_alterations |= change->kind == CHANGE_ALTERING;
    obstacle->xid = gatherer->transaction.xid;
    obstacle->version = gatherer->transaction.version;
    if (change->kind == CHANGE_RECAPTURED)
        obstacle->recaptured_at = gatherer->transaction.version;
    return GATHERED_SOME;
}

/* That signal is all of its transaction, whose floor no later write is below. */
static enum gathered await_other_stream(struct gatherer *gatherer, const char *node,
                                        uint64_t version)
{
    struct transaction *next = &gatherer->change.transaction;
    gatherer->mid_transaction =
        gatherer->seat == NULL || gatherer->skipping || gatherer->span.last == next->position ||
        gatherer->reader.header.piece != 0 || seat_has_seen(gatherer->seat, node, version);
    if (gatherer->mid_transaction)
        return GATHERED_SOME;
    next->version = MAX(next->version, version + 1);
    return GATHERED_EARLY;
}

static enum gathered gather_change(struct gatherer *gatherer, struct apply_outcome *obstacle)
{
    const struct change *change = &gatherer->change;
    uint64_t position = gatherer->transaction.position;
    if (position <= gatherer->skip_through)
        return GATHERED_SOME;
    uint64_t version = 0;
    const char *node = change->kind == CHANGE_SIGNAL && obstacle->notices == NULL
                           ? marker_read_after(change->reason, &version)
                           : NULL;
    if (node != NULL)
        return await_other_stream(gatherer, node, version);
    if (!change_is_notice(change->kind))
        gatherer->clock = MAX(gatherer->clock, gatherer->transaction.version);
    if (obstacle->notices != NULL || change->kind == CHANGE_RECAPTURED)
        return collect_notice(gatherer, obstacle);
    if (change_is_notice(change->kind) && position <= gatherer->heard_through)
        return GATHERED_SOME;
    const struct known_table *known = find_table(gatherer, change->table);
    if (known == NULL) {
        gatherer->question = decode_table(gatherer);
        return gatherer->question != NULL ? GATHERED_QUESTION
                                          : refuse_descriptor(gatherer, obstacle);
    }
    if (position <= known->loaded_position)
        return GATHERED_SOME;
    if (change_is_notice(change->kind))
        return collect_notice(gatherer, obstacle);
    if (known->passed_over)
        return GATHERED_SOME;
    if (known->planned == NULL && !gatherer->skipping)
        return obstruct(gatherer, APPLY_UNBOUND, known->table, obstacle);
    count_change(gatherer);
    if (gatherer->skipping)
        planner_skip(gatherer->planner, known->table, known->planned, change,
                     &gatherer->transaction);
    else if (!planner_add(gatherer->planner, known->planned, change, &gatherer->transaction,
                          gatherer->span.row_by_row, &obstacle->error))
        return obstruct(gatherer, APPLY_FAILED, NULL, obstacle);
    return GATHERED_SOME;
}

static enum gathered finish_message(struct gatherer *gatherer)
{
    const struct log_header *header = &gatherer->reader.header;
    stopwatch_close(gatherer->stopwatch);
    gatherer->in_message = false;
    gatherer->mid_transaction = (header->flags & LOG_MORE) != 0;
    if (!gatherer->mid_transaction) {
        gatherer->span.through = log_header_anchor(header);
        gatherer->clock = header->clock;
    }
    gatherer->enough = planner_is_full(gatherer->planner);
    return gatherer->enough ? GATHERED_ENOUGH : GATHERED_SOME;
}

static bool ends_transaction(const struct gatherer *gatherer, enum log_step step)
{
    const struct log_header *header = &gatherer->reader.header;
    if (step == LOG_STEP_END)
        return (header->flags & LOG_MORE) == 0;
    return step == LOG_STEP_CHANGE && gatherer->change.kind == CHANGE_BEGIN && header->piece == 0;
}

static enum gathered read_changes(struct gatherer *gatherer, struct apply_outcome *obstacle)
{
    for (;;) {
        enum log_step step =
            gatherer->change_held
                ? LOG_STEP_CHANGE
                : log_reader_next(&gatherer->reader, &gatherer->change, &obstacle->error);
        if (obstacle->notices != NULL && ends_transaction(gatherer, step))
            return obstruct(gatherer, APPLY_NOTICES, NULL, obstacle);
        if (step == LOG_STEP_END)
            return finish_message(gatherer);
        if (step == LOG_STEP_MALFORMED)
            return obstruct(gatherer, APPLY_FAILED, NULL, obstacle);
        enum gathered result = gatherer->change.kind == CHANGE_BEGIN
                                   ? begin_transaction(gatherer)
                                   : gather_change(gatherer, obstacle);
        gatherer->change_held = result != GATHERED_SOME;
        if (gatherer->change_held)
            return result;
    }
}

static enum gathered open_message(struct gatherer *gatherer, struct message *message,
                                  struct apply_outcome *obstacle)
{
    struct log_header header;
    if (!log_header_read(message, &header, &obstacle->error))
        return obstruct(gatherer, APPLY_FAILED, NULL, obstacle);
    gatherer->skip_through = gatherer->place.position;
    enum log_verdict verdict = log_admit(&gatherer->place, &header, &obstacle->error);
    if (verdict == LOG_SKIP)
        return GATHERED_SOME;
    if (verdict == LOG_RESTART)
        return GATHERED_ABANDONED;
    if (verdict == LOG_BROKEN)
        return obstruct(gatherer, APPLY_GAP, NULL, obstacle);
    if (!log_reader_open(&gatherer->reader, message, &obstacle->error))
        return obstruct(gatherer, APPLY_FAILED, NULL, obstacle);
    g_ptr_array_set_size(gatherer->message_tables, 0);
    g_ptr_array_set_size(gatherer->message_tables, (int)log_reader_table_count(&gatherer->reader));
    stopwatch_open(gatherer->stopwatch, &header);
    gatherer->in_message = true;
    /* All before a transaction in pieces is committed first, even if it has no rows. The end may be
     * long in coming, and a full queue takes the rest only once nothing older is left in it. */
    gatherer->enough = header.piece == 0 && (header.flags & LOG_MORE) != 0;
    return gatherer->enough ? GATHERED_ENOUGH : read_changes(gatherer, obstacle);
}

const struct transaction *gatherer_next(const struct gatherer *gatherer)
{
    return &gatherer->change.transaction;
}

enum gathered gatherer_read(struct gatherer *gatherer, struct horizon horizon,
                            struct apply_outcome *obstacle)
{
    gatherer->horizon = horizon;
    if (gatherer->enough)
        return GATHERED_ENOUGH;
    if (gatherer->question != NULL)
        return GATHERED_QUESTION;
    if (gatherer->in_message)
        return read_changes(gatherer, obstacle);
    g_autoptr(message_handle) message = cursor_next(gatherer->cursor);
    if (message != NULL)
        return open_message(gatherer, message, obstacle);
    uint64_t lacking = cursor_lacks(gatherer->cursor);
    if (lacking <= gatherer->place.position)
        return GATHERED_ALL;
    fail(&obstacle->error, ERROR_OPERATOR,
         "the changes from " LSN_FORMAT " to " LSN_FORMAT " are missing",
         LSN_PARTS(gatherer->place.position), LSN_PARTS(lacking));
    return obstruct(gatherer, APPLY_GAP, NULL, obstacle);
}
