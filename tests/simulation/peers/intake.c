/* One stream into a peer. Its steps are those of apply/peer/merge.c, for a batch of one row. */
#include "apply/peer/ruling.h"
#include "dataplane/message/log_reader.h"
#include "store/control/marker.h"
#include "tests/simulation/peers/group.h"

static struct log_header header_of(const struct message *message)
{
    return log_header_of_head((struct slice){message->bytes, message->size});
}

bool intake_receive(struct intake *intake)
{
    struct error error;
    g_autoptr(message_handle) whole = cursor_next(intake->sending);
    if (whole == NULL)
        return false;
    struct message *message = log_filter_apply(intake->filter, whole, &error);
    if (message == NULL)
        group_fail(error.text);
    appender_append_log(queue_appender(intake->queue), message);
    return true;
}

static struct row read_row(struct slice bytes, uint32_t *key)
{
    struct reader reader = reader_of(bytes);
    uint32_t words[6];
    for (size_t index = 0; index < G_N_ELEMENTS(words); index++)
        words[index] = read_be32(&reader);
    *key = reader.failed ? *key : words[1];
    return reader.failed ? (struct row){0} : (struct row){true, words[3], words[5]};
}

/* Returns whether the message has one. */
static bool read_change(struct intake *intake)
{
    struct log_reader reader = {0};
    struct change change = {0};
    struct error error;
    bool found = false;
    if (!log_reader_open(&reader, intake->message, &error))
        group_fail(error.text);
    while (!found && log_reader_next(&reader, &change, &error) == LOG_STEP_CHANGE)
        found = change.kind != CHANGE_BEGIN;
    intake->version = change.transaction.version;
    intake->after_node = found && change.kind == CHANGE_SIGNAL
                             ? marker_read_after(change.reason, &intake->version)
                             : NULL;
    found &= intake->after_node == NULL;
    struct commit *commit = &intake->change;
    *commit = (struct commit){.kind = change.kind, .origin = intake->from->name};
    while (found && !slice_equal(group.tables[commit->table]->encoded,
                                 log_reader_table(&reader, change.table)))
        commit->table++;
    commit->old = read_row(change.old_row, &commit->key);
    commit->new = read_row(change.new_row, &commit->key);
    log_reader_clear(&reader);
    return found;
}

static void end_turn(struct intake *intake, int step)
{
    seat_leave(intake->seat, true);
    intake->holds_lock = false;
    intake->step = step;
}

static void pass_message(struct intake *intake)
{
    struct log_header header = header_of(intake->message);
    g_clear_pointer(&intake->message, message_release);
    intake->progress = log_header_anchor(&header);
    seat_reach(intake->seat, intake->progress);
    end_turn(intake, STEP_READ);
}

static void ask_barrier(struct intake *intake, int step)
{
    intake->ticket =
        seat_ask_barrier(intake->seat, intake->version,
                         intake->change.kind == CHANGE_DELETE && intake->change.table != PLAIN);
    intake->step = step;
}

static void carry_out(struct peer *peer, struct intake *intake, enum ruling ruling)
{
    struct commit commit = intake->change;
    struct row own = peer->rows[commit.table][commit.key];
    if (ruling == RULING_MERGE || ruling == RULING_ADD)
        commit.new.amount += own.amount - commit.old.amount;
    commit.new.note = ruling == RULING_ADD ? own.note : commit.new.note;
    commit.old = own;
    commit.kind = !own.is_present         ? CHANGE_INSERT
                  : commit.new.is_present ? CHANGE_UPDATE
                                          : CHANGE_DELETE;
    commit.is_burial = ruling == RULING_BURY;
    peer->seen[commit.table][commit.key]++;
    if (commit.is_burial && group.is_polite)
        group_fail("a row is buried although no writes have crossed");
    group.events.burials += commit.is_burial;
    group.events.losses += ruling == RULING_LOSE;
    if (ruling >= RULING_INSERT)
        peer_commit(peer, commit);
    pass_message(intake);
}

/* The row may have come since the look that locked nothing. */
static void judge(struct peer *peer, struct intake *intake)
{
    const struct commit *change = &intake->change;
    const struct situation situation = {.kind = change->kind,
                                        .given = seat_stamp(intake->seat, intake->version),
                                        .known = seat_find(intake->seat, peer_identify(change)),
                                        .is_present = intake->holds_lock,
                                        .counts = change->table != PLAIN,
                                        .is_settled =
                                            seat_is_settled(intake->seat, intake->version)};
    enum ruling ruling = ruling_on(&situation);
    if (ruling == RULING_WAIT) {
        group.events.early_writes++;
        seat_note_next(intake->seat, header_of(intake->message).through, intake->version);
        end_turn(intake, STEP_EARLY);
    } else if (ruling != RULING_INSERT) {
        carry_out(peer, intake, ruling);
    } else if (peer->rows[change->table][change->key].is_present) {
        end_turn(intake, STEP_TURN);
    } else {
        intake->holds_lock = true;
        ask_barrier(intake, STEP_VOUCH);
    }
}

static void vouch(struct peer *peer, struct intake *intake)
{
    const struct claim claim = {peer_identify(&intake->change), intake->version, false};
    g_autoptr(GArray) claims =
        g_array_append_vals(g_array_new(FALSE, FALSE, sizeof claim), &claim, 1);
    if (seat_upholds(intake->seat, claims)) {
        carry_out(peer, intake, RULING_INSERT);
        return;
    }
    group.events.crossed_inserts++;
    end_turn(intake, STEP_TURN);
}

static void lock_row(const struct peer *peer, struct intake *intake)
{
    intake->holds_lock = peer->rows[intake->change.table][intake->change.key].is_present;
    ask_barrier(intake, STEP_JUDGE);
}

static bool read_next(struct intake *intake)
{
    bool is_new = intake->message == NULL;
    if (is_new && (intake->message = cursor_next(intake->applying)) == NULL)
        return false;
    if (read_change(intake)) {
        intake->step = STEP_TURN;
    } else if (intake->after_node == NULL ||
               seat_has_seen(intake->seat, intake->after_node, intake->version)) {
        pass_message(intake);
    } else {
        seat_note_next(intake->seat, header_of(intake->message).through, intake->version + 1);
        group.events.held_streams += is_new;
        return is_new;
    }
    return true;
}

static bool begin(const struct peer *peer, struct intake *intake)
{
    if (intake->step == STEP_READ)
        return read_next(intake);
    if ((intake->step == STEP_EARLY && !seat_is_settled(intake->seat, intake->version)) ||
        !seat_may_write(intake->seat))
        return false;
    if (intake->change.kind == CHANGE_DELETE)
        ask_barrier(intake, STEP_FLOOR);
    else
        lock_row(peer, intake);
    return true;
}

bool intake_apply(struct peer *peer, struct intake *intake)
{
    if (intake->step == STEP_READ || intake->step == STEP_TURN || intake->step == STEP_EARLY)
        return begin(peer, intake);
    if (!seat_has_passed(intake->seat, intake->ticket))
        return false;
    if (intake->step == STEP_FLOOR)
        lock_row(peer, intake);
    else
        (intake->step == STEP_JUDGE ? judge : vouch)(peer, intake);
    return true;
}

bool intake_flush(struct intake *intake)
{
    uint64_t before = queue_report(intake->queue).released;
    seat_note_flushed(intake->seat, intake->progress);
    uint64_t position = MIN(intake->progress.position, seat_hold(intake->seat));
    cursor_release(intake->applying, position);
    cursor_release(intake->sending, position);
    return queue_report(intake->queue).released != before;
}
