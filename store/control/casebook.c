#include "store/control/casebook.h"

#include <inttypes.h>

#include "dataplane/base/lsn.h"

/* Qualified in full, since a retry has the users' search path. */
#define CHOSEN                                                      \
    " cluster OPERATOR(pg_catalog.=) $1"                            \
    " AND id OPERATOR(pg_catalog.<@) $2::pg_catalog.int8multirange" \
    " AND $3::pg_catalog.pg_lsn IN ('0/0', source_position)"
#define CHOICE_OF(book)                                                                \
    (book)->cluster, (book)->choice->ids != NULL ? (book)->choice->ids->str : "{(,)}", \
        lsn_text((book)->choice->position).text

/* Any row that such a delete could find now is a later one. */
#define IS_MOOT "(operation = 'delete' AND reason = 'notfound')"

static bool add_range(const char *range, GString *ids)
{
    g_auto(GStrv) ends = g_strsplit(range, "-", 2);
    guint64 first = 0;
    guint64 last = 0;
    if (ends[0] == NULL ||
        !g_ascii_string_to_unsigned(g_strstrip(ends[0]), 10, 1, INT64_MAX - 1, &first, NULL) ||
        !g_ascii_string_to_unsigned(g_strstrip(ends[ends[1] != NULL]), 10, first, INT64_MAX - 1,
                                    &last, NULL))
        return false;
    g_string_append_printf(ids, "%s[%" PRIu64 ",%" PRIu64 "]", ids->len > 1 ? "," : "", first,
                           last);
    return true;
}

bool exception_choice_parse(const char *text, struct exception_choice *choice, struct error *error)
{
    *choice = (struct exception_choice){.position = lsn_parse(text)};
    if (choice->position != 0 || g_ascii_strcasecmp(text, "all") == 0)
        return true;
    g_auto(GStrv) ranges = g_strsplit(text, ",", -1);
    bool sound = ranges[0] != NULL;
    choice->ids = g_string_new("{");
    for (char **range = ranges; sound && *range != NULL; range++)
        sound = add_range(*range, choice->ids);
    g_string_append_c(choice->ids, '}');
    return sound || fail(error, ERROR_USAGE,
                         "\"%s\" names no exceptions; give their numbers, as 3,5-9, or a "
                         "transaction's position, as 0/16B3748, or all",
                         text);
}

void exception_choice_clear(struct exception_choice *choice)
{
    if (choice->ids != NULL)
        g_string_free(g_steal_pointer(&choice->ids), TRUE);
}

PGresult *casebook_list(const struct casebook *book, bool closed_too, uint64_t limit,
                        struct error *error)
{
    g_autofree char *sql = g_strdup_printf(
        "SELECT * FROM (SELECT id, subscription, table_name, operation, reason, state, applied,"
        " source_position, source_time, source_xid, recorded_at, sqlstate, message, rule,"
        " count(*) OVER () FROM tailrace.exceptions WHERE" CHOSEN " AND %s LIMIT $4) e ORDER BY id",
        closed_too ? "true ORDER BY id DESC" : EXCEPTION_IS_OPEN " ORDER BY id");
    return pg_query(book->pg, sql, PG_ARGUMENTS(CHOICE_OF(book), number_text(limit).text), error);
}

/* The target's value is held against the one that the source's row has after the change, or for a
 * delete before it. */
PGresult *casebook_compare(struct pg *pg, const char *id, unsigned length, struct error *error)
{
    return pg_query_often(
        pg,
        "SELECT k, left(old_row ->> k, $2), left(new_row ->> k, $2), left(target_row ->> k, $2),"
        " old_row ? k, new_row ? k, target_row ? k,"
        " target_row ->> k IS DISTINCT FROM coalesce(new_row, old_row) ->> k"
        " AND target_row ? k AND coalesce(new_row, old_row) ? k"
        " FROM tailrace.exceptions e CROSS JOIN jsonb_object_keys(coalesce(old_row, '{}')"
        " || coalesce(new_row, '{}') || coalesce(target_row, '{}')) k"
        " LEFT JOIN tailrace.tables t USING (cluster, subscription, table_name)"
        " LEFT JOIN pg_attribute ON attrelid = t.table_oid AND attname = k"
        " WHERE id = $1 ORDER BY attnum, k",
        PG_ARGUMENTS(id, number_text(length).text), error);
}

PGresult *casebook_count(const struct casebook *book, const char *states, struct error *error)
{
    return pg_query(book->pg,
                    "SELECT subscription, table_name, count(*), operation FROM tailrace.exceptions"
                    " WHERE" CHOSEN " AND " EXCEPTION_IS_OPEN " AND state = ANY ($4)"
                    " GROUP BY 1, 2, 4 ORDER BY 1, 2, 4",
                    PG_ARGUMENTS(CHOICE_OF(book), states), error);
}

bool casebook_dismiss(const struct casebook *book, const char *states, struct error *error)
{
    return pg_run(book->pg,
                  "UPDATE tailrace.exceptions SET state = 'dismissed'"
                  " WHERE" CHOSEN " AND " EXCEPTION_IS_OPEN " AND state = ANY ($4)",
                  PG_ARGUMENTS(CHOICE_OF(book), states), error);
}

PGresult *casebook_transactions(const struct casebook *book, struct error *error)
{
    return pg_query(book->pg,
                    "SELECT subscription, source_position, min(id), max(id), count(*)"
                    " FROM tailrace.exceptions WHERE" CHOSEN " AND state = '" EXCEPTION_KEPT "'"
                    " GROUP BY 1, 2 ORDER BY 3",
                    PG_ARGUMENTS(CHOICE_OF(book)), error);
}

PGresult *casebook_take(const struct casebook *book, const struct kept_range *range,
                        struct error *error)
{
    return pg_query_binary(
        book->pg,
        "WITH taken AS (UPDATE tailrace.exceptions SET applied = NOT " IS_MOOT ","
        " state = CASE WHEN " IS_MOOT " THEN 'dismissed' ELSE 'retried' END"
        " WHERE" CHOSEN " AND id BETWEEN $4 AND $5 AND subscription = $6"
        " AND source_position = $7 AND state = '" EXCEPTION_KEPT "' "
        " RETURNING id, change, applied, operation, rule)"
        " SELECT id::pg_catalog.text, change, CASE WHEN operation = 'insert' THEN"
        "  nullif(rule = '" EXCEPTION_MERGE_RULE
        "', false) END FROM taken WHERE applied ORDER BY taken.id",
        PG_ARGUMENTS(CHOICE_OF(book), number_text(range->first).text, number_text(range->last).text,
                     range->subscription, range->position),
        error);
}
