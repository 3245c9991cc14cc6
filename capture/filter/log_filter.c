#include "capture/filter/log_filter.h"

#include "capture/filter/aside.h"
#include "store/control/marker.h"
#include "store/versions/authorship.h"

/* Schema changes make new descriptors for ever, so the verdicts are forgotten now and then. */
enum {
    VERDICT_LIMIT = 100000
};

enum treatment {
    TREAT_DROP,
    TREAT_COPY, /* Only a row that could be trimmed is looked into. */
    TREAT_MAP,
    TREAT_DOUBT, /* It does not suit its mapping. */
};

struct verdict {
    uint64_t fingerprint; /* First, as the key. */
    enum treatment treatment;
    struct table *table;
    struct projection *projection;
    uint64_t doubted; /* The last transaction that got a notice for it, by `transactions`. */
};

struct log_filter {
    struct log_filter_options options;
    GHashTable *verdicts;
    GPtrArray *message_verdicts;
    struct table *ignored;
    uint32_t ignored_index;
    struct log_reader reader;
    struct redraft redraft;
    uint64_t transactions;
    bool echo;
    struct authorship authorship;
    size_t unseen; /* What is left of a change whose fragments are being copied. */
    bool joining;  /* Or whether they are being joined. */
    struct transform transform;
};

static void free_verdict(void *item)
{
    struct verdict *verdict = item;
    table_release(verdict->table);
    projection_free(verdict->projection);
    g_free(verdict);
}

struct log_filter *log_filter_new(const struct log_filter_options *options)
{
    struct log_filter *filter = g_new0(struct log_filter, 1);
    filter->options = *options;
    filter->verdicts = g_hash_table_new_full(g_int64_hash, g_int64_equal, free_verdict, NULL);
    filter->message_verdicts = g_ptr_array_new();
    filter->ignored = table_of_ignored();
    filter->authorship.others = options->peers;
    filter->transform.redraft = &filter->redraft;
    filter->transform.whole_rows = options->mappings.whole_rows;
    return filter;
}

void log_filter_free(struct log_filter *filter)
{
    if (filter == NULL)
        return;
    g_hash_table_unref(filter->verdicts);
    g_ptr_array_unref(filter->message_verdicts);
    table_release(filter->ignored);
    log_reader_clear(&filter->reader);
    redraft_clear(&filter->redraft);
    authorship_clear(&filter->authorship);
    g_free(filter);
}

/* A malformed descriptor is sent on, for apply to stop at. */
static enum treatment judge(const struct log_filter *filter, struct verdict *verdict)
{
    struct table *table = verdict->table;
    struct error ignored; /* The table's load gives it. */
    if (table == NULL || table_stands_for_all(table) || table_carries_signals(table))
        return TREAT_COPY;
    if (!selection_matches(filter->options.selection, &table->shape) ||
        (table_is_aside(table) && !filter->options.mappings.for_events))
        return TREAT_DROP;
    verdict->projection = projection_new(&filter->options.mappings, table, &ignored);
    if (verdict->projection == NULL)
        return TREAT_DOUBT;
    return verdict->projection->table == table ? TREAT_COPY : TREAT_MAP;
}

static struct verdict *find_verdict(struct log_filter *filter, struct slice descriptor)
{
    uint64_t fingerprint = table_fingerprint(descriptor);
    struct verdict *verdict = g_hash_table_lookup(filter->verdicts, &fingerprint);
    if (verdict != NULL)
        return verdict;
    verdict = g_new(struct verdict, 1);
    *verdict = (struct verdict){.fingerprint = fingerprint, .table = table_decode(descriptor)};
    verdict->treatment = judge(filter, verdict);
    g_hash_table_add(filter->verdicts, verdict);
    return verdict;
}

/* ---- Entries ---- */

static void doubt(struct log_filter *filter, struct verdict *verdict, uint32_t table,
                  const char *reason)
{
    if (verdict->doubted == filter->transactions)
        return;
    verdict->doubted = filter->transactions;
    g_autofree char *loss =
        filter->options.tells_of_losses
            ? g_strconcat(REASON_LOSS " changes (`tailrace check` says why), since it ", reason,
                          NULL)
            : NULL;
    put_string(redraft_open(&filter->redraft, CHANGE_RELOAD, table), loss != NULL ? loss : reason);
    redraft_close(&filter->redraft);
}

