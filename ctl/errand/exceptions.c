/* exceptions, with retry and dismiss. */
#include <inttypes.h>

#include "apply/conflict/retry.h"
#include "apply/load/loader.h"
#include "apply/session.h"
#include "ctl/errand/errand.h"
#include "ctl/errand/exceptions_render.h"
#include "ctl/errand/transcript.h"
#include "ctl/node/report.h"
#include "store/control/casebook.h"
#include "store/control/schema.h"

#define RETRIED_STATES "{" EXCEPTION_KEPT "}"
#define DISMISSED_STATES "{" EXCEPTION_KEPT "," EXCEPTION_FORCED "}"

enum {
    RETRY_CHUNK = 256, /* The changes that are in memory at once. */
    SHOWN_FAILURE_LIMIT = 20
};

enum work {
    WORK_LIST,
    WORK_RETRY,
    WORK_DISMISS
};

/* ---- Listing ---- */

static json_t *report_columns(struct pg *pg, const char *id, struct error *error)
{
    static const char *const rows[] = {"old", "new", "target"};
    g_autoptr(PGresult) found = casebook_compare(pg, id, TRANSCRIPT_VALUE_LIMIT + 1, error);
    json_t *columns = found != NULL ? json_array() : NULL;
    for (int row = 0; row < PQntuples(found); row++) {
        json_t *column = json_pack("{so}", "name", report_text(PQgetvalue(found, row, 0)));
        for (int index = 0; index < 3; index++) {
            if (pg_flag(found, row, 4 + index))
                json_object_set_new(column, rows[index],
                                    PQgetisnull(found, row, 1 + index)
                                        ? json_null()
                                        : transcript_value(PQgetvalue(found, row, 1 + index)));
        }
        json_object_set_new(column, "differs", json_boolean(pg_flag(found, row, 7)));
        json_array_append_new(columns, column);
    }
    return columns;
}

static json_t *report_field(const PGresult *rows, int row, int column)
{
    enum {
        BOOLEAN_TYPE = 16,
        BIGINT_TYPE = 20
    };
    if (PQgetisnull(rows, row, column))
        return json_null();
    if (PQftype(rows, column) == BOOLEAN_TYPE)
        return json_boolean(pg_flag(rows, row, column));
    return PQftype(rows, column) == BIGINT_TYPE ? json_integer(pg_number(rows, row, column))
                                                : report_text(PQgetvalue(rows, row, column));
}

static bool list(const struct errand *errand, const struct casebook *book, struct error *error)
{
    bool named = book->choice->ids != NULL || book->choice->position != 0;
    g_autoptr(PGresult) rows = casebook_list(book, errand->all || named, errand->limit, error);
    int total_column = PQnfields(rows) - 1;
    for (int row = 0; row < PQntuples(rows); row++) {
        json_t *columns = report_columns(book->pg, PQgetvalue(rows, row, 0), error);
        if (columns == NULL)
            return false;
        json_t *item = json_object();
        for (int column = 0; column < total_column; column++)
            json_object_set_new(item, PQfname(rows, column), report_field(rows, row, column));
        json_object_set_new(item, "columns", columns);
        if (row + 1 == PQntuples(rows))
            json_object_set_new(item, "more",
                                json_integer(pg_number(rows, row, total_column) - row - 1));
        errand_add(errand, item);
    }
    return rows != NULL;
}

/* ---- Closing ---- */

static bool count(const struct errand *errand, const struct casebook *book, const char *states,
                  struct error *error)
{
    g_autoptr(PGresult) rows = casebook_count(book, states, error);
    for (int row = 0; row < PQntuples(rows); row++)
        errand_add(errand,
                   json_pack("{so so so so}", "operation", report_field(rows, row, 3),
                             "subscription", report_field(rows, row, 0), "table_name",
                             report_field(rows, row, 1), "changes", report_field(rows, row, 2)));
    return rows != NULL;
}

static bool is_among_peers(const struct subscription_config *subscription)
{
    return subscription != NULL && subscription->policy.mode == MODE_PEERS;
}

/* Among peers it counts as a new write here, or no other would agree on which is the latest. */
static const char *origin_of(const struct site *site,
                             const struct subscription_config *subscription)
{
    if (subscription == NULL)
        return "";
    return (is_among_peers(subscription) ? site->node : subscription->source)->name;
}

static bool is_counter(const void *mappings, const struct table *table, const char *column)
{
    return mapping_has_counter(mappings_find(mappings, &table->shape), column);
}

/* The subscription is NULL if it has left the file. */
static bool retry_chunk(const struct casebook *book, struct retry *retry,
                        const struct subscription_config *subscription,
                        const struct kept_range *chunk, int64_t *count, struct error *error)
{
    g_autoptr(PGresult) rows = casebook_take(book, chunk, error);
    for (int row = 0; row < PQntuples(rows); row++) {
        const struct slice change = {(const uint8_t *)PQgetvalue(rows, row, 1),
                                     (size_t)PQgetlength(rows, row, 1)};
        bool is_stranded_insert = subscription != NULL && !PQgetisnull(rows, row, 2);
        if (!(is_among_peers(subscription) || is_stranded_insert
                  ? retry_overwriting(retry, change, is_counter, &subscription->mappings, error)
                  : retry_change(retry, change, error)))
            return fail_within(error, "exception %s", PQgetvalue(rows, row, 0));
    }
    *count += PQntuples(rows);
    return rows != NULL;
}

