/* The stage for what rows need: columns with their types, and labels. */
#include "apply/ddl/fitter.h"

bool part_is_column(const json_t *part)
{
    return fact_is(part, "column") || fact_is(part, "attribute") || fact_is(part, "label");
}

bool columns_are_alike(const json_t *one, const json_t *other)
{
    json_int_t types[] = {fact_number(one, "type_key"), fact_number(other, "type_key")};
    return types[0] == types[1] || (MIN(types[0], types[1]) == BASE_TYPE_TEXT &&
                                    MAX(types[0], types[1]) == BASE_TYPE_VARCHAR);
}

static char *spell_type(const struct visit *visit, const json_t *column)
{
    return visit_phrase(
        visit,
        fact_has(fact_properties(column), "collation") ? "{type} COLLATE {collation}" : "{type}",
        column, NULL);
}

/* ---- New ones ---- */

static bool add_label(const struct visit *visit, const GPtrArray *keys, unsigned place)
{
    const json_t *parts = fact_parts(visit->revision->want);
    g_autoptr(GString) position = g_string_new(NULL);
    for (unsigned index = place + 1; index < keys->len && position->len == 0; index++) {
        const json_t *next = json_object_get(parts, keys->pdata[index]);
        if (fact_is(next, "label") && visit_find_part(visit, next) != NULL)
            sql_append_literal(g_string_append(position, "BEFORE "), fact_text(next, "name"));
    }
    const json_t *label = json_object_get(parts, keys->pdata[place]);
    return visit_say(visit, phrases_of_part(label)->create, label, position->str);
}

/* A default that is there only while the column is added gives the older rows their value. Without
 * one they would get their domain's, which is right only if that refuses nulls. */
static bool add_column(const struct visit *visit, const json_t *column)
{
    g_autofree char *type = spell_type(visit, column);
    if (fact_is(column, "column") && !fact_has(column, "generation") &&
        !fact_has(column, "filling") && fact_number(column, "type_key") >= FIRST_USER_TYPE &&
        visit_say(visit,
                  "ALTER {object} ADD COLUMN {part} {value} DEFAULT NULL; ALTER {object} ALTER "
                  "{part} DROP DEFAULT",
                  column, type))
        return true;
    g_autofree char *rest = visit_phrase(
        visit,
        fact_has(column, "generation") ? "{value} GENERATED ALWAYS AS ({expression}) {generation}"
        : fact_has(column, "filling")
            ? "{value} DEFAULT {filling}; ALTER {object} ALTER {part} DROP DEFAULT"
            : "{value}",
        column, type);
    return visit_say(visit, phrases_of_part(column)->create, column, rest);
}

static bool is_name_held(const struct visit *visit, const json_t *wanted)
{
    json_auto_t *held = facts_by_identity(fact_parts(visit->revision->base));
    g_autofree char *identity = fact_identity(wanted);
    return fact_has(held, identity);
}

/* One that a parent has passed down is as good as our own. */
static bool adopt_column(const struct visit *visit, const char *key, const json_t *wanted,
                         const json_t *have)
{
    struct revision *revision = visit->revision;
    bool is_first = fact_has(revision->base, "fresh") || fact_has(revision->base, "found");
    if (!is_first && is_name_held(visit, wanted))
        return visit_note(visit, wanted, NOTE_NAME_IS_HELD);
    bool is_ours = fact_has(have, "inherited") && !is_first;
    revision->is_unfit |= fact_has(wanted, "filling") && !is_ours;
    if (is_ours && fact_is(wanted, "column"))
        visit_tell(visit, FITTED_COLUMN, "", fact_text(wanted, "name"));
    adopt_part(visit, key, have, is_ours || fact_has(revision->base, "fresh"));
    return true;
}

/* A table that was there first, and lacks a column, is more likely another table. Its load says so.
 */
static bool add(const struct visit *visit, const GPtrArray *keys, unsigned place)
{
    const struct revision *revision = visit->revision;
    const char *key = keys->pdata[place];
    const json_t *wanted = json_object_get(fact_parts(revision->want), key);
    const json_t *have = visit_find_part(visit, wanted);
    if (have != NULL)
        return adopt_column(visit, key, wanted, have);
    bool is_stranger = fact_has(revision->base, "found") && !revision->holds_copy;
    if (!fact_is(wanted, "label") && is_stranger) {
        adopt_part(visit, key, wanted, false);
        return true;
    }
    if (!(fact_is(wanted, "label") ? add_label(visit, keys, place) : add_column(visit, wanted)))
        return visit_note(visit, wanted, NULL);
    adopt_part(visit, key, NULL, true);
    if (fact_is(wanted, "column"))
        visit_tell(visit, FITTED_COLUMN, "", fact_text(wanted, "name"));
    if (!revision->is_patch && fact_has(wanted, "filled"))
        visit_tell(visit, FITTED_VALUES, NULL, "gained a column with a default on the source");
    return true;
}

