/* Where a publication begins in its node's log: at the present, at another reader's slot, or where
 * the node took the writes over. */
#include "ctl/node/publisher/parts.h"
#include "ctl/node/report.h"
#include "ctl/setup/inspect_publications.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"

#define LOOK_PAUSE (2 * MILLISECOND)
#define ASK_PAUSE (20 * MILLISECOND)
/* A hand-over that takes longer than this is worth a word. */
#define ASK_PATIENCE (5 * SECOND)

static bool fail_stopping(struct error *error)
{
    return fail(error, ERROR_UNAVAILABLE, "stopping");
}

static struct pg *connect_to_source(struct publisher *publisher, struct error *error)
{
    struct pg *pg = pg_connect(publisher->database, PG_MODE_SQL, "publication", error);
    if (pg != NULL) {
        g_free(publisher->standing.database);
        publisher->standing.database = encoding_escape(pg_identity(pg)->database_name, false);
    }
    return pg;
}

static bool begin_flowing(struct publisher *publisher, struct error *error)
{
    publisher->standing.phase = PUBLISHER_FLOWING;
    publisher->gate = (struct release_gate){0};
    health_clear(publisher->healths[TROUBLE_OF_FLOW]);
    log_info("publishing", publisher->subject, "publishes the changes after " LSN_FORMAT " to %s",
             LSN_PARTS(publisher->standing.anchor.position), publisher->publication->sink.text);
    return publisher_store(publisher, true, error);
}

/* ---- A first position ---- */

/* A mark's own commit may carry the notices of tables that capture has just taken on, which are no
 * news. So the present is the mark after that. Capture shows its own problems. */
static bool find_present(struct publisher *publisher, uint64_t *position, struct error *error)
{
    struct source *source = publisher->options.source;
    const struct halt *halt = publisher->database->halt;
    while (counter_read(&capture_counters(source_capture(source))->ready) == 0) {
        if (!halt_pause(halt, LOOK_PAUSE))
            return fail_stopping(error);
    }
    for (int count = 0; count < 2; count++) {
        if (!source_reach_present(source, NEVER, position, error))
            return false;
    }
    return true;
}

static bool note_first(void *anchor, struct message *message)
{
    struct log_header header = log_header_of_head((struct slice){message->bytes, message->size});
    *(struct anchor *)anchor = (struct anchor){.position = header.after};
    return false;
}

/* A slot that was there before the data_dir may be a DBA's, or have served one that is lost. A file
 * tells which. Before a first snapshot, the truncates of a gap do no harm. */
bool opening_judge_inheritance(struct publisher *publisher, struct error *error)
{
    const struct publication_config *publication = publisher->publication;
    struct standing *standing = &publisher->standing;
    bool is_supplied = publisher->options.host->site->plan.slot_supplied;
    struct stream stream;
    if (standing->phase != PUBLISHER_OPENING || !standing->opens_with_stream ||
        standing->follows_gap)
        return true;
    if (!topology_stream(publisher->database->state, &stream, error))
        return false;
    if (!stream.inherited && !is_supplied)
        return true;
    standing->follows_gap = publication->sink.kind == SINK_FILE
                                ? file_sink_has_past(publication->sink.place, !is_supplied)
                                : publication->begins_with_snapshot;
    if (!standing->follows_gap &&
        (publication->sink.kind != SINK_FILE || file_sink_has_past(publication->sink.place, true)))
        log_warning("events_lost", publisher->subject,
                    "begins on a slot that is older than the data_dir. If this is no first start, "
                    "but a data_dir was lost, so are some changes; `tailrace snapshot %s` then "
                    "publishes the rows",
                    publisher->name);
    return true;
}

static bool take_over(struct publisher *publisher, struct pg *pg, struct error *error)
{
    struct standing *standing = &publisher->standing;
    const char *slot = publisher->publication->take_over;
    uint64_t confirmed = 0;
    if (!takeover_find_position(publisher->options.host->site, pg, slot, &confirmed, error))
        return false;
    if (confirmed == 0)
        return true;
    standing->whole_from = standing->anchor.position;
    standing->anchor = (struct anchor){.position = confirmed};
    /* Only a later message shows the sender what the queue lacks. */
    source_request_mark(publisher->options.source);
    log_info("publishing", publisher->subject,
             "takes over from the slot %s; drop that once `tailrace wait` returns", slot);
    return true;
}