/* What one source transaction left behind is applied whole, or not at all. */
static bool retry_transaction(const struct errand *errand, const struct casebook *book,
                              struct retry *retry, struct kept_range whole, int64_t *count,
                              struct error *error)
{
    struct error ignored; /* What a rollback meets, the next statement does too. */
    const struct subscription_config *subscription =
        config_subscription(errand->site->config, whole.subscription, &ignored);
    bool applied =
        loader_begin(book->pg, book->cluster, origin_of(errand->site, subscription), error);
    for (struct kept_range chunk = whole; applied && chunk.first <= whole.last;
         chunk.first += RETRY_CHUNK) {
        chunk.last = chunk.first + RETRY_CHUNK - 1;
        applied = retry_chunk(book, retry, subscription, &chunk, count, error);
    }
    if (!applied)
        pg_run(book->pg, "ROLLBACK", NULL, &ignored);
    return applied && pg_run(book->pg, "COMMIT", NULL, error);
}

static bool retry_all(const struct errand *errand, const struct casebook *book, struct error *error)
{
    g_autoptr(PGresult) rows =
        session_become_replica(book->pg, error) ? casebook_transactions(book, error) : NULL;
    g_autoptr(retry_handle) retry = retry_new(book->pg);
    int64_t applied = 0;
    int64_t refused = 0;
    bool sound = rows != NULL;
    for (int row = 0; sound && row < PQntuples(rows); row++) {
        const struct kept_range whole = {PQgetvalue(rows, row, 0), PQgetvalue(rows, row, 1),
                                         (uint64_t)pg_number(rows, row, 2),
                                         (uint64_t)pg_number(rows, row, 3)};
        int64_t changes = 0;
        if (retry_transaction(errand, book, retry, whole, &changes, error)) {
            applied += changes;
            continue;
        }
        refused += pg_number(rows, row, 4);
        sound = PQstatus(pg_connection(book->pg)) == CONNECTION_OK &&
                !halt_raised(errand->site->database.halt);
        fail(error, error->kind, "%s; mend the target and retry, or dismiss it", error->text);
        if (sound && json_array_size(errand->items) < SHOWN_FAILURE_LIMIT)
            errand_add(errand,
                       json_pack("{ss ss ss}", "subscription", whole.subscription,
                                 "source_position", whole.position, "problem", error->text));
    }
    if (PQntuples(rows) > 0)
        errand_add(errand, json_pack("{sI sI}", "changes", (json_int_t)applied, "still_kept",
                                     (json_int_t)refused));
    return sound;
}

static bool open_casebook(const struct errand *errand, const struct exception_choice *choice,
                          struct error *error)
{
    g_autoptr(pg_handle) pg = pg_connect(&errand->site->database, PG_MODE_SQL, "exceptions", error);
    const struct casebook book = {pg, errand->site->config->cluster, choice};
    bool exists = false;
    if (pg == NULL || !control_schema_exists(pg, &exists, error))
        return false;
    if (!exists || errand->kind->variant == WORK_LIST)
        return !exists || list(errand, &book, error);
    if (errand->kind->variant == WORK_RETRY)
        return errand->confirmed ? retry_all(errand, &book, error)
                                 : count(errand, &book, RETRIED_STATES, error);
    return count(errand, &book, DISMISSED_STATES, error) &&
           (!errand->confirmed || casebook_dismiss(&book, DISMISSED_STATES, error));
}

static bool parse_choice(const struct errand *errand, struct exception_choice *choice,
                         struct error *error)
{
    bool lists_all = errand->kind->variant == WORK_LIST && errand->words[0][0] == '\0';
    return exception_choice_parse(lists_all ? "all" : errand->words[0], choice, error);
}

static bool perform(const struct errand *errand, struct error *error)
{
    struct exception_choice choice;
    bool done = parse_choice(errand, &choice, error) && open_casebook(errand, &choice, error);
    exception_choice_clear(&choice);
    return done;
}

static bool check_choice(const struct errand *errand, const struct config *config,
                         struct error *error)
{
    struct exception_choice choice;
    bool sound = parse_choice(errand, &choice, error);
    bool numbered = choice.ids != NULL;
    exception_choice_clear(&choice);
    unsigned targets = 0;
    for (unsigned index = 0; index < config->nodes->len; index++)
        targets += errand_concerns(errand->kind, config, config->nodes->pdata[index]);
    return sound &&
           (!numbered || targets == 1 || errand->narrowed || errand->kind->variant == WORK_LIST ||
            fail(error, ERROR_USAGE,
                 "each target numbers its own exceptions; say which you mean with -n NODE"));
}

#define EXCEPTION_ERRAND(word, work)                                                              \
    .command = "exceptions", .verb = (word), .list = "exceptions",                                \
    .least_words = (work) != WORK_LIST, .most_words = 1, .roles = ROLE_TARGET, .of_merges = true, \
    .need = NEEDS_DATABASE, .variant = (work), .needs_items = (work) != WORK_LIST,                \
    .check = check_choice, .perform = perform

const struct errand_kind exception_errands[] = {
    {EXCEPTION_ERRAND("", WORK_LIST), .empty = "There are no such exceptions.",
     .render = exceptions_render},
    {EXCEPTION_ERRAND("list", WORK_LIST), .empty = "There are no such exceptions.",
     .render = exceptions_render},
    {EXCEPTION_ERRAND("retry", WORK_RETRY),
     .plan = "Tailrace will apply these as the source made them, over any later change to their "
             "rows:",
     .done = "Retried:",
     .empty =
         "no kept exception matches; `tailrace exceptions --all` shows their states. One that has "
         "stopped apply is tried again by itself",
     .render = exceptions_render_counts},
    {EXCEPTION_ERRAND("dismiss", WORK_DISMISS),
     .plan = "Tailrace will close these, and leave their rows as they are:", .done = "Dismissed:",
     .empty =
         "none of those is kept or forced; for one that has stopped apply, see `tailrace skip`",
     .render = exceptions_render_counts},
    {0},
};
