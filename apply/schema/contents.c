#include "apply/schema/contents.h"

static bool has_row(struct pg *pg, const struct binding *binding, const char *condition,
                    bool *found, struct error *error)
{
    g_autofree char *sql = g_strdup_printf("SELECT FROM %s WHERE %s AND %s LIMIT 1",
                                           binding->sql_rows, binding->sql_share, condition);
    g_autoptr(PGresult) rows = pg_query(pg, sql, NULL, error);
    *found = PQntuples(rows) > 0;
    return rows != NULL;
}

bool binding_has_rows(struct pg *pg, const struct binding *binding, bool *occupied,
                      struct error *error)
{
    return has_row(pg, binding, "true", occupied, error);
}

/* Advice to delete rows names the node, since one that is called `target` may have the writes. */
bool binding_require_empty(struct pg *pg, const struct binding *binding, struct error *error)
{
    bool occupied = false;
    if (!binding_has_rows(pg, binding, &occupied, error))
        return false;
    if (occupied && binding_destination(binding)->share[0] != '\0')
        return fail(
            error, ERROR_OPERATOR,
            "the shared table %s already holds rows on node %s that meet the filter of %s, "
            "and a load never overwrites them; delete them, or adopt them with `tailrace loaded`",
            binding->target_label, pg_database(pg)->node, binding->label);
    return !occupied ||
           fail(error, ERROR_OPERATOR,
                "the table %s already holds rows on node %s, and a load never overwrites them; "
                "adopt them with `tailrace loaded`, or add the table to `exclude`; or if they are "
                "not "
                "needed, run TRUNCATE %s on that node, naming with it any tables that refer to it "
                "(behind a fence, after SET session_replication_role = replica)",
                binding->target_label, pg_database(pg)->node, binding->target_label);
}

bool binding_has_values(struct pg *pg, const struct binding *binding, const char *sql_name,
                        bool *filled, struct error *error)
{
    g_autofree char *condition = g_strdup_printf("num_nonnulls(%s) > 0", sql_name);
    return has_row(pg, binding, condition, filled, error);
}

bool binding_require_apart(struct pg *pg, const struct binding *binding, const char *others,
                           struct error *error)
{
    bool overlaps = false;
    return has_row(pg, binding, others, &overlaps, error) &&
           (!overlaps ||
            fail(error, ERROR_OPERATOR,
                 "%s is shared, and some of its rows meet both the filter of %s and that of "
                 "another table that feeds it; change the filters so that each row meets one",
                 binding->target_label, binding->label));
}

bool binding_require_no_own_values(struct pg *pg, const struct binding *binding,
                                   struct error *error)
{
    for (unsigned index = 0; index < binding->other_columns->len; index++) {
        const char *column = binding->other_columns->pdata[index];
        bool filled = false;
        if (!binding_has_values(pg, binding, column, &filled, error))
            return false;
        if (filled)
            return fail(error, ERROR_OPERATOR,
                        "%s must be reloaded, which would lose the values of column %s, since only "
                        "node %s has it; save them if they are needed, and then drop the column "
                        "or empty the table there. `tailrace repair` keeps them",
                        binding->target_label, column, pg_database(pg)->node);
    }
    return true;
}

bool binding_require_detached(struct pg *pg, const char *label, uint32_t oid, struct error *error)
{
    g_autofree char *number = g_strdup_printf("%u", oid);
    g_autofree char *attached =
        pg_value(pg, "SELECT relispartition FROM pg_class WHERE oid = $1 AND oid = to_regclass($2)",
                 PG_ARGUMENTS(number, label), error);
    if (attached == NULL || attached[0] != 't')
        return attached != NULL;
    return fail(error, ERROR_OPERATOR,
                "the partition %s was dropped, renamed or detached on the source, and its rows "
                "would linger in the target's parent table; do the same on the target",
                label);
}