/* ---- Types ---- */

static bool try_type(const struct visit *visit, const json_t *have, const char *phrase,
                     const char *type)
{
    return visit_say(visit, phrase, have, type) ||
           (visit_was_refused(visit, "0A000") && clear_dependents(visit, have, true, NULL) &&
            visit_say(visit, phrase, have, type));
}

/* The table will be reloaded, so any cast will do that keeps its rows readable until then. */
static bool force_type(const struct visit *visit, json_t *column, const json_t *have,
                       const json_t *wanted)
{
#define ALTER_TYPE "ALTER {object} ALTER {part} DROP DEFAULT, ALTER {part} TYPE {value}"
    g_autofree char *type = spell_type(visit, wanted);
    g_autofree char *cast =
        visit_phrase(visit, "{value} USING {part}::pg_catalog.text::{type}", wanted, type);
    bool is_forced = try_type(visit, have, ALTER_TYPE, cast) ||
                     (visit->fitter->fitting->may_empty &&
                      try_type(visit, have, "DELETE FROM {name}; " ALTER_TYPE " USING NULL", type));
    if (is_forced)
        json_object_del(fact_properties(column), "default");
    return is_forced;
}

static bool change_type(const struct visit *visit, json_t *column, const json_t *wanted)
{
    const json_t *have = visit_find_part(visit, wanted);
    const json_t *now = fact_properties(have);
    const json_t *then = fact_properties(column);
    const json_t *want = fact_properties(wanted);
    if (have == NULL)
        return true;
    /* The log names a type, and the target may have had an older one by that name at the time. */
    bool is_mistaken = strstr(fact_text(now, "type"), SET_ASIDE) != NULL;
    if (!is_mistaken && facts_agree(column, wanted, "type_key") &&
        facts_agree(want, then, "type") && facts_agree(want, then, "collation"))
        return true;
    bool keeps_values = !is_mistaken && columns_are_alike(column, wanted);
    if (!facts_agree(now, want, "type") || !facts_agree(now, want, "collation")) {
        g_autofree char *type = spell_type(visit, wanted);
        const char *phrase = fact_is(have, "column")
                                 ? "ALTER {object} ALTER {part} TYPE {value}"
                                 : "ALTER {object} ALTER ATTRIBUTE {part} TYPE {value}";
        bool is_plain = try_type(visit, have, phrase, type);
        if (!is_plain && (!fact_is(have, "column") || fact_has(have, "inherited") ||
                          !force_type(visit, column, have, wanted)))
            return visit_note(visit, wanted, NULL);
        keeps_values &= is_plain;
    }
    /* Forcing its parent's type has cost it that too. */
    if (fact_has(have, "inherited") && !fact_has(now, "default"))
        json_object_del(fact_properties(column), "default");
    if (!keeps_values)
        visit_tell(visit, FITTED_VALUES, NULL, "had a column's type changed on the source");
    column_take_type(column, wanted);
    return true;
}

void column_take_type(json_t *column, const json_t *model)
{
    json_object_set(column, "type_key", json_object_get(model, "type_key"));
    json_object_set(column, "modifier", json_object_get(model, "modifier"));
    json_object_del(fact_properties(column), "collation");
    json_object_update_new(fact_properties(column),
                           json_pack("{sO* sO*}", "type",
                                     json_object_get(fact_properties(model), "type"), "collation",
                                     json_object_get(fact_properties(model), "collation")));
}

/* None is added past one that cannot be, so that they stay in the source's order. */
void fit_columns(struct visit *visit)
{
    struct revision *revision = visit->revision;
    g_autoptr(GPtrArray) keys = list_parts(visit->have != NULL ? revision->want : NULL);
    bool adds = true;
    for (unsigned index = 0; index < keys->len; index++) {
        const json_t *wanted = json_object_get(fact_parts(revision->want), keys->pdata[index]);
        json_t *column = json_object_get(fact_parts(revision->base), keys->pdata[index]);
        if (!part_is_column(wanted))
            continue;
        if (column == NULL)
            adds = adds && add(visit, keys, index);
        else if (fact_is(wanted, "label")) /* The source renumbers all when it runs out of room. */
            json_object_set(column, "order", json_object_get(wanted, "order"));
        else if (facts_agree(column, wanted, "name"))
            change_type(visit, column, wanted);
    }
}
