#include "ctl/errand/transcript.h"

#include <inttypes.h>

#include "apply/plan/source_change.h"
#include "ctl/monitor/grid.h"
#include "ctl/node/report.h"
#include "dataplane/base/lsn.h"
#include "dataplane/message/row.h"
#include "dataplane/value/text.h"

struct transcript {
    struct log_reader reader;
    uint64_t after;
    uint64_t room;
    json_t *transactions;
    struct transaction transaction;
    json_t *current; /* Its report, once it has a change. Borrowed. */
    bool damaged;
    struct error *error;
};

json_t *transcript_value(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    if (g_utf8_strlen(valid, -1) <= TRANSCRIPT_VALUE_LIMIT)
        return json_string(valid);
    *g_utf8_offset_to_pointer(valid, TRANSCRIPT_VALUE_LIMIT) = '\0';
    return json_sprintf("%s…", valid);
}

/* What the log does not hold is left out. */
static json_t *report_row(const struct table *table, struct slice row, bool only_key)
{
    const struct table_shape *shape = &table->shape;
    g_autofree struct slice *fields = g_new(struct slice, shape->column_count);
    if (row.size == 0 || !row_split(row, shape->column_count, fields))
        return NULL;
    json_t *report = json_object();
    for (size_t index = 0; index < shape->column_count; index++) {
        unsigned flags = shape->columns[index].flags;
        uint32_t word = field_word(fields[index]);
        if (word == FIELD_UNCHANGED || (flags & COLUMN_VIRTUAL) != 0 ||
            (only_key && (flags & COLUMN_KEY) == 0))
            continue;
        g_autofree char *name = g_utf8_make_valid(shape->columns[index].name, -1);
        g_autofree char *text = word != FIELD_NULL ? value_text(table, index, fields[index]) : NULL;
        json_object_set_new(report, name, text != NULL ? transcript_value(text) : json_null());
    }
    return report;
}

json_t *transcript_change(const struct change *change, const struct table *table)
{
    static const char *const notices[] = {
        [CHANGE_RELOAD] = "reload",     [CHANGE_GONE] = "gone",      [CHANGE_RECAPTURED] = "reload",
        [CHANGE_SPARED] = "but not",    [CHANGE_SIGNAL] = "signal",  [CHANGE_IGNORED] = "ignored",
        [CHANGE_ALTERING] = "altering", [CHANGE_ALTERED] = "altered"};
    g_autofree char *label = table_stands_for_all(table) || table_carries_signals(table)
                                 ? g_strdup("*")
                                 : qualified_name_text(table->shape.name);
    if (change->kind > CHANGE_TRUNCATE)
        return json_pack("{ss ss so}", "operation", notices[change->kind], "table", label, "reason",
                         report_text(change->reason));
    if (change->kind == CHANGE_TRUNCATE)
        return json_pack("{ss ss}", "operation", change_kind_name(change->kind), "table", label);
    return json_pack("{ss ss so* so*}", "operation", change_kind_name(change->kind), "table", label,
                     "old", report_row(table, change->old_row, change->old_kind != OLD_ROW_FULL),
                     "new", report_row(table, change->new_row, false));
}

/* Returns whether more is wanted. */
static bool take_change(struct transcript *transcript, const struct change *change)
{
    if (change->kind == CHANGE_BEGIN) {
        if (transcript->reader.header.piece == 0)
            transcript->current = NULL;
        transcript->transaction = change->transaction;
        return transcript->room > 0 || transcript->current != NULL;
    }
    if (transcript->transaction.position <= transcript->after)
        return true;
    if (transcript->current == NULL) {
        transcript->current = report_transaction(&transcript->transaction);
        json_object_update_new(transcript->current, json_pack("{s[] si}", "changes", "more", 0));
        json_array_append_new(transcript->transactions, transcript->current);
    }
    json_t *more = json_object_get(transcript->current, "more");
    struct table *table = transcript->room > 0
                              ? table_decode(log_reader_table(&transcript->reader, change->table))
                              : NULL;
    if (table == NULL)
        return json_integer_set(more, json_integer_value(more) + 1) == 0;
    transcript->room--;
    json_array_append_new(json_object_get(transcript->current, "changes"),
                          transcript_change(change, table));
    table_release(table);
    return true;
}