/* In ASCII, which every target can hold. */
static void put_plain_field(struct buffer *row, const char *text)
{
    g_autofree char *plain = encoding_escape(text, true);
    put_text_field(row, plain);
}

static void record_ignored(struct log_filter *filter, const struct table *table, const char *notice)
{
    const struct transaction *transaction = &filter->transform.transaction;
    g_autofree char *label = qualified_name_text(table->shape.name);
    char *reason = NULL;
    uint64_t changes = g_ascii_strtoull(notice, &reason, 10);
    struct buffer *row =
        redraft_open_row(&filter->redraft, CHANGE_INSERT, filter->ignored_index, OLD_ROW_ABSENT);
    redraft_new_row(&filter->redraft);
    put_text_field(row, filter->options.cluster);
    put_text_field(row, filter->options.subscription);
    put_plain_field(row, label);
    put_number_field(row, transaction->position);
    put_time_field(row, transaction->commit_time);
    put_number_field(row, transaction->xid);
    put_number_field(row, changes);
    put_plain_field(row, reason + (reason[0] == ' '));
    redraft_close(&filter->redraft);
}

static bool trims_updates(const struct log_filter *filter)
{
    return !filter->options.mappings.for_peers && !filter->options.mappings.for_events;
}

/* For an entry of a table that has no mapping. */
static bool is_worth_a_look(struct log_filter *filter, enum change_kind kind, struct slice entry)
{
    struct reader content = reader_of(entry);
    read_slice(&content, LOG_ENTRY_HEAD_SIZE);
    if (kind != CHANGE_FRAGMENT)
        return kind == CHANGE_UPDATE && read_u8(&content) == OLD_ROW_FULL;
    kind = read_u8(&content);
    size_t size = read_u32(&content);
    size_t part = content.left;
    if (filter->joining ||
        (filter->unseen == 0 && kind == CHANGE_UPDATE && read_u8(&content) == OLD_ROW_FULL))
        return true;
    size_t left = filter->unseen != 0 ? filter->unseen : size;
    filter->unseen = left - MIN(left, part);
    return false;
}

static bool take_change(struct log_filter *filter, struct verdict *verdict, struct change *change,
                        struct slice entry, struct error *error)
{
    bool is_recorded = change->kind == CHANGE_IGNORED && !filter->options.mappings.for_events;
    bool as_it_is = !is_recorded &&
                    (change_is_notice(change->kind) ||
                     (verdict->treatment == TREAT_COPY &&
                      (!trims_updates(filter) || !is_worth_a_look(filter, change->kind, entry))));
    if (as_it_is || (verdict->treatment == TREAT_COPY && verdict->projection == NULL)) {
        redraft_copy(&filter->redraft, entry);
        return true;
    }
    if (verdict->treatment == TREAT_DOUBT && change->kind != CHANGE_IGNORED) {
        doubt(filter, verdict, change->table, "no longer suits its mapping");
        return true;
    }
    enum log_step step = log_reader_decode(&filter->reader, change, entry, error);
    filter->joining = step == LOG_STEP_END;
    if (step != LOG_STEP_CHANGE)
        return step == LOG_STEP_END;
    const char *reason = NULL;
    if (change->kind == CHANGE_IGNORED)
        record_ignored(filter, verdict->table, change->reason);
    else if (!change_is_notice(change->kind))
        reason = transform_write(&filter->transform, verdict->projection, change);
    if (reason != NULL)
        doubt(filter, verdict, change->table, reason);
    return true;
}