bool opening_find(struct publisher *publisher, struct error *error)
{
    const struct publication_config *publication = publisher->publication;
    struct standing *standing = &publisher->standing;
    if (!find_present(publisher, &standing->anchor.position, error) ||
        (standing->opens_with_stream &&
         !queue_browse(source_queue(publisher->options.source), 0,
                       &(struct queue_visitor){.visit = note_first, .context = &standing->anchor},
                       error)))
        return false;
    g_autoptr(pg_handle) pg = connect_to_source(publisher, error);
    if (pg == NULL || (publication->take_over != NULL && !standing->follows_gap &&
                       !take_over(publisher, pg, error)))
        return false;
    if (standing->follows_gap)
        publisher_note_loss(publisher, NULL, REASON_LOSS " changes when capture began anew");
    else if (publication->begins_with_snapshot)
        agenda_begin(standing->agenda);
    return begin_flowing(publisher, error);
}

/* ---- After a move ---- */

enum answer {
    ANSWER_NOT_YET,
    ANSWER_NOTHING, /* It was not the one to publish before, or has not published all. */
    ANSWER_WHOLE
};

/* One that has closed in this term hands its agenda on. */
static enum answer ask_node(struct publisher *publisher, const struct node_config *node)
{
    const struct course *course = &publisher->publication->follows->course;
    json_auto_t *whole = publisher->options.ask(publisher->options.context, node);
    const json_t *report =
        find_by_member(json_object_get(whole, "publications"), "name", publisher->name);
    if (whole != NULL && report == NULL)
        return ANSWER_NOTHING;
    if (strcmp(member_text(report, "state"), "away") != 0 ||
        member_count(report, "term") < course->term)
        return ANSWER_NOT_YET;
    json_t *agenda = json_object_get(report, "agenda");
    if (agenda == NULL || member_position(report, "position") < course->junction.parting)
        return ANSWER_NOTHING;
    json_object_update(publisher->standing.agenda, agenda);
    return ANSWER_WHOLE;
}

/* Returns the first node that has not finished, or NULL. */
static const struct node_config *ask_forerunners(struct publisher *publisher, bool *is_whole)
{
    const struct subscription_config *followed = publisher->publication->follows;
    for (unsigned index = 0; followed != NULL && index < followed->targets->len; index++) {
        const struct node_config *node = followed->targets->pdata[index];
        const struct member *member = course_member(&followed->course, node->name);
        if (member == NULL || !member->has_led || member->membership != MEMBER_FOLLOWS)
            continue;
        enum answer answer = ask_node(publisher, node);
        if (answer == ANSWER_NOT_YET)
            return node;
        *is_whole |= answer == ANSWER_WHOLE && member->entry == ENTRY_AS_IT_IS;
    }
    return NULL;
}

bool opening_await(struct publisher *publisher, struct error *error)
{
    bool is_whole = false;
    const struct node_config *node = NULL;
    if (!publisher_order_feed(publisher, error))
        return false;
    for (uint64_t start = clock_now(); (node = ask_forerunners(publisher, &is_whole)) != NULL;) {
        if (clock_now() - start > ASK_PATIENCE || !halt_pause(publisher->database->halt, ASK_PAUSE))
            return fail(error, ERROR_UNAVAILABLE,
                        "waits until node %s has published what was committed before the "
                        "switchover; if that node is gone for good, take it out of the "
                        "configuration",
                        node->name);
    }
    g_autoptr(pg_handle) pg = connect_to_source(publisher, error);
    if (pg == NULL)
        return false;
    if (!is_whole)
        publisher_note_loss(publisher, NULL,
                            "may have " REASON_LOSS " changes as the writes moved here");
    return begin_flowing(publisher, error);
}
