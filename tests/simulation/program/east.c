#include "tests/simulation/program/east.h"

#include <inttypes.h>

#include "dataplane/channel/sender.h"
#include "tests/simulation/program/history.h"

struct east_state east_state;
atomic_bool east_link_paused;

static struct {
    struct appender *queue;
    struct sender *sender;
    struct counter began_at;
    struct log_writer *log;
    struct anchor offered; /* As the next checkpoint. */
    unsigned haste;        /* One flush in so many transactions, with a backlog. */

    struct mender mender;
    struct log_writer *mended;
    uint64_t mend_through;
    struct anchor mend_from;
} east;

static struct log_writer *open_log(struct anchor anchor, uint64_t sent)
{
    struct log_writer *log = log_writer_new(east_state.incarnation, anchor.position);
    log_writer_resume(log, anchor, sent);
    return log;
}

/* ---- The mender ---- */

static void ask(struct mender *mender, struct anchor from, uint64_t ahead, uint64_t through)
{
    (void)mender, (void)ahead; /* It leaves nothing out. */
    g_clear_pointer(&east.mended, log_writer_free);
    if (through == 0)
        return;
    world_note("the mender is asked for %" PRIu64 " to %" PRIu64, from.position, through);
    if (!world.may_mend)
        world_fail("the send queue lacks %" PRIu64 " to %" PRIu64 ", which the slot has let go of",
                   from.position, through);
    world.events.mends++;
    east.mended = open_log(from, 0);
    east.mend_from = from;
    east.mend_through = through;
}

static bool next(struct mender *mender, struct message **message, struct error *error)
{
    (void)mender;
    if (!history_has(east.mend_from))
        return sender_fail_forked(east.mend_from.position, error);
    while (!log_writer_ready(east.mended) && log_writer_position(east.mended) < east.mend_through &&
           history_write_next(east.mended)) {
        if (one_in(20) || log_writer_position(east.mended) >= east.mend_through)
            log_writer_flush(east.mended);
    }
    *message = log_writer_ready(east.mended) ? log_writer_take(east.mended) : NULL;
    return true;
}

static void prod(struct mender *mender)
{
    (void)mender;
    history_commit_empty();
}

/* ---- Capture ---- */

static unsigned capture(void)
{
    if (east.offered.position <= appender_durable_position(east.queue)) {
        if (east.offered.position > east_state.checkpoint.position)
            east_state.checkpoint = east.offered;
        east.offered = log_writer_anchor(east.log);
    }
    if (log_writer_ready(east.log)) {
        if (!appender_has_room(east.queue))
            return 0;
        struct message *message = log_writer_take(east.log);
        world.events.pieces +=
            log_header_of_head((struct slice){message->bytes, message->size}).piece > 0;
        appender_append_log(east.queue, message);
        return 1;
    }
    bool wrote = history_write_next(east.log);
    if (!wrote || one_in(east.haste))
        log_writer_flush(east.log);
    return wrote || log_writer_ready(east.log);
}

/* ---- The process ---- */

static void start(struct machine *machine)
{
    static const struct mender_operations operations = {ask, next, prod};
    struct log_header last = log_header_of_head(queue_last_head(machine->queue));
    memset(&east, 0, sizeof east);
    east.queue = queue_appender(machine->queue);
    east.mender.operations = &operations;
    east.haste = 1 + below(30);
    east.log = open_log(last.through >= east_state.checkpoint.position ? log_header_anchor(&last)
                                                                       : east_state.checkpoint,
                        history_end().position);
    counter_set(&east.began_at, history_end().position);
    east.sender =
        sender_new(&(struct sender_options){.cursor = queue_cursor(machine->queue, "west", NULL),
                                            .lane = machine->node->lanes[0],
                                            .health = machine->health,
                                            .terms = east_state.incarnation,
                                            .mender = &east.mender,
                                            .log = east.queue,
                                            .began_at = &east.began_at,
                                            .paused = &east_link_paused});
}

static unsigned poll_east(uint64_t now)
{
    struct stage sender = sender_stage(east.sender);
    uint64_t end = history_end().position;
    unsigned work = capture();
    return work + sender.poll(sender.self, now) + (history_end().position != end);
}

static void rest_east(uint64_t now, struct rest *rest)
{
    (void)now, (void)rest; /* Each commit at the source is a step of the world. */
}

static void stop(void)
{
    sender_free(east.sender);
    log_writer_free(east.log);
    log_writer_free(east.mended);
}

const struct duties east_duties = {start, poll_east, rest_east, stop};