/* Of a transaction that came from a peer, only burials and pleas are sent on. */
static bool take_echo(struct log_filter *filter, const struct verdict *verdict,
                      struct change *change, struct slice entry, struct error *error)
{
    if (filter->options.peers == NULL || verdict->table == NULL ||
        (change->kind != CHANGE_SIGNAL && filter->authorship.burials == NULL))
        return true;
    enum log_step step = log_reader_decode(&filter->reader, change, entry, error);
    if (step != LOG_STEP_CHANGE)
        return step == LOG_STEP_END;
    if (change->kind == CHANGE_SIGNAL) {
        if (!authorship_hear(&filter->authorship, change->reason) &&
            g_str_has_prefix(change->reason, MARKER_PLEA))
            redraft_copy(&filter->redraft, entry);
    } else if (authorship_is_burial(&filter->authorship, verdict->table, change)) {
        put_slice(
            redraft_open_row(&filter->redraft, CHANGE_DELETE, change->table, change->old_kind),
            change->old_row);
        redraft_new_row(&filter->redraft);
        redraft_close(&filter->redraft);
    }
    return true;
}

static void take_begin(struct log_filter *filter, const struct change *change, struct slice entry)
{
    redraft_begin(&filter->redraft, entry);
    filter->echo = strcmp(change->transaction.origin, filter->options.target) == 0;
    if (filter->options.peers != NULL) {
        authorship_begin(&filter->authorship, &change->transaction);
        filter->echo = filter->authorship.is_foreign;
    }
    filter->transform.transaction = change->transaction;
    filter->transactions++;
    if (filter->reader.header.piece == 0)
        filter->transform.sequence = 0;
}

/* ---- Messages ---- */

static struct message *rewrite(struct log_filter *filter, struct error *error)
{
    struct log_reader *reader = &filter->reader;
    for (uint32_t index = 0; index < filter->message_verdicts->len; index++) {
        const struct verdict *verdict = filter->message_verdicts->pdata[index];
        redraft_add_table(&filter->redraft, verdict->treatment == TREAT_MAP
                                                ? verdict->projection->table->encoded
                                                : log_reader_table(reader, index));
    }
    if ((reader->header.flags & LOG_IGNORES) != 0)
        filter->ignored_index = redraft_add_table(&filter->redraft, filter->ignored->encoded);
    struct change change;
    struct slice entry;
    enum log_step step;
    while ((step = log_reader_next_entry(reader, &change, &entry, error)) == LOG_STEP_CHANGE) {
        if (change.kind == CHANGE_BEGIN) {
            take_begin(filter, &change, entry);
            continue;
        }
        struct verdict *verdict = filter->message_verdicts->pdata[change.table];
        if (verdict->treatment != TREAT_DROP &&
            !(filter->echo ? take_echo(filter, verdict, &change, entry, error)
                           : take_change(filter, verdict, &change, entry, error)))
            return NULL;
    }
    redraft_finish(&filter->redraft);
    return step == LOG_STEP_END ? redraft_take(&filter->redraft) : NULL;
}

struct message *log_filter_apply(void *filter, struct message *message, struct error *error)
{
    struct log_filter *self = filter;
    if (message == NULL)
        return redraft_take(&self->redraft);
    if (!log_reader_open(&self->reader, message, error))
        return NULL;
    const struct log_header *header = &self->reader.header;
    if (header->piece == 0) {
        self->unseen = self->transform.sequence = 0;
        self->joining = false;
    }
    if (g_hash_table_size(self->verdicts) >= VERDICT_LIMIT)
        g_hash_table_remove_all(self->verdicts);
    unsigned detailed = trims_updates(self) ? LOG_DETAILED : 0;
    bool whole = (header->flags & (LOG_FOREIGN | LOG_IGNORES | detailed)) == 0;
    g_ptr_array_set_size(self->message_verdicts, 0);
    for (uint32_t index = 0; index < log_reader_table_count(&self->reader); index++) {
        struct verdict *verdict = find_verdict(self, log_reader_table(&self->reader, index));
        g_ptr_array_add(self->message_verdicts, verdict);
        whole &= verdict->treatment == TREAT_COPY;
    }
    redraft_start(&self->redraft, header);
    return whole && redraft_keep(&self->redraft) ? message_retain(message) : rewrite(self, error);
}

const struct withheld *log_filter_withheld(const struct log_filter *filter)
{
    return &filter->transform.withheld;
}