static bool take_message(void *context, struct message *message)
{
    struct transcript *transcript = context;
    struct change change;
    enum log_step step = LOG_STEP_MALFORMED;
    bool wanted = !transcript->damaged;
    if (wanted && log_reader_open(&transcript->reader, message, transcript->error)) {
        while (wanted && (step = log_reader_next(&transcript->reader, &change,
                                                 transcript->error)) == LOG_STEP_CHANGE)
            wanted = take_change(transcript, &change);
    }
    transcript->damaged |= step == LOG_STEP_MALFORMED;
    return wanted && !transcript->damaged;
}

static void note_damage(void *context, uint64_t through)
{
    struct transcript *transcript = context;
    if (through <= transcript->after)
        return;
    transcript->damaged = true;
    fail(transcript->error, ERROR_OPERATOR,
         "it is damaged before " LSN_FORMAT "; --after " LSN_FORMAT " shows what follows",
         LSN_PARTS(through), LSN_PARTS(through));
}

bool transcript_read(struct queue *queue, uint64_t after, uint64_t limit, json_t *transactions,
                     struct error *error)
{
    struct transcript transcript = {
        .after = after, .room = limit, .transactions = transactions, .error = error};
    bool read = queue_browse(
        queue, after, &(struct queue_visitor){take_message, note_damage, &transcript}, error);
    log_reader_clear(&transcript.reader);
    return read && !transcript.damaged;
}

static void render_row(const char *heading, json_t *row, GString *text)
{
    const char *name = NULL;
    json_t *value = NULL;
    const char *separator = heading;
    json_object_foreach(row, name, value)
    {
        g_string_append_printf(text, "%s%s=", separator, name);
        if (json_is_null(value)) {
            g_string_append(text, "NULL");
        } else {
            g_autoptr(GString) quoted = g_string_new(json_string_value(value));
            g_string_replace(quoted, "'", "''", 0);
            g_string_append_printf(text, "'%s'", quoted->str);
        }
        separator = ", ";
    }
}

static void render_change(const json_t *change, GString *text)
{
    g_autoptr(GString) line = g_string_new(NULL);
    const char *reason = member_text(change, "reason");
    const char *operation = member_text(change, "operation");
    g_string_printf(line, "%s %s%s%s",
                    strcmp(operation, "reload") == 0 ? "no rows describe" : operation,
                    member_text(change, "table"), reason[0] != '\0' ? ": it " : "", reason);
    render_row(" where ", json_object_get(change, "old"), line);
    render_row(": ", json_object_get(change, "new"), line);
    g_autofree char *shown = printable_text(line->str);
    g_string_append_printf(text, "  %s\n", shown);
}

void transcript_render(const json_t *transactions, GString *text)
{
    for (size_t index = 0; index < json_array_size(transactions); index++) {
        const json_t *transaction = json_array_get(transactions, index);
        const json_t *changes = json_object_get(transaction, "changes");
        const char *origin = member_text(transaction, "origin");
        g_string_append_printf(text, "%s  xid %" PRIu64 "  committed %s%s%s\n",
                               member_text(transaction, "position"),
                               member_count(transaction, "xid"), member_text(transaction, "time"),
                               origin[0] != '\0' ? " on " : "", origin);
        for (size_t change = 0; change < json_array_size(changes); change++)
            render_change(json_array_get(changes, change), text);
        if (member_count(transaction, "more") > 0)
            g_string_append_printf(text, "  and %" PRIu64 " more\n",
                                   member_count(transaction, "more"));
    }
}
