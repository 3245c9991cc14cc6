/* An old source's account of its backlog. */
#include "capture/history/backlog.h"

#include "apply/conflict/row_sql.h"
#include "ctl/duty/duties.h"
#include "ctl/errand/transcript.h"
#include "ctl/monitor/grid.h"
#include "ctl/node/report.h"
#include "ctl/node/source.h"
#include "dataplane/base/lsn.h"
#include "dataplane/value/text.h"

enum {
    /* A part of the script ends with the transaction that takes it past this. */
    SCRIPT_PART_SIZE = 1 << 20
};

struct tally {
    uint64_t transactions;
    uint64_t changes;
    uint64_t notices;
};

struct account {
    struct tally whole;
    struct tally open; /* The same, with the transaction that is being read. */
    uint64_t room;     /* For changes in the list. */
    json_t *listed;
    json_t *current; /* Its report, if it is listed. */

    struct pg *pg; /* These are for a script. */
    struct bindings *bindings;
    GString *sql;
    size_t committed; /* Its length before the open transaction. */
    uint64_t next;
};

static void list_item(struct account *account, const struct backlog_item *item)
{
    json_t *more = json_object_get(account->current, "more");
    if (item->event == BACKLOG_BEGIN && account->room > 0) {
        account->current = report_transaction(item->transaction);
        json_object_update_new(account->current, json_pack("{s[] si}", "changes", "more", 0));
    } else if (item->event == BACKLOG_CHANGE && account->room > 0) {
        json_array_append_new(json_object_get(account->current, "changes"),
                              transcript_change(item->change, item->table));
        account->room--;
    } else if (item->event == BACKLOG_CHANGE) {
        json_integer_set(more, json_integer_value(more) + 1);
    } else {
        json_array_append(account->listed, item->event == BACKLOG_COMMIT ? account->current : NULL);
        g_clear_pointer(&account->current, json_decref);
    }
}

static bool count_item(void *context, const struct backlog_item *item, struct error *error)
{
    (void)error;
    struct account *account = context;
    if (item->event == BACKLOG_BEGIN)
        account->open = account->whole;
    else if (item->event == BACKLOG_CHANGE)
        ++*(change_is_notice(item->change->kind) ? &account->open.notices : &account->open.changes);
    account->open.transactions += item->event == BACKLOG_COMMIT;
    account->whole = item->event == BACKLOG_COMMIT ? account->open : account->whole;
    list_item(account, item);
    return true;
}

static void add_comment(GString *sql, const char *start, const char *rest)
{
    g_autofree char *line = g_strconcat(start, rest, NULL);
    g_autofree char *plain = printable_text(line);
    g_string_append_printf(sql, "-- %s\n", plain);
}

static bool write_change(struct account *account, const struct backlog_item *item,
                         struct error *error)
{
    const struct change *change = item->change;
    g_autofree char *label = qualified_name_text(item->table->shape.name);
    if (change_is_notice(change->kind)) {
        add_comment(account->sql, "NOT IN THIS SCRIPT: a change that rows do not describe, to ",
                    change->kind >= CHANGE_ALTERING ? "the schema" : label);
        return true;
    }
    const struct binding *binding = bindings_find(account->bindings, item->table, error);
    if (binding == NULL && error->kind != ERROR_UNAVAILABLE) {
        add_comment(account->sql, "NOT IN THIS SCRIPT, since its table has changed: ", error->text);
        error->kind = ERROR_NONE;
        return true;
    }
    const struct source_change kept = {.table = item->table,
                                       .kind = change->kind,
                                       .old_kind = change->old_kind,
                                       .old_row = change->old_row,
                                       .new_row = change->new_row};
    return binding != NULL &&
           row_append_statement(account->pg, binding, &kept, account->sql, error);
}

static bool write_item(void *context, const struct backlog_item *item, struct error *error)
{
    struct account *account = context;
    const struct transaction *transaction = item->transaction;
    if (item->event == BACKLOG_CHANGE)
        return write_change(account, item, error);
    if (item->event == BACKLOG_BEGIN) {
        g_autofree char *time = value_time_text(transaction->commit_time);
        g_string_append_printf(account->sql, "\n-- " LSN_FORMAT ", xid %u, committed %s\nBEGIN;\n",
                               LSN_PARTS(transaction->position), transaction->xid, time);
        return true;
    }
    if (item->event == BACKLOG_COMMIT)
        account->committed = g_string_append(account->sql, "COMMIT;\n")->len;
    g_string_truncate(account->sql, account->committed);
    account->next = account->committed >= SCRIPT_PART_SIZE ? transaction->position : 0;
    return account->next == 0;
}

static bool give_script(const struct duty *duty, const struct backlog *backlog, struct error *error)
{
    g_autoptr(pg_handle) pg = pg_connect(&duty->site->database, PG_MODE_SQL, "stranded", error);
    if (pg == NULL || !pg_run(pg, "BEGIN READ ONLY; SET LOCAL TimeZone = 'UTC'", NULL, error))
        return false;
    g_autoptr(bindings_handle) bindings = bindings_new(pg);
    g_autoptr(GString) sql = g_string_new(NULL);
    struct account account = {.pg = pg, .bindings = bindings, .sql = sql};
    if (!backlog_walk(backlog, write_item, &account, error))
        return false;
    json_object_update_new(duty->outcome, json_pack("{so so}", "sql", report_text(sql->str), "next",
                                                    report_position(account.next)));
    return true;
}

static bool give_list(const struct duty *duty, const struct backlog *backlog, struct error *error)
{
    struct account account = {.room = member_count(duty->request, "lists"), .listed = json_array()};
    bool is_read = backlog_walk(backlog, count_item, &account, error);
    json_decref(account.current);
    json_object_update_new(duty->outcome,
                           json_pack("{sI sI sI so}", "transactions",
                                     (json_int_t)account.whole.transactions, "changes",
                                     (json_int_t)account.whole.changes, "notices",
                                     (json_int_t)account.whole.notices, "listed", account.listed));
    return is_read;
}

bool duty_read_backlog(const struct duty *duty, struct error *error)
{
    const char *node = duty->site->node->name;
    const struct junction *junction = &duty->course.junction;
    struct source *source = node_source(duty->node);
    if (source == NULL)
        return fail(error, ERROR_OPERATOR, "node %s no longer has its send queue", node);
    struct error lag;
    if (!source_reach_present(source, clock_now() + 2 * DUTY_PATIENCE, NULL, &lag))
        json_object_set_new(duty->outcome, "incomplete", json_string(lag.text));
    const struct backlog backlog = {
        g_hash_table_lookup(node_host(duty->node)->queues, SITE_SEND_QUEUE),
        duty->subscription->selection,
        duty->course.source,
        junction->incarnation,
        MAX(junction->parting, member_position(duty->request, "after")),
        member_flag(duty->request, "followed")};
    return (member_flag(duty->request, "sql") ? give_script(duty, &backlog, error)
                                              : give_list(duty, &backlog, error)) ||
           fail_within(error, "node %s", node);
}
