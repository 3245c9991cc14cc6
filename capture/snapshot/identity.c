#include "capture/snapshot/identity.h"

#include "dataplane/base/log.h"

/* Followed by a table's OID. The value is two relreplident letters, the user's and then
 * ours, and the name of the user's index if that was the identity. */
#define STATE_PREFIX "identity/"

static char wanted_identity(const struct source_table *source)
{
    if (source->needs_full_identity)
        return 'f';
    if (source->has_primary_key)
        return 'd';
    return source->identity_index != NULL ? 'i' : 'f';
}

char identity_to_be(const struct source_table *source)
{
    if (source->identity_usable)
        return source->identity;
    return wanted_identity(source);
}

char *identity_sql(const struct source_table *source)
{
    GString *sql = g_string_new("ALTER TABLE ONLY ");
    sql_append_name(sql, source->table->shape.name);
    g_string_append(sql, " REPLICA IDENTITY ");
    if (wanted_identity(source) == 'i') {
        g_string_append(sql, "USING INDEX ");
        sql_append_identifier(sql, source->identity_index);
    } else {
        g_string_append(sql, wanted_identity(source) == 'd' ? "DEFAULT" : "FULL");
    }
    g_string_append_c(sql, ';');
    return g_string_free(sql, FALSE);
}

bool identity_remember(struct state *state, const struct source_table *source, struct error *error)
{
    g_autofree char *name = g_strdup_printf(STATE_PREFIX "%u", source->oid);
    g_autofree char *earlier = NULL;
    if (!state_get_text(state, name, &earlier, error))
        return false;
    bool was_ours = earlier != NULL && earlier[1] == source->identity;
    const char *index = source->identity == 'i' ? source->identity_index : NULL;
    g_autofree char *value =
        g_strdup_printf("%c%c%s", was_ours ? earlier[0] : source->identity, wanted_identity(source),
                        was_ours        ? earlier + 2
                        : index != NULL ? index
                                        : "");
    return state_put_text(state, name, value, error);
}

bool identity_ensure_table(struct pg *pg, struct state *state, const struct source_table *source,
                           const char *log_subject, struct error *error)
{
    if (source->identity_usable)
        return true;
    g_autofree char *sql = identity_sql(source);
    if (!identity_remember(state, source, error))
        return false;
    if (!pg_run_briefly(pg, sql, error))
        return fail_within(error,
                           "%s needs a replica identity, which its owner can set with \"%s\"",
                           source->label, sql);
    log_info("identity_set", log_subject, "ran %s", sql);
    return true;
}

GPtrArray *identity_undo_sql(struct pg *pg, struct state *state, bool owned, struct error *error)
{
    g_autoptr(GPtrArray) names = state_names(state, STATE_PREFIX, error);
    g_autoptr(GPtrArray) statements = g_ptr_array_new_with_free_func(g_free);
    for (unsigned index = 0; names != NULL && index < names->len; index++) {
        const char *name = names->pdata[index];
        g_autofree char *letters = NULL;
        if (!state_get_text(state, name, &letters, error))
            return NULL;
        /* An identity whose index had been dropped behaved as NOTHING. */
        g_autofree char *sql =
            pg_value(pg,
                     "SELECT format('ALTER TABLE ONLY %s REPLICA IDENTITY %s;', oid::regclass,"
                     " CASE left($2, 1) WHEN 'd' THEN 'DEFAULT' ELSE coalesce((SELECT"
                     " format('USING INDEX %I', i.relname) FROM pg_index JOIN pg_class i"
                     " ON i.oid = indexrelid WHERE indrelid = $1 AND i.relname = substr($2, 3)),"
                     " 'NOTHING') END)"
                     " FROM pg_class WHERE oid = $1 AND relreplident::text = substr($2, 2, 1)"
                     " AND pg_has_role(relowner, 'USAGE') = $3",
                     PG_ARGUMENTS(name + strlen(STATE_PREFIX), letters, owned ? "t" : "f"), error);
        if (sql == NULL)
            return NULL;
        if (sql[0] != '\0')
            g_ptr_array_add(statements, g_steal_pointer(&sql));
    }
    return names != NULL ? g_steal_pointer(&statements) : NULL;
}
