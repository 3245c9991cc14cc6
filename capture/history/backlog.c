#include "capture/history/backlog.h"

#include "capture/filter/aside.h"
#include "dataplane/base/lsn.h"
#include "store/control/fence.h"

struct walk {
    const struct backlog *backlog;
    backlog_visitor visit;
    void *context;
    struct error *error;
    bool is_over;

    struct log_reader reader;
    GPtrArray *tables; /* The message's. */
    uint64_t reached;
    struct transaction transaction; /* Without its origin. */
    bool counts;
    bool is_open; /* The visitor has heard of it. */
};

static bool tell(struct walk *walk, enum backlog_event event, const struct change *change)
{
    const struct backlog_item item = {event, &walk->transaction,
                                      change != NULL ? walk->tables->pdata[change->table] : NULL,
                                      change};
    walk->is_open = event == BACKLOG_BEGIN || event == BACKLOG_CHANGE;
    return walk->visit(walk->context, &item, walk->error);
}

static bool fail_gap(struct walk *walk, uint64_t through)
{
    return fail(walk->error, ERROR_OPERATOR,
                "its send queue lacks the transactions from " LSN_FORMAT " to " LSN_FORMAT
                ", as after its data_dir was lost, so they can be neither listed nor merged; its "
                "database still has their rows",
                LSN_PARTS(walk->reached), LSN_PARTS(through));
}

/* Whether the walk has come that far, or may leave out what lies between. */
static bool reach(struct walk *walk, uint64_t position)
{
    if (walk->backlog->is_followed && position <= queue_released_by_all(walk->backlog->queue))
        walk->reached = MAX(walk->reached, position);
    return position <= walk->reached;
}

static bool is_of_interest(const struct walk *walk, const struct change *change)
{
    const struct table *table = walk->tables->pdata[change->table];
    if (change->kind == CHANGE_ALTERING || change->kind == CHANGE_ALTERED)
        return (change->kind == CHANGE_ALTERING) == (change->reason[0] != '\0');
    return (change->kind <= CHANGE_GONE || change->kind == CHANGE_RECAPTURED) &&
           !table_is_aside(table) &&
           (table_stands_for_all(table) ||
            selection_matches(walk->backlog->selection, &table->shape));
}

static bool take_change(struct walk *walk, const struct change *change)
{
    if (change->kind != CHANGE_BEGIN)
        return !walk->counts || !is_of_interest(walk, change) ||
               ((walk->is_open || tell(walk, BACKLOG_BEGIN, NULL)) &&
                tell(walk, BACKLOG_CHANGE, change));
    if (walk->reader.header.piece > 0)
        return true;
    if (walk->is_open && !tell(walk, BACKLOG_COMMIT, NULL))
        return false;
    const char *origin = change->transaction.origin;
    walk->counts = change->transaction.position > walk->reached &&
                   strcmp(origin, walk->backlog->successor) != 0 &&
                   strcmp(origin, FENCE_ORIGIN) != 0;
    walk->transaction = change->transaction;
    walk->transaction.origin = "";
    return true;
}

static bool open_message(struct walk *walk, struct message *message)
{
    const struct log_header *header = &walk->reader.header;
    if (!log_reader_open(&walk->reader, message, walk->error))
        return false;
    uint64_t incarnation = walk->backlog->incarnation;
    if (!reach(walk, header->after) || (incarnation != 0 && header->incarnation != incarnation))
        return fail_gap(walk, MAX(header->after, walk->reached));
    g_ptr_array_set_size(walk->tables, 0);
    for (uint32_t index = 0; index < log_reader_table_count(&walk->reader); index++) {
        struct table *table = table_decode(log_reader_table(&walk->reader, index));
        if (table == NULL)
            return fail_gap(walk, header->through);
        g_ptr_array_add(walk->tables, table);
    }
    return header->piece > 0 || !walk->is_open || tell(walk, BACKLOG_ABANDON, NULL);
}

static bool read_message(struct walk *walk, struct message *message)
{
    struct change change;
    enum log_step step;
    if (!open_message(walk, message))
        return false;
    while ((step = log_reader_next(&walk->reader, &change, walk->error)) == LOG_STEP_CHANGE) {
        if (!take_change(walk, &change))
            return false;
    }
    if (step == LOG_STEP_MALFORMED || (walk->reader.header.flags & LOG_MORE) != 0)
        return step != LOG_STEP_MALFORMED;
    walk->reached = MAX(walk->reached, walk->reader.header.through);
    return !walk->is_open || tell(walk, BACKLOG_COMMIT, NULL);
}

static bool visit_message(void *context, struct message *message)
{
    struct walk *walk = context;
    walk->is_over = walk->is_over || !read_message(walk, message);
    return !walk->is_over;
}

bool backlog_walk(const struct backlog *backlog, backlog_visitor visit, void *context,
                  struct error *error)
{
    g_autoptr(GPtrArray) tables = g_ptr_array_new_with_free_func(table_release);
    struct walk walk = {
        backlog, visit, context, error, .tables = tables, .reached = backlog->after};
    uint64_t end = queue_report(backlog->queue).durable_position;
    error->kind = ERROR_NONE;
    bool browsed =
        queue_browse(backlog->queue, backlog->after,
                     &(struct queue_visitor){.visit = visit_message, .context = &walk}, error);
    if (browsed && !walk.is_over && walk.is_open)
        walk.is_over = !tell(&walk, BACKLOG_ABANDON, NULL);
    if (browsed && !walk.is_over && !reach(&walk, end))
        fail_gap(&walk, end);
    log_reader_clear(&walk.reader);
    return error->kind == ERROR_NONE;
}
